"""Output that any terminal or pipe can take, with the options of ``read`` named as flags."""

import os
import shlex
import sys
from collections.abc import Callable

from text2array_jax._src.core.display import printable
from text2array_jax._src.core.messages import Message, Option
from text2array_jax._src.readers.files import FilePlace

PROGRAM = "text2array-jax"
#: What the library raises for bad data or options.
REFUSALS = (ValueError, KeyError, TypeError, OverflowError)


def flag(option: str) -> str:
    """``skip_rows`` -> ``--skip-rows``."""
    return "--" + option.replace("_", "-")


def _as_flag(option: Option) -> str:
    if option.value is None:
        return flag(option.name)
    if option.value is False:
        return flag(f"no_{option.name}")
    if isinstance(option.value, list):
        return f"{flag(option.name)} {shlex.quote(','.join(option.value))}"
    return f"{flag(option.name)} {'A,B,...' if option.value is ... else option.value}"


def _reader_message(problem: BaseException) -> Message | None:
    """The message of a reader's error or warning, which holds its options as data."""
    return next((text for text in problem.args[:1] if isinstance(text, Message)), None)


def explain(problem: BaseException) -> str:
    """The message of an error or a warning, with each option of ``read`` named as its flag."""
    if message := _reader_message(problem):
        text = "".join(_as_flag(p) if isinstance(p, Option) else str(p) for p in message.parts)
    else:
        text = str(problem.args[0] if isinstance(problem, KeyError) and problem.args else problem)
    return "; ".join([text or type(problem).__name__, *getattr(problem, "__notes__", ())])


def tell(kind: str, message: str) -> None:
    """Put one line on stderr."""
    print(f"{PROGRAM}: {kind}: {printable(message)}", file=sys.stderr)


def warning_printer() -> Callable[..., None]:
    """A ``warnings.showwarning`` that gives a warning one line, once for each file."""
    seen: set[str] = set()

    def show(warning: Warning, *_: object, **__: object) -> None:
        message = _reader_message(warning)
        parts = message.parts if message else [warning]
        key = "".join(str(part.path if isinstance(part, FilePlace) else part) for part in parts)
        if key not in seen:
            seen.add(key)
            tell("warning", explain(warning))

    return show


def write(text: str) -> bool:
    """Print ``text``, escaping what stdout cannot encode. Returns whether it had a reader."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        with open(os.devnull, "w") as sink:  # or Python's own flush at exit fails too
            os.dup2(sink.fileno(), sys.stdout.fileno())
        return False
    return True


def counted(number: int, noun: str) -> str:
    """``2001, "sentence"`` -> ``'2,001 sentences'``."""
    return f"{number:,} {noun if number == 1 else noun + 's'}"


def clipped(value: object, width: int) -> str:
    """``value``, escaped and at most ``width`` characters long."""
    text = printable(str(value)[: width + 1])
    return text if len(text) <= width else text[: width - 2] + ".."
