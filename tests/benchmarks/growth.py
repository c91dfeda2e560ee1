"""How time and memory grow with the samples, and what importing costs."""

import os
import statistics
import subprocess
import sys
import tracemalloc

import numpy as np

import text2array_jax as t2a
from tests.benchmarks import workloads
from tests.benchmarks.timing import compare, drain, race


def peak(run):
    tracemalloc.start()
    run()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def tenfold(title, make, size, rounds):
    runs = {f"{n:,} samples": make(n) for n in (size, 10 * size)}
    small, large = runs
    compare(race(f"growth: {title}", runs, rounds), small, large)
    peaks = [peak(run) / 2**20 for run in runs.values()]
    print(f"  peak memory {peaks[0]:.1f} and {peaks[1]:.1f} MiB: {peaks[1] / peaks[0]:.1f}x")


def growth(samples, rounds):
    def pipeline(size):
        many = samples * (size // len(samples))
        return lambda: drain(
            t2a.DataLoader(
                workloads.TAGGER.fit(many).encode(many),
                32,
                shuffle=True,
                bucket_by=("words", "chars"),
                device=False,
            )
        )

    def packing(size):
        lengths = np.random.default_rng(0).geometric(1 / 60, size)
        document = np.zeros(lengths.max(), np.int8)
        data = t2a.Dataset.from_arrays(ids=[document[:n] for n in lengths])
        return lambda: t2a.pack(data, 256)

    tenfold("fit, encode and a bucketed epoch", pipeline, len(samples), rounds)
    tenfold("packing into rows of 256", packing, 100_000, rounds)


def importing(rounds):
    program = "import jax; from time import perf_counter as now; t = now()\n"
    program += "import text2array_jax; print(now() - t)"
    cached = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", program]
    _, *runs = [float(subprocess.check_output(command, env=cached)) for _ in range(1 + rounds)]
    seconds = statistics.median(runs)  # with bytecode, as after an installation
    print(
        f"\nimport: adds {seconds:.3f} s to JAX's (target 0.15 s: "
        f"{'met' if seconds < 0.15 else 'MISSED'})"
    )
