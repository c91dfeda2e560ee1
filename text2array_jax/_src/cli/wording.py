"""Small pieces of wording that the commands share."""

import os

from text2array_jax._src.core.display import printable


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """``2001, "sentence"`` -> ``'2,001 sentences'``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def clipped(value: object, width: int) -> str:
    """``value``, escaped and at most ``width`` characters long."""
    text = printable(str(value)[: width + 1])
    return text if len(text) <= width else text[: width - 2] + ".."


def without_folder(text: str, paths: tuple[str, ...]) -> str:
    """``text`` without the folder that all ``paths`` share."""
    folder = os.path.commonpath([os.path.dirname(path) for path in paths])
    return text.replace(folder + os.sep, "")
