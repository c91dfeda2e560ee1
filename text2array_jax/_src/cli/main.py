"""The entry point: runs a command, and turns what happens into output and an exit status."""

from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from text2array_jax._src.cli import console
from text2array_jax._src.cli.flags import UsageError, parse
from text2array_jax._src.cli.inspection import inspect
from text2array_jax._src.cli.options import InspectOptions
from text2array_jax._src.cli.preparation import prepare

_MISTAKES = (*console.REFUSALS, OSError, ImportError, MemoryError, BrokenExecutor)


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``text2array-jax`` with ``argv``, by default the process's. Returns the exit status."""
    try:
        with console.brief_warnings():
            options = parse(argv)
            output = inspect(options) if isinstance(options, InspectOptions) else prepare(options)
            return 0 if console.write(output) else 141
    except _MISTAKES as error:
        console.tell("error", console.explain(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        console.tell("error", "interrupted")
        return 130
