import hashlib
import json
from collections import Counter

import numpy as np
import pytest

import text2array_jax as t2a

DIGESTS = {
    "sentences": "92326d7df300afe1",
    "phrases": "d3cba2dc57e37987",
    "numbers": "f70f150716673964",
    "palindromes": "911df226a47fc63b",
    "zipf": "21c43bf5f3e039cc",
}
kinds = pytest.mark.parametrize("kind", DIGESTS)


def split_texts(kind):
    return [sample["text"].split() for sample in t2a.synthetic(kind, 300)]


@kinds
def test_a_corpus_is_the_same_in_every_process_and_release(kind):
    text = json.dumps(t2a.synthetic(kind, 500, seed=1), separators=(",", ":"))
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == DIGESTS[kind]


@kinds
def test_the_seed_changes_the_samples_and_the_size_only_their_number(kind):
    samples = t2a.synthetic(kind, 50)
    assert len(samples) == 50
    assert t2a.synthetic(kind, np.int64(20), seed=np.int32(0)) == samples[:20]
    assert t2a.synthetic(kind, 0) == []
    assert t2a.synthetic(kind, 50, seed=1) != samples


def test_word_counts_from_one_seed_predict_the_labels_of_another():
    def words(sample):
        return sample["text"].lower().rstrip(".!").split()

    leaning = Counter()
    for sample in t2a.synthetic("sentences", 500):
        leaning.update(dict.fromkeys(words(sample), 1 if sample["label"] == "positive" else -1))
    test = t2a.synthetic("sentences", 200, seed=1)
    guesses = [leaning[max(words(s), key=lambda word: abs(leaning[word]))] > 0 for s in test]
    assert (
        np.mean([g == (s["label"] == "positive") for g, s in zip(guesses, test, strict=True)]) > 0.9
    )
    assert 80 < sum(sample["label"] == "positive" for sample in test) < 120


def test_phrases_repeat():
    repeats = set()
    for words in split_texts("phrases"):
        period = words.index(words[0], 1)
        assert words == words[:period] * (len(words) // period)
        repeats.add(len(words) // period)
    assert repeats == set(range(2, 7))


def test_numbers_rise_by_a_constant_step():
    for words in split_texts("numbers"):
        numbers = [int(word) for word in words]
        assert numbers == list(range(numbers[0], numbers[-1] + 1, numbers[1] - numbers[0]))
        assert 4 <= len(numbers) <= 12
        assert numbers[-1] < 100


def test_palindromes_read_the_same_backwards():
    texts = split_texts("palindromes")
    assert all(letters == letters[::-1] for letters in texts)
    assert set(map(len, texts)) == set(range(3, 17))


def test_zipf_fields_are_aligned_and_tags_follow_the_last_letter():
    tag_of = {}
    for sample in t2a.synthetic("zipf", 200) + t2a.synthetic("zipf", 200, seed=1):
        for word, tag, chars in zip(sample["words"], sample["tags"], sample["chars"], strict=True):
            assert chars == list(word)
            assert tag_of.setdefault(word[-1], tag) == tag
    assert len(set(tag_of.values())) == 10


def test_zipf_has_the_long_tails_of_web_text():
    sentences = [sample["words"] for sample in t2a.synthetic("zipf", 5000)]
    lengths = np.array([len(words) for words in sentences])
    assert lengths.mean() == pytest.approx(12.5, abs=0.4)
    assert lengths.min() == 1
    assert lengths.max() > 60
    counts = Counter(word for words in sentences for word in words)
    assert 3.5 < np.mean([len(word) for word in counts.elements()]) < 4.7
    assert max(map(len, counts)) > 100
    frequencies = [count for _, count in counts.most_common(300)]
    slope, _ = np.polyfit(np.log(np.arange(2, 302)), np.log(frequencies), 1)
    assert slope == pytest.approx(-1, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kind": "poems", "size": 1}, ValueError, "one of 'sentences'"),
        ({"kind": "zipf", "size": -1}, ValueError, "size must be at least 0"),
        ({"kind": "zipf", "size": 1e3}, TypeError, "size must be an int"),
        ({"kind": "zipf", "size": 1, "seed": None}, TypeError, "seed must be an int"),
    ],
)
def test_errors_name_the_fault(arguments, error, message):
    with pytest.raises(error, match=message):
        t2a.synthetic(**arguments)
