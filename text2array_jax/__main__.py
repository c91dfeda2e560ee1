"""``python -m text2array_jax`` is the ``text2array-jax`` command."""

import sys

from text2array_jax._src.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
