"""Timing contenders in turn, and showing the ratios of their medians."""

import collections
import gc
import statistics
import time


def drain(batches):
    """Run through `batches` without keeping them."""
    collections.deque(batches, maxlen=0)


def race(title, contenders, rounds, clock=time.perf_counter):
    """The median seconds of each contender. They take turns, so that noise hits all alike."""
    gc.collect()
    gc.freeze()  # otherwise whoever allocates most pays for scanning everyone's samples
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = clock()
            run()
            times[name].append(clock() - start)
    gc.unfreeze()
    medians = {name: statistics.median(runs) for name, runs in times.items()}
    print(f"\n{title}")
    for name, seconds in medians.items():
        print(f"  {name:<46}{1000 * seconds:>10,.1f} ms", flush=True)
    return medians


def compare(medians, ours, peer, least=None):
    """Print how many times as fast `ours` is, and whether that meets a target."""
    ratio = medians[peer] / medians[ours]
    verdict = (
        "" if least is None else f" (target {least}x: {'met' if ratio >= least else 'MISSED'})"
    )
    print(f"  -> {ours}: {ratio:.2f}x {peer}{verdict}", flush=True)
