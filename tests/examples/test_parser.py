"""The dependency parser learns, and writes trees."""

import itertools

import numpy as np
import pytest

import text2array_jax as t2a

from .test_examples import falls, opening, run


def is_tree(heads):
    """Whether heads, numbered from 1, have one root that every word leads to."""
    reached = {0}
    for _ in heads:
        reached |= {word for word, head in enumerate(heads, 1) if head in reached}
    return list(heads).count(0) == 1 and len(reached) == len(heads) + 1


def is_projective(heads):
    arcs = [sorted(arc) for arc in enumerate(heads, 1)]
    return not any(a < c < b < d for (a, b), (c, d) in itertools.permutations(arcs, 2))


@pytest.mark.parametrize("size", range(1, 6))
def test_the_decoder_equals_brute_force(example, size):
    candidates = itertools.product(range(size + 1), repeat=size)
    numbers = np.array([heads for heads in candidates if is_tree(heads) and is_projective(heads)])
    words = np.arange(size)
    trees = np.where(numbers == 0, words, numbers - 1)
    for scores in np.random.default_rng(size).normal(size=(30, size, size)):
        best = trees[scores[words, trees].sum(axis=1).argmax()]
        assert example("parser").best_tree(scores).tolist() == best.tolist()


def test_it_learns_synthetic_trees(example):
    result = run(example("parser"), steps=24)
    assert falls(result.losses)
    assert result.unlabelled > 0.5
    assert result.compilations == 1


def test_it_trains_on_cut_sentences_and_writes_trees(example, corpora, tmp_path):
    dev = opening(corpora / "ud_english_ewt/en_ewt-ud-dev.conllu", tmp_path)
    test = opening(corpora / "ud_english_ewt/en_ewt-ud-test.conllu", tmp_path)
    assert any(max(sentence["head"][:20]) > 20 for sentence in t2a.read(dev))
    output = tmp_path / "trees.conllu"
    result = run(example("parser"), dev, test, "--max-words=20", "--output", output, steps=6)
    # A head in the padding or in another sentence would cost 1e9.
    assert np.less(result.losses, 10).all()

    written, gold = list(t2a.read(output)), list(t2a.read(test))
    assert [s["form"] for s in written] == [s["form"] for s in gold]
    assert all(is_tree(s["head"]) for s in written)
    heads, relations = (
        np.concatenate([s[name] for s in written]) == np.concatenate([s[name] for s in gold])
        for name in ("head", "deprel")
    )
    assert heads.mean() == pytest.approx(result.unlabelled)
    assert (heads & relations).mean() == pytest.approx(result.labelled)


def test_it_parses_a_file_with_no_heads(example, corpora, tmp_path, monkeypatch):
    script = example("parser")
    monkeypatch.setattr(script, "train", lambda *_: [])  # any weights give trees
    dev = opening(corpora / "ud_english_ewt/en_ewt-ud-dev.conllu", tmp_path)
    sentences = [["Owls", "hunt", "mice"], ["Go"]]
    lines = ([f"{n}\t{word}" + "\t_" * 8 + "\n" for n, word in enumerate(s, 1)] for s in sentences)
    raw, output = tmp_path / "raw.conllu", tmp_path / "trees.conllu"
    raw.write_text("\n".join(map("".join, lines)), encoding="utf-8")
    result = run(script, dev, raw, "--output", output, steps=1)
    assert (result.unlabelled, result.labelled) == (None, None)
    assert [(s["form"], is_tree(s["head"])) for s in t2a.read(output)] == [
        (words, True) for words in sentences
    ]
