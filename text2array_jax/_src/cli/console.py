"""Output that any terminal or pipe can take, and the library's messages in terms of flags."""

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator

import attrs

from text2array_jax._src.core.display import printable
from text2array_jax._src.readers.options import ReadOptions

PROGRAM = "text2array-jax"
#: What the library raises for bad data or options.
REFUSALS = (ValueError, KeyError, TypeError, OverflowError)

_OPTIONS = "|".join(attrs.fields_dict(ReadOptions))
_KEYWORDS = re.compile(
    # Quoted text is the user's data, and is matched first so that it stays as it is.
    r"""(?<![^\s(\[])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
    rf"|(?<![^\s(])(?P<option>{_OPTIONS})=(?P<value>\[\.\.\.\]|'[\w-]+'|\d+|False|(?![^\s,:)]))"
    rf"|^(?P<subject>{_OPTIONS})(?= must )"
)


def flag(option: str) -> str:
    """``skip_rows`` -> ``--skip-rows``."""
    return "--" + option.replace("_", "-")


def _as_flag(match: re.Match[str]) -> str:
    option, value = match["option"] or match["subject"], match["value"] or ""
    if not option:
        return match[0]
    if value == "False":
        return flag(f"no_{option}")
    value = "A,B,..." if value == "[...]" else value.strip("'")
    return f"{flag(option)} {value}".rstrip()


def explain(problem: BaseException) -> str:
    """The message of an error or a warning, with each option of ``read`` named as its flag."""
    message = str(problem.args[0] if isinstance(problem, KeyError) and problem.args else problem)
    parts = [message or type(problem).__name__, *getattr(problem, "__notes__", ())]
    return _KEYWORDS.sub(_as_flag, "; ".join(parts))


def tell(kind: str, message: str) -> None:
    """Put one line on stderr."""
    print(f"{PROGRAM}: {kind}: {printable(message)}", file=sys.stderr)


def warning_printer() -> Callable[..., None]:
    """A ``warnings.showwarning`` that gives a warning one line, once for each file."""
    seen: set[str] = set()

    def show(warning: Warning, *_: object, **__: object) -> None:
        message = explain(warning)
        if (key := re.sub(r", line \d+:", ":", message, count=1)) not in seen:
            seen.add(key)
            tell("warning", message)

    return show


@contextlib.contextmanager
def brief_warnings() -> Iterator[None]:
    """Show warnings with :func:`warning_printer` for a while."""
    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = warning_printer()
        yield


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
