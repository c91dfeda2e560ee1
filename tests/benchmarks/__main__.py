"""Run the library beside its peers, check that they agree, and print ratios of median times."""

import argparse

from tests.benchmarks import device, growth, host, layouts, workloads

PARTS = (
    "nested",
    "large",
    "flat",
    "encoding",
    "packed",
    "device",
    "compile",
    "layout",
    "growth",
    "import",
)


def draw(medians, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    names = sorted(medians, key=medians.get)
    colours = [
        "#1f6fb2" if name in (host.LISTS, host.OWN_MAXIMA, host.EIGHT) else "#a0a6ad"
        for name in names
    ]
    bars = axes.barh(names, [1000 * medians[name] for name in names], color=colours, log=True)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(
        xlabel="milliseconds for one epoch (log scale)", xlim=(1, 2000 * max(medians.values()))
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", help="draw the nested workload at batch 32 into this file")
    options = parser.parse_args()
    rounds, samples = options.rounds, workloads.nested()
    print("real corpora" if workloads.REAL else "synthetic corpora, as T2A_DATA names no folder")

    def nested():
        medians = host.epochs("nested", samples, 32, rounds, targets=True)
        if options.chart:
            draw(medians, options.chart)

    def feed():
        data = workloads.TAGGER.fit(samples).encode(samples)
        device.transfers(data, rounds)
        device.feeding(data, rounds)

    parts = {
        "nested": nested,
        "large": lambda: host.epochs("nested", samples, 256, rounds, targets=False),
        "flat": lambda: host.epochs("flat", workloads.flat(), 32, rounds, targets=False),
        "encoding": lambda: host.encoding(samples, rounds),
        "packed": lambda: host.packing(workloads.paragraphs(), rounds),
        "device": feed,
        "compile": lambda: device.first_epoch(workloads.nested(1)),
        "layout": lambda: layouts.layouts(workloads.nested(1), rounds),
        "growth": lambda: growth.growth(samples, rounds),
        "import": lambda: growth.importing(rounds),
    }
    for name in options.only:
        parts[name]()


if __name__ == "__main__":
    main()
