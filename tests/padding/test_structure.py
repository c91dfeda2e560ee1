"""A batch's pytree follows from what was declared and from the visible shapes, and nothing else."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests import reference
from tests.tokens.test_subwords import BERT, subwords

SAMPLES = [{"w": ["a"] * n} for n in range(1, 13)]
WRAPPED = t2a.Schema(w=t2a.Text(bos="<s>")).fit(SAMPLES)
PAD = {"w": t2a.Pad(length=16)}


def signature(batch):
    return jax.tree.structure(batch), tuple(leaf.shape for leaf in jax.tree.leaves(batch))


def test_word_starts_follow_the_padding_on_every_path(compilations):
    @jax.jit
    def step(batch):
        return batch.word_starts("w").sum()

    data = WRAPPED.encode(SAMPLES)
    loader = t2a.DataLoader(data, 2, pad=PAD)
    batches = [*loader, *t2a.DataLoader(data, 2, pad=PAD, bucket_by="w")]
    for start in range(0, 12, 2):
        batches.append(t2a.collate(data[start : start + 2], pad=PAD, device=True))
        batches.append(WRAPPED(SAMPLES[start : start + 2], pad=PAD, device=True))
    assert sum(map(int, map(step, batches))) == 4 * sum(n * (n + 1) // 2 for n in range(1, 13))
    assert compilations.count("jit(step)") == 1
    assert len(loader.shapes) == len(loader.abstract_batches()) == len(loader.report().shapes) == 1


def test_word_starts_follow_given_shapes():
    train = t2a.DataLoader(WRAPPED.encode(SAMPLES), 2, max_shapes=1, device=False)
    held_out = t2a.DataLoader(WRAPPED.encode(SAMPLES[:4]), 2, shapes=train.shapes, device=False)
    assert {signature(batch) for batch in [*train, *held_out]} == {signature(train.peek())}


def test_word_starts_suit_a_sharded_sequence_axis():
    mesh = Mesh(np.array(jax.devices()).reshape(1, 2), ("data", "seq"))
    device, pad = NamedSharding(mesh, PartitionSpec("data", "seq")), {"w": t2a.Pad(multiple_of=2)}
    batches = [WRAPPED(SAMPLES[2:3], device=device), WRAPPED(SAMPLES[2:3], pad=pad, device=device)]
    batches.append(t2a.DataLoader(WRAPPED.encode(SAMPLES[2:3]), 1, pad=pad, device=device).peek())
    assert [batch.word_starts("w").tolist() for batch in batches] == [[[1, 2, 3, 0]]] * 3


@given(st.lists(st.lists(st.sampled_from(["a", "Zanzibar"]), max_size=4), min_size=2, max_size=12))
def test_equal_visible_shapes_give_equal_leaves_with_subwords(sentences):
    schema = t2a.Schema(w=t2a.Text(tokenizer=subwords(BERT)))
    seen = {}
    for words in sentences:
        batch = schema([{"w": words}, {"w": ["a"]}])
        assert seen.setdefault(batch["w"].shape, signature(batch)) == signature(batch)
        assert np.count_nonzero(batch.word_starts("w")[0]) == len(words)


@pytest.mark.parametrize("packed", [False, True])
def test_lengths_that_happen_to_be_equal_change_no_structure(packed):
    train, other = [{"src": "a b", "tgt": "c d"}], [{"src": "a b", "tgt": "c"}]
    schema = t2a.Schema(src=t2a.Text(), tgt=t2a.Text()).fit(train)
    first, second = (
        t2a.pack(schema.encode(own), 2) if packed else schema.encode(own) for own in (train, other)
    )
    loader = t2a.DataLoader(first, 1)
    [abstract] = loader.abstract_batches()
    count = jax.jit(lambda batch: batch.mask("tgt").sum()).lower(abstract).compile()
    served = t2a.collate(first) if packed else schema(train)
    batches = [loader.peek(), served, t2a.DataLoader(second, 1, shapes=loader.shapes).peek()]
    assert [int(count(batch)) for batch in batches] == [2, 2, 1]


def test_declared_alignment_shares_one_leaf_of_lengths():
    samples = [{"w": ["a"], "t": ["X"]}]
    schema = t2a.Schema(w=t2a.Text(), t=t2a.Label(aligned_with="w")).fit(samples)
    loader = t2a.DataLoader(schema.encode(samples), 1, device=False)
    reference.assert_same_batches(loader, [schema(samples)])
    assert len(jax.tree.leaves(schema(samples))) == 4


def test_a_loader_and_a_call_agree_on_word_starts():
    loader = t2a.DataLoader(WRAPPED.encode(SAMPLES[:2]), 2, device=False)
    assert signature(loader.peek()) == signature(WRAPPED(SAMPLES[:2]))


def test_word_starts_ignore_a_field_that_happens_to_be_as_long():
    words = t2a.Text(tokenizer=subwords(BERT))
    schema = t2a.Schema(w=words, n=t2a.Number())
    train = t2a.DataLoader(schema.encode([{"w": ["Zanzibar", "a"], "n": [1, 2]}]), 1)
    held_out = t2a.DataLoader(schema.encode([{"w": ["a"], "n": [1, 2]}]), 1, shapes=train.shapes)
    assert signature(train.peek()) == signature(held_out.peek())
