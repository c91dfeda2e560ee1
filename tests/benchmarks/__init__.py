import os

# One thread for all. These are read when the libraries are imported.
os.environ.update(POLARS_MAX_THREADS="1", RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
