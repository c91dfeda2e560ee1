"""Time and memory on large corpora: ``python -m tests.benchmarks.scale --help``.

Every measurement runs in a fresh process. Peak memory is that process's resident set.
"""

import argparse
import itertools
import multiprocessing
import os
import platform
import resource
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import text2array_jax as t2a

SPAWN = multiprocessing.get_context("spawn")
VOCABULARY, MEAN_LENGTH, BLOCK_LINES, BATCH = 50_000, 25, 10_000, 256
ORDERS = {"shuffled": {"shuffle": True}, "bucketed": {"shuffle": True, "bucket_by": "text"}}


def fresh(function, *arguments):
    """The result of ``function`` in a new process."""
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(function, *arguments).result()


def timed(function):
    """The seconds that ``function`` takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def peak_megabytes():
    """The most memory that this process has held."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # Linux's getrusage would also count the parent's memory at the time of the fork.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def line_lengths(rng, count):
    return rng.negative_binomial(3, 3 / (MEAN_LENGTH + 2), count) + 1


def write_corpus(path, tokens):
    """Lines of words with Zipf frequencies. Each word is in the first lines, whatever the size."""
    rng = np.random.default_rng(0)
    words = np.array([f"w{np.base_repr(rank, 36)}" for rank in range(VOCABULARY)], object)
    edges = np.cumsum(1 / np.arange(2, VOCABULARY + 2))
    with open(path, "w") as file:
        written = 0
        while written < tokens:
            ends = np.minimum(line_lengths(rng, BLOCK_LINES).cumsum(), tokens - written)
            ranks = edges.searchsorted(rng.random(ends[-1]) * edges[-1])
            if not written:
                ranks[:VOCABULARY] = np.arange(min(VOCABULARY, len(ranks)))
            drawn = words[ranks].tolist()
            spans = itertools.pairwise([0, *np.unique(ends).tolist()])
            file.writelines(" ".join(drawn[a:b]) + "\n" for a, b in spans)
            written += len(drawn)


def prepare(corpus, folder, workers=None):
    """Fit and encode to disk. The time includes starting the workers."""

    def work(executor=None):
        schema = t2a.Schema(text=t2a.Text()).fit(t2a.read(corpus, "lines"), executor=executor)
        schema.encode(t2a.read(corpus, "lines"), folder, executor=executor)
        return schema.size("text")

    def in_pool():
        with ProcessPoolExecutor(workers, SPAWN) as pool:
            return work(pool)

    seconds, vocabulary = timed(in_pool if workers else work)
    return seconds, peak_megabytes(), vocabulary


def epoch(folder, order):
    """Run one epoch to the device."""

    def run():
        for batch in t2a.DataLoader(data, BATCH, **ORDERS[order]):
            batch["text"].block_until_ready()

    data = t2a.Dataset.load(folder)
    return len(data) / timed(run)[0], peak_megabytes()


def write_samples(folder, count):
    """A stored Dataset with the corpus's lengths, made of views of a few samples."""
    rng = np.random.default_rng(0)
    kinds = t2a.Dataset.from_arrays(text=[np.ones(n, np.int8) for n in line_lengths(rng, 50_000)])
    kinds[rng.integers(len(kinds), size=count)].save(folder)


def plan_bytes(folder, order):
    """The bytes per sample that a loader allocates up to its first batch, and keeps after it."""
    data = t2a.Dataset.load(folder)
    tracemalloc.start()
    batches = iter(t2a.DataLoader(data, BATCH, device=False, **ORDERS[order]))
    next(batches)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / len(data), kept / len(data), peak_megabytes()


def midway(folder, order):
    """A state from the middle of the second epoch."""
    loader = t2a.DataLoader(t2a.Dataset.load(folder), BATCH, **ORDERS[order])
    return loader.state_dict() | {"epoch": 1, "step": len(loader) // 2}


def restore(folder, order, state):
    """The seconds from making a loader to its first restored batch, and those of one argsort."""

    def first_batch():
        loader = t2a.DataLoader(data, BATCH, **ORDERS[order])
        loader.load_state_dict(state)
        batches = iter(loader)
        next(batches)["text"].block_until_ready()
        return batches

    data = t2a.Dataset.load(folder)
    t2a.collate(data[:1], device=True)  # starts the backend, as a restored model would have
    seconds, peak = timed(first_batch)[0], peak_megabytes()
    numbers = np.random.default_rng(0).integers(2**63, size=len(data))
    return seconds, timed(numbers.argsort)[0], peak


def judged(ratio, bound, at_least=False):
    met = ratio >= bound if at_least else ratio < bound
    target = f"{'at least' if at_least else 'under'} {bound:g}x"
    return f"{ratio:.2f}x (target: {target}, {'met' if met else 'MISSED'})"


def show_corpora(folder, small, large):
    print("\nFit and encode to disk")
    results = []
    for tokens in (small, large):
        corpus, stored = folder / f"{tokens}.txt", folder / str(tokens)
        write_corpus(corpus, tokens)
        seconds, peak, vocabulary = fresh(prepare, corpus, stored)
        shards = len(list(stored.glob("shards/*")))
        on_disk = sum(file.stat().st_size for file in stored.glob("shards/*/*")) / 1e6
        results.append((seconds, peak))
        print(
            f"  {tokens:,} tokens, {corpus.stat().st_size / 1e6:,.0f} MB, "
            f"vocabulary {vocabulary:,}: {seconds:.1f} s, peak {peak:,.0f} MB, "
            f"{shards} shards of {on_disk:,.0f} MB in all"
        )
    slower, larger = np.divide(results[1], results[0])
    print(f"  memory {judged(larger, 1.3)}\n  time {judged(slower, 1.2 * large / small)}")

    together, peak, _ = fresh(prepare, corpus, folder / "parallel", 2)
    print(f"\nTwo processes, {large:,} tokens: {together:.1f} s, driver's peak {peak:,.0f} MB")
    print(f"  speed {judged(seconds / together, 1.5, at_least=True)}")

    print(f"\nOne epoch from {shards} shards, in batches of {BATCH}")
    for order in ORDERS:
        rate, peak = fresh(epoch, stored, order)
        print(f"  {order}: {rate:,.0f} samples/s, peak {peak:,.0f} MB with mapped pages")


def show_plans(folder, count):
    fresh(write_samples, folder, count)
    print(f"\nA DataLoader and its epoch plan, {count:,} samples")
    for order in ORDERS:
        most, kept, peak = fresh(plan_bytes, folder, order)
        print(f"  {order}: {most:.1f} bytes a sample at most, {kept:.1f} kept, peak {peak:,.0f} MB")
    print("\nFrom making a loader and restoring it to the first batch")
    for order in ORDERS:
        seconds, sort, peak = fresh(restore, folder, order, fresh(midway, folder, order))
        print(f"  {order}: {seconds:.2f} s, peak {peak:,.0f} MB; argsort {sort:.2f} s")
        print(f"    {judged(seconds / sort, 3)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    sizes = {"nargs": 2, "type": int, "metavar": ("SMALL", "LARGE")}
    parser.add_argument("--tokens", default=[20_000_000, 200_000_000], help="corpora", **sizes)
    parser.add_argument("--samples", type=int, default=10_000_000, help="for the plans")
    parser.add_argument("--only", choices=["corpora", "plans"], help="run one half")
    parser.add_argument("--folder", help="where the temporary files go: about 3 GB")
    options = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        if options.only != "plans":
            show_corpora(Path(folder), *options.tokens)
        if options.only != "corpora":
            show_plans(Path(folder, "samples"), options.samples)


if __name__ == "__main__":
    main()
