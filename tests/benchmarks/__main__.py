"""Run the library beside its peers, check that they agree, and print ratios of median times."""

import argparse

from tests.benchmarks import (
    chat,
    device,
    growth,
    host,
    layouts,
    offsets,
    parts,
    peers,
    planning,
    subwords,
    text,
    workloads,
)

PARTS = (
    "nested",
    "large",
    "flat",
    "text",
    "subwords",
    "offsets",
    "chat",
    "encoding",
    "packed",
    "device",
    "compile",
    "layout",
    "planning",
    "parts",
    "growth",
    "import",
)


def draw(medians, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    names = sorted(medians, key=medians.get)
    colours = ["#a0a6ad" if name in peers.DEVICE_EPOCHS else "#1f6fb2" for name in names]
    bars = axes.barh(names, [1000 * medians[name] for name in names], color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(
        xlabel="milliseconds for one epoch, awaited on the device",
        xlim=(0, 1120 * max(medians.values())),
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", help="draw the epochs of the part device into this file")
    options = parser.parse_args()
    rounds, samples = options.rounds, workloads.nested()
    print("real corpora" if workloads.REAL else "synthetic corpora, as T2A_DATA names no folder")

    def feed():
        medians = device.epochs(samples, rounds)
        if options.chart:
            draw(medians, options.chart)
        device.bucketed_lists(samples, rounds)
        data = workloads.TAGGER.fit(samples).encode(samples)
        device.tiny_steps(data, rounds)
        device.feeding(data, rounds)

    runs = {
        "nested": lambda: host.epochs("nested", samples, 32, rounds, targets=True),
        "large": lambda: host.epochs("nested", samples, 256, rounds, targets=False),
        "flat": lambda: host.epochs("flat", workloads.flat(), 32, rounds, targets=False),
        "text": lambda: text.words(rounds),
        "subwords": lambda: subwords.subwords(rounds),
        "offsets": lambda: offsets.beside_encoding(rounds),
        "chat": lambda: chat.chats(rounds),
        "encoding": lambda: host.encoding(samples, rounds),
        "packed": lambda: host.packing(workloads.paragraphs(), rounds),
        "device": feed,
        "compile": lambda: device.first_epoch(workloads.nested(1)),
        "layout": lambda: layouts.layouts(workloads.nested(1), rounds),
        "planning": lambda: planning.many_fields(rounds),
        "parts": lambda: parts.parts(rounds),
        "growth": lambda: growth.growth(samples, rounds),
        "import": lambda: growth.importing(rounds),
    }
    for name in options.only:
        runs[name]()


if __name__ == "__main__":
    main()
