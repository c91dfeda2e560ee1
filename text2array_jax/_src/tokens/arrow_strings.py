"""To and from Arrow arrays of strings, by way of their buffers.

``pyarrow.array`` would import pandas, which is slow, and Arrow's decoding refuses surrogates.
"""

from typing import Any

import numpy as np

from text2array_jax._src.core.samples import Array


def utf8(texts: list[str]) -> list[bytes]:
    """The bytes of each text, even if it holds half of a surrogate pair."""
    return [text.encode("utf-8", "surrogatepass") for text in texts]


def arrow_strings(data: bytes | memoryview, offsets: Array) -> Any:
    """The strings that lie between the int64 ``offsets`` of ``data``."""
    import pyarrow as pa

    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))


def taken(strings: Any, positions: Array) -> Any:
    """The ``strings`` at the int64 ``positions``."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(positions)]
    return strings.take(pa.Array.from_buffers(pa.int64(), len(positions), buffers))


def spaced_text(strings: Any) -> str:
    """All ``strings``, each with a space after it."""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    joined = np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]]
    return str(np.insert(joined, bounds[1:] - bounds[0], ord(" ")).data, "utf-8", "surrogatepass")


def python_strings(strings: Any) -> list[str]:
    """``strings``, which hold no space, as a list."""
    return spaced_text(strings).split(" ")[:-1]
