"""Hypothesis strategies of one fixed shape, so that JAX compiles little."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

SHAPE = ROWS, LENGTH = 2, 9


def flags():
    return arrays(bool, SHAPE, fill=st.nothing())


@st.composite
def segment_rows(draw, length=LENGTH):
    """Segment ids of packed rows, with padding on the left, on the right or anywhere."""
    starts = draw(arrays(bool, (ROWS, length), fill=st.nothing()))
    segments = 1 + np.cumsum(starts, axis=1) // draw(st.integers(1, length))
    for row in segments:
        row[: draw(st.integers(0, length)) // 2] = 0
        row[length - draw(st.integers(0, length)) :] = 0
        row[draw(st.lists(st.integers(0, length - 1), max_size=1))] = 0
    return segments.astype(np.int32)
