"""Hypothesis strategies for samples and options."""

from hypothesis import strategies as st

import text2array_jax as t2a

tokens = st.sampled_from(["a", "b", "c", "dd", "é", "", " ", "<pad>", "<unk>"])
ids = st.integers(0, 9)
numbers = st.sampled_from([st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)])


def nested(leaves, depth, min_size=0, max_size=4):
    """Lists of `leaves`, exactly `depth` deep."""
    for _ in range(depth):
        leaves = st.lists(leaves, min_size=min_size, max_size=max_size)
    return leaves


@st.composite
def samples(draw, leaves=ids, max_depth=3, min_length=0, min_size=1, max_size=8):
    """Samples with one to three fields, each of one depth."""
    depths = draw(st.lists(st.integers(0, max_depth), min_size=1, max_size=3))
    fields = {f"f{i}": nested(leaves, d, min_length, 3) for i, d in enumerate(depths)}
    return draw(st.lists(st.fixed_dictionaries(fields), min_size=min_size, max_size=max_size))


@st.composite
def sentences(draw, min_size=0, max_size=40):
    """Samples with words, aligned tags, characters, an unrelated sequence and a label."""
    shapes = st.tuples(st.lists(st.integers(0, 9), max_size=12), st.integers(0, 6))
    drawn = draw(st.lists(shapes, min_size=min_size, max_size=max_size))
    return [sentence(i, words, other) for i, (words, other) in enumerate(drawn)]


def sentence(number, word_lengths, other):
    words = [number + i for i in range(len(word_lengths))]
    return {
        "ws": words,
        "ts": [w % 3 for w in words],
        "cs": [list(range(n)) for n in word_lengths],
        "other": [number] * other,
        "label": number,
    }


def pads(depth):
    """Any `Pad` for a field with `depth` ragged axes, that truncates."""
    axes = st.tuples(*[st.none() | st.integers(1, 4)] * depth)
    return st.builds(
        t2a.Pad,
        st.integers(-2, 2),
        max_len=axes,
        length=axes,
        multiple_of=axes,
        overflow=st.sampled_from(["truncate", "truncate_left"]),
        side=st.sampled_from(["right", "left"]),
    )


@st.composite
def loader_options(draw):
    """Options of a `DataLoader` over `sentences`."""
    options = {
        "shuffle": draw(st.booleans()),
        "seed": draw(st.integers(0, 3)),
        "bucket_by": draw(st.sampled_from([None, "ws", "cs", ("ws", "other"), ("ws", "cs")])),
        "max_shapes": draw(st.sampled_from([None, 1, 2, 4, 8])),
        **draw(st.sampled_from([{}, {"drop_last": True}, {"pad_last": True}])),
    }
    if options["bucket_by"] and draw(st.booleans()):
        return options | {"max_tokens": draw(st.integers(12, 40))}
    return options | {"batch_size": draw(st.integers(1, 7))}
