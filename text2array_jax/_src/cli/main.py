"""The entry point: runs a command, and turns what happens into output and an exit status."""

import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from text2array_jax._src.cli import console
from text2array_jax._src.cli.flags import InspectOptions, UsageError, parse
from text2array_jax._src.cli.pipeline import Pipeline
from text2array_jax._src.cli.plot import Plot
from text2array_jax._src.cli.preparation import prepare
from text2array_jax._src.cli.report import as_json, as_page

_MISTAKES = (*console.REFUSALS, OSError, ImportError, MemoryError, BrokenExecutor)


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``text2array-jax`` with ``argv``, by default the process's. Returns the exit status."""
    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = console.warning_printer()
            options = parse(argv)
            output = inspect(options) if isinstance(options, InspectOptions) else prepare(options)
            return 0 if console.write(output) else 141
    except _MISTAKES as error:
        console.tell("error", console.explain(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        console.tell("error", "interrupted")
        return 130


def inspect(options: InspectOptions) -> str:
    """Run the files through the library, draw them if asked, and give what to print."""
    plot = None if options.plot is None else Plot(options.plot)
    pipeline = Pipeline(options)
    output = as_json(pipeline) if options.json else as_page(pipeline)
    if plot is not None:
        plot.draw(pipeline)
    return output
