"""Streams: a simulated trillion tokens, a mixture beside Grain's, and raw text.

Run ``python -m tests.benchmarks.streams``. Peak memory is the resident set of a fresh process.
"""

import argparse
import importlib.metadata
import itertools
import json
import os
import tempfile
import time
from pathlib import Path

import fsspec
import grain
import numpy as np

import text2array_jax as t2a
from tests import stores
from tests.benchmarks import workloads
from tests.benchmarks.scale import fresh, peak_megabytes, timed
from tests.benchmarks.timing import compare, drain, race
from text2array_jax._src.streams.buffers import Address

LENGTH, BATCH, WEIGHTS = 2048, 64, {"web": 0.7, "code": 0.3}
TRILLION = "simulated://100000x10000000"


def verdict(value, limit, unit):
    return f"{value:,.1f} {unit} (target: under {limit:,}, {'met' if value < limit else 'MISSED'})"


def simulated_loader():
    stream = t2a.Stream(t2a.Dataset.load(TRILLION), pack=LENGTH, strategy="concat")
    return t2a.DataLoader(stream, BATCH)


def first_batch(state):
    """The seconds from the URL to a batch on the device, and the peak memory."""

    def start():
        loader = simulated_loader()
        if state:
            loader.load_state_dict(state)
        batches = iter(loader)
        next(batches)["ids"].block_until_ready()
        return batches

    stores.register()
    fsspec.filesystem("simulated").cat_file(
        f"{TRILLION}/dataset.json".partition("//")[2]
    )  # makes it
    return timed(start)[0], peak_megabytes()


def late_state():
    """The state after about 97% of the corpus, made without going there."""
    stores.register()
    loader = simulated_loader()
    state, late = loader.state_dict(), Address(group=29_000)
    buffer = loader._run._readers[0].at(late)
    state["sources"]["data"] |= late._asdict() | {"checksum": buffer.checksum, "used": 1000}
    return state | {"step": 7_400_000}


def through_buffers(count):
    """The peak memory and the bytes of local copies on entering each buffer; tokens a second."""
    stores.register()
    loader, peaks, copies, start = simulated_loader(), [], [], time.process_time()
    for step, _ in enumerate(loader, 1):
        if step % 16 == 0 and loader.state_dict()["sources"]["data"]["group"] >= len(peaks):
            peaks.append(peak_megabytes())
            copies.append(sum(map(size_if_there, Path(os.environ["T2A_CACHE"]).iterdir())))
            if len(peaks) > count:
                break
    return peaks, copies, step * BATCH * LENGTH / (time.process_time() - start)


def size_if_there(file):
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def trillion(folder, rounds):
    os.environ["T2A_CACHE"] = str(folder / "cache")
    print(f"\nA trillion tokens in 100,000 remote shards; the median of {rounds} runs")
    for title, state in {"first batch": None, "after resuming at 97%": fresh(late_state)}.items():
        seconds, peak = np.median([fresh(first_batch, state) for _ in range(rounds)], axis=0)
        print(f"  {title}: {verdict(seconds, 10, 's')}, peak {verdict(peak, 2000, 'MB')}")
    peaks, copies, rate = fresh(through_buffers, 100)
    shown = ", ".join(f"{peaks[at]:,.0f} MB after {at}" for at in (10, 25, 50, 100))
    print(f"  peak by buffers: {shown}; local copies at most {max(copies) / 1e6:,.0f} MB")
    print(f"  {rate / 1e6:,.0f} million tokens per CPU second, with copying and checksums")


def beside_grain(folder, rounds, steps=150):
    """Grain reads its documents from memory, and the Stream from stored shards."""
    documents = {}
    for kind, name in enumerate(WEIGHTS):
        ids, offsets = stores.simulated_shard(20_000_000, kind)
        documents[name] = np.split(ids.astype(np.int32), offsets[1:-1])
        t2a.Dataset.from_arrays(ids=documents[name]).save(folder / name)

    def ours(positions=True):
        sources = {name: t2a.Dataset.load(folder / name) for name in WEIGHTS}
        stream = t2a.Stream(sources, WEIGHTS, pack=LENGTH, strategy="concat")
        for batch in t2a.DataLoader(stream, BATCH, device=False).steps(steps):
            yield batch["ids"], batch.segment_ids("ids"), positions and batch.positions("ids")

    def theirs(**reading):
        sources = [
            grain.MapDataset.source([{"ids": ids} for ids in each]).shuffle(0).repeat()
            for each in documents.values()
        ]
        mixed = grain.MapDataset.mix(sources, list(WEIGHTS.values()))
        samples = mixed.to_iter_dataset(grain.ReadOptions(**reading))
        rows = grain.experimental.ConcatThenSplitIterDataset(samples, length_struct={"ids": LENGTH})
        for batch in itertools.islice(rows.batch(BATCH), steps):
            yield batch["ids"], batch["ids_segment_ids"], batch["ids_positions"]

    for batches in (ours(), theirs()):
        ids, segments, positions = next(batches)
        assert ids.shape == segments.shape == positions.shape == (BATCH, LENGTH)
        assert (segments > 0).mean() > 0.99
    contenders = {
        "Stream": lambda: drain(ours()),
        "Stream, with positions left to the device": lambda: drain(ours(positions=False)),
        "Grain": lambda: drain(theirs(num_threads=0, prefetch_buffer_size=0)),
        "Grain, with its default threads": lambda: drain(theirs()),
    }
    title = f"{steps} batches of {BATCH} packed rows of {LENGTH}, from the start; CPU time"
    medians = race(title, contenders, rounds, time.process_time)
    for name, peer in itertools.product(list(contenders)[:2], list(contenders)[2:]):
        compare(medians, name, peer, 10)


def raw_text(folder, rounds):
    if workloads.REAL:
        samples = t2a.read(workloads.DATA / "mixed_english" / "documents.jsonl.xz")
    else:
        samples = ({"text": " ".join(s["words"])} for s in t2a.synthetic("zipf", 100_000))
    path = folder / "documents.jsonl"
    path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    gpt2 = t2a.Subwords("openai-community/gpt2")
    schema = t2a.Schema(ids=t2a.Text("text", tokenizer=gpt2, eos="<|endoftext|>"))

    def one_pass():
        options = {"pack": LENGTH, "strategy": "concat", "repeat": False}
        loader = t2a.DataLoader(
            t2a.Stream(t2a.read(path), schema=schema, **options), BATCH, device=False
        )
        return sum(int(batch.lengths("ids").sum()) for batch in loader)

    tokens, version = one_pass(), importlib.metadata.version("tokenizers")
    title = (
        f"{path.stat().st_size / 1e6:.0f} MB of JSON Lines, GPT-2, tokenizers {version}; CPU time"
    )
    [seconds] = race(title, {"one pass": one_pass}, rounds, time.process_time).values()
    # Training takes about 6 operations for each parameter and token.
    flops = 6 * 1e9 * tokens / seconds
    print(f"  -> {tokens / seconds / 1e6:.2f} million tokens a second on one core, which feeds")
    print(f"     {flops / 1e15:.1f} PFLOP/s of training for each billion parameters")


def main():
    parts = {"trillion": trillion, "grain": beside_grain, "raw": raw_text}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options.rounds)


if __name__ == "__main__":
    main()
