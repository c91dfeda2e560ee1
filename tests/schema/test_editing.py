"""Schemas made from a fitted one, and decoding what was predicted for a batch."""

import numpy as np
import pytest

import text2array_jax as t2a

SAMPLES = [
    {"ws": ["b", "aa", "b"], "other": "c c c b", "ts": ["X", "Y", "X"], "y": "no"},
    {"ws": ["d"], "other": "d", "ts": ["Y"], "y": "yes"},
]


def fitted():
    return t2a.Schema(
        ws=t2a.Text(pad="_", eos="</s>", min_count=2),
        other=t2a.Text(share="ws"),
        again=t2a.Text("other", share="other"),
        cs=t2a.Text("ws", tokenizer="chars", flat=True, aligned_with="ws"),
        ts=t2a.Label(aligned_with="ws"),
        y=t2a.Label(),
        hashed=t2a.Text("other", tokenizer=t2a.Hashed(50)),
    ).fit(SAMPLES)


@pytest.mark.parametrize("names", [(), ("y", "ts"), ("other",), ("ws", "cs", "ts")])
def test_without_keeps_the_ids_of_the_rest(names, tmp_path):
    schema = fitted()
    schema.without(*names).save(tmp_path / "schema.json")
    wanted = schema.encode(SAMPLES).select(*(own for own in schema.fields if own not in names))
    for rest in (schema.without(*names), t2a.Schema.load(tmp_path / "schema.json")):
        assert list(t2a.concatenate([rest.encode(SAMPLES), wanted])) == list(wanted) * 2
        assert rest.vocab["again"] is rest.vocab[rest.fields["again"].share]
        assert rest.vocab["again"] is not schema.vocab["again"]


def test_replace_changes_options_and_keeps_ids():
    schema = fitted()
    served = schema.replace(ws={"max_len": 2, "eos": None, "side": "left"}, y={"source": "z"})
    batch = served([own | {"z": "yes"} for own in SAMPLES])
    b, d = schema.vocab["ws"].index(["b", "d"])
    assert (batch["ws"].tolist(), batch["y"].tolist()) == ([[b, 1], [0, d]], [1, 1])
    assert schema.fields["ws"].max_len is None


def test_an_unfitted_schema_takes_any_option():
    schema = t2a.Schema(text=t2a.Text(), y=t2a.Label()).replace(text={"lower": True}).without("y")
    assert list(schema.fit([{"text": "A a"}]).vocab["text"]) == ["<pad>", "<unk>", "a"]


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda own: own.without("ws"), ValueError, "'cs' has aligned_with='ws'"),
        (lambda own: own.without("yy"), KeyError, "did you mean 'y'"),
        (lambda own: own.replace(ws={"lower": True}), ValueError, "other ids with another lower"),
        (lambda own: own.replace(y={"classes": ["yes"]}), ValueError, "another classes"),
        (lambda own: own.replace(hashed={"eos": "</s>"}), ValueError, "other ids"),
        (lambda own: own.replace(ws={"bos": "<s>"}), ValueError, "lacks '<s>'"),
        (lambda own: own.replace(ws={"maxlen": 2}), TypeError, "did you mean 'max_len'"),
        (lambda own: own.replace(ws=t2a.Text()), TypeError, "a dict of options"),
    ],
)
def test_an_edit_that_cannot_work_is_refused(edit, error, message):
    with pytest.raises(error, match=message):
        edit(fitted())


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("device", [False, True])
def test_decode_like_a_batch_drops_padding_and_filler_rows(side, device):
    schema = fitted().replace(ws={"side": side})
    batch = schema(SAMPLES, rows=3, device=device)
    for name in ("ts", "y"):
        assert schema.decode(name, batch[name], like=batch) == [own[name] for own in SAMPLES]
    assert schema.decode("cs", batch["cs"], like=batch, join=True) == [["b", "aa", "b"], ["d"]]
    with pytest.raises(ValueError, match=r"shape \(3, 3\), but the ids have \(2, 3\)"):
        schema.decode("ts", batch["ts"][:2], like=batch)


@pytest.mark.parametrize("dropped", [(), ("ws",)])
def test_decode_like_a_batch_that_was_served_without_labels(dropped):
    schema = fitted()
    batch = schema([{"ws": own["ws"], "other": ""} for own in SAMPLES], rows=3)
    for name in dropped:
        del batch[name]
    assert schema.decode("ts", np.ones((3, 3), int), like=batch) == [["Y"] * 3, ["Y"]]
    assert schema.decode("y", np.ones(3, int), like=batch) == ["yes"] * 2


def test_decode_may_go_on_after_eos():
    schema = fitted()
    row = t2a.pack(schema.encode(SAMPLES).select("ws"), 8)[0]["ws"]
    assert schema.decode("ws", row) == ["b", "<unk>", "b"]
    assert schema.decode("ws", row, stop_at_eos=False) == ["b", "<unk>", "b", "d"]
