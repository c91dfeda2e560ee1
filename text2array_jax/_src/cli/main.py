"""The entry point: runs a command, and turns what happens into output and an exit status."""

import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

import attrs

from text2array_jax._src.cli import console
from text2array_jax._src.cli.chats import ChatProposal
from text2array_jax._src.cli.corpus import load
from text2array_jax._src.cli.flags import InspectOptions, UsageError, parse
from text2array_jax._src.cli.pipeline import Pipeline
from text2array_jax._src.cli.plot import Plot
from text2array_jax._src.cli.preparation import prepare
from text2array_jax._src.cli.report import as_json, as_page, as_proposal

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
    files, corpus = load(options.input, options.limit)
    options = attrs.evolve(options, input=files)  # with what they turned out to need
    chats = ChatProposal(corpus.samples)
    if chats.columns and options.subwords is None:
        return as_proposal(options, corpus, chats)
    if not chats.columns and (options.subwords, options.template) != (None, None):
        raise UsageError(f"{corpus.paths[0]} holds no chats: leave --subwords and --template out")
    pipeline = Pipeline(options, corpus, chats)
    output = as_json(pipeline) if options.json else as_page(pipeline)
    if plot is not None:
        plot.draw(pipeline)
    return output
