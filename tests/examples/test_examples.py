"""Each example runs briefly, on synthetic data and on a real corpus."""

import math
import shutil
from statistics import fmean

import numpy as np
import pytest

import text2array_jax as t2a

ONE_SHAPE = "--max-shapes=1"


def run(script, *arguments, steps):
    return script.main([*map(str, arguments), f"--steps={steps}"])


def falls(losses):
    third = len(losses) // 3
    return fmean(losses[-third:]) < 0.9 * fmean(losses[:third])


def opening(path, folder):
    """A copy of the first 150 paragraphs or sentences of a file."""
    blocks = path.read_text(encoding="utf-8").split("\n\n")[:150]
    (folder / path.name).write_text("\n\n".join(blocks) + "\n\n", encoding="utf-8")
    return folder / path.name


def test_sentiment_learns_synthetic_reviews(example):
    result = run(example("sentiment"), ONE_SHAPE, steps=60)
    assert falls(result.losses)
    assert min(result.accuracy, result.f1) > 0.8


def test_sentiment_on_a_file_for_each_class(example, corpora):
    files = sorted(corpora.glob("mr_polarity/rt-polarity.*"))
    with pytest.warns(UserWarning, match="Windows-1252"):
        result = run(example("sentiment"), *files, ONE_SHAPE, steps=2)
    assert result.losses == pytest.approx([math.log(2)] * 2, abs=0.3)


def test_sentiment_on_a_table(example, corpora):
    schema, loader, test = example("sentiment").pipeline([corpora / "imdb/imdb_small.csv"], 4, 0)
    assert schema.decode("label", [0, 1]) == ["Negative", "Positive"]
    assert [sum(int(x.valid.sum()) for x in part) for part in (loader, test)] == [2700, 300]
    assert max(shape["text"][1] for shape in loader.shapes) == 400


def test_sentiment_scores(example):
    accuracy, f1 = example("sentiment").scores(np.array([1, 1, 1, 0]), np.array([1, 1, 0, 0]))
    assert (accuracy, f1) == pytest.approx((3 / 4, (4 / 5 + 2 / 3) / 2))


def test_tagger_compiles_once(example):
    result = run(example("tagger"), steps=15)
    assert result.compilations == 1
    assert falls(result.losses)


def test_tagger_writes_predictions_in_file_order(example, corpora, tmp_path):
    dev = corpora / "ud_english_ewt/en_ewt-ud-dev.conllu"
    test = opening(corpora / "ud_english_ewt/en_ewt-ud-test.conllu", tmp_path)
    output = tmp_path / "tags.conll"
    result = run(example("tagger"), dev, test, "--output", output, steps=3)
    written, gold = list(t2a.read(output)), list(t2a.read(test))
    assert [s["tokens"] for s in written] == [s["form"] for s in gold]
    right = np.concatenate([s["tags"] for s in written]) == np.concatenate(
        [s["upos"] for s in gold]
    )
    assert right.mean() == pytest.approx(result.accuracy)
    assert result.compilations == 1


def test_language_model_resumes_exactly(example, tmp_path):
    script = example("language_model")
    arguments = "--checkpoints", tmp_path, "--save-every=9"
    unbroken = run(script, *arguments, steps=12)
    assert unbroken.held_out < unbroken.unigram

    shutil.rmtree(tmp_path / "12")
    resumed = run(script, *arguments, steps=12)
    assert resumed.losses == unbroken.losses[9:]
    assert resumed.held_out == unbroken.held_out


def test_language_model_on_a_novel(example, corpora, tmp_path):
    novel = opening(corpora / "anna_karenina/anna.txt", tmp_path)
    assert falls(run(example("language_model"), novel, steps=9).losses)


def test_music_learns_scales(example):
    assert falls(run(example("music"), steps=9).losses)


def test_music_on_performances(example, corpora):
    assert falls(run(example("music"), *sorted(corpora.glob("midi/*.mid")), steps=12).losses)


def test_translation_learns_synthetic_pairs(example):
    result = run(example("translation"), ONE_SHAPE, steps=4)
    assert result.held_out < 0.9 * result.untrained


def test_translation_on_english_and_french(example, corpora):
    result = run(
        example("translation"), *sorted(corpora.glob("tatoeba/tatoeba.*")), ONE_SHAPE, steps=6
    )
    assert result.held_out < 0.9 * result.untrained
