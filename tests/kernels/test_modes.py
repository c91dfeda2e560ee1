"""Every kernel and every member of Arrays gives the plain result in each of JAX's modes."""

import contextlib
import functools
import inspect
from pathlib import Path

import attrs
import jax
import jax.export
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import text2array_jax as t2a
from tests.integrations.support import run

ROWS, LENGTH, DIM = 4, 8, 6
LAYOUTS = ["right", "left", "packed"]
TABLE = np.linspace(-1, 1, LENGTH * DIM, dtype=np.float32).reshape(LENGTH, DIM)
set_mesh = getattr(jax, "set_mesh", None) or jax.sharding.use_mesh


def key():
    return jax.random.key(0)


def scaled(scaling):
    return lambda b: t2a.rope(b["x"], b["at"], frequencies=scaling(), seq_axis=1)


#: How to call each kernel on a batch from `make_batch`.
KERNELS = {
    "alibi": lambda b: t2a.alibi(b["at"], 3),
    "attention_mask": lambda b: t2a.attention_mask(b["segments"], window=1, prefix=b["real"]),
    "causal_mask": lambda b: b["real"][:, None] & t2a.causal_mask(b["ids"].shape[1])[None],
    "learned_positions": lambda b: t2a.learned_positions(TABLE, b["at"]),
    "length_mask": lambda b: t2a.length_mask(b["at"], 3, side="left"),
    "linear_frequencies": scaled(lambda: t2a.linear_frequencies(DIM, 2.0)),
    "llama3_frequencies": scaled(lambda: t2a.llama3_frequencies(DIM, 2.0, original_length=64)),
    "mask_tokens": lambda b: t2a.mask_tokens(
        key(), b["ids"], b["real"], mask_id=1, rate=0.7, low=2, high=50, segment_ids=b["at"] + 1
    ),
    "masked_mean": lambda b: t2a.masked_mean(b["x"], b["real"], axis=1),
    "next_token_targets": lambda b: t2a.next_token_targets(b["ids"], b["segments"], b["real"]),
    "relative_buckets": lambda b: t2a.relative_buckets(b["at"], bidirectional=True),
    "replace_tokens": lambda b: t2a.replace_tokens(
        key(), b["ids"], b["real"], rate=0.5, low=2, high=50
    ),
    "rope": lambda b: t2a.rope(b["x"], b["at"], layout="interleaved", seq_axis=1),
    "segment_pool": lambda b: [
        t2a.segment_pool(b["x"], b["segments"], size, how)
        for size, how in [(3, "max"), (2, "mean"), (1, "last")]
    ],
    "segment_scan": lambda b: t2a.segment_scan(
        lambda h, x: (h + x, h * x), TABLE[:2], b["x"], b["segments"], reverse=True
    ),
    "segment_windows": lambda b: t2a.segment_windows(b["x"], b["segments"], 3),
    "segment_positions": lambda b: t2a.segment_positions(b["segments"]),
    "shift_right": lambda b: t2a.shift_right(b["ids"], b["segments"], start_id=1),
    "shuffle_tokens": lambda b: t2a.shuffle_tokens(
        key(), b["ids"], b["real"], segment_ids=b["segments"]
    ),
    "sinusoidal": lambda b: t2a.sinusoidal(b["at"], DIM),
    "yarn_frequencies": scaled(lambda: t2a.yarn_frequencies(DIM, 2.0, original_length=64)),
}
MEMBERS = {
    "Arrays.attention_mask": lambda b: (
        b.attention_mask("ids", causal=True),
        b.attention_mask("ids", "tags"),
        b.attention_mask("flat", "ids", inner=True),
    ),
    "Arrays.index": lambda b: b.index,
    "Arrays.lengths": lambda b: (b.lengths("ids"), b.lengths("chars", 2), b.lengths("flat")),
    "Arrays.mask": lambda b: (b.mask("ids"), b.mask("chars"), b.mask("ids", specials=False)),
    "Arrays.pool": lambda b: [b.pool(name, b[name], "sum") for name in ("ids", "chars", "flat")],
    "Arrays.positions": lambda b: (b.positions("ids"), b.positions("flat", inner=True)),
    "Arrays.segment_ids": lambda b: (b.segment_ids("ids"), b.segment_ids("flat")),
    "Arrays.valid": lambda b: b.valid,
    "Arrays.word_starts": lambda b: [b.word_starts(name) for name in ("ids", "chars", "flat")],
}


def kernels(fields):
    return {name: call(fields) for name, call in KERNELS.items()}


def members(batch):
    return {name: call(batch) for name, call in MEMBERS.items()}


def everything(batch):
    return kernels(batch) | members(batch)


def kernel_inputs(batch):
    return {name: batch[name] for name in ("ids", "x", "at", "segments", "real")}


def jitted(batch):
    """`everything` under jit. Given a plain dict, the kernels compile once for all layouts."""
    return jax.jit(kernels)(kernel_inputs(batch)) | jax.jit(members)(batch)


@functools.cache
def make_batch(layout, length=LENGTH):
    """A host batch with a filler row. It holds the kernels' other inputs too."""
    texts = ["a bc def", "gh", "a a gh bc def", "bc i"][: 4 if layout == "packed" else 3]
    samples = [{"ids": text.split(), "tags": text.split()} for text in texts]
    schema = t2a.Schema(
        ids=t2a.Text(bos="<s>"),
        chars=t2a.Text("ids", tokenizer="chars"),
        flat=t2a.Text("ids", tokenizer="chars", flat=True, max_len=(None, 2)),
        tags=t2a.Label(aligned_with="ids"),
    )
    data = schema.fit(samples).encode(samples)
    pad = t2a.Pad(length=length, side="left" if layout == "left" else "right")
    data = t2a.pack(data, LENGTH) if layout == "packed" else data
    pads = dict.fromkeys(data.fields, pad) | {"flat": attrs.evolve(pad, length=(length, length))}
    batch = t2a.collate(data, rows=ROWS, pad=pads)
    x = np.random.default_rng(0).normal(size=(ROWS, length, 2, DIM)).astype(np.float32)
    segments, real = batch.segment_ids("ids"), batch.mask("ids", specials=False)
    return batch | {"x": x, "at": batch.positions("ids"), "segments": segments, "real": real}


@functools.cache
def plain(layout):
    return jax.device_get(jitted(make_batch(layout)))


def assert_same(found, wanted):
    for name, result in found.items():
        for one, other in zip(jax.tree.leaves(result), jax.tree.leaves(wanted[name]), strict=True):
            np.testing.assert_allclose(np.asarray(one), other, atol=1e-5, err_msg=name, strict=True)


def make_mesh(kind, shape):
    return jax.make_mesh(shape, ("data", "seq"), axis_types=(AxisType[kind],) * 2)


def split(batch, mesh, *spec):
    return jax.tree.map(
        lambda leaf: jax.device_put(leaf, NamedSharding(mesh, P(*spec[: leaf.ndim]))), batch
    )


@contextlib.contextmanager
def strict():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


def assert_split_by_row(results):
    for name, result in results.items():
        assert all(leaf.sharding.spec[0] == "data" for leaf in jax.tree.leaves(result)), name


def test_every_kernel_and_member_is_listed():
    exported = {
        name
        for name, value in vars(t2a).items()
        if inspect.isfunction(value)
        and ".kernels." in inspect.unwrap(value).__globals__["__name__"]
    }
    public = {f"Arrays.{name}" for name in set(dir(t2a.Arrays)) - set(dir(dict)) if name[0] != "_"}
    assert (set(KERNELS), set(MEMBERS)) == (exported, public)


MESHES = {"batch": ((2, 1), ["data"]), "batch and sequence": ((1, 2), ["data", "seq"])}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axes", MESHES)
@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_a_mesh_and_strict_promotion_change_no_result(kind, axes, layout):
    shape, spec = MESHES[axes]
    mesh = make_mesh(kind, shape)
    with set_mesh(mesh), strict():
        found = jitted(split(make_batch(layout), mesh, *spec))
    assert_same(found, plain(layout))
    if kind == "Explicit" or axes == "batch":  # the compiler may leave out an Auto axis of size 1
        assert_split_by_row(found)


@pytest.mark.slow
def test_eager_calls_give_the_same():
    mesh = make_mesh("Explicit", (1, 2))
    with set_mesh(mesh), strict():
        found = everything(split(make_batch("packed"), mesh, "data", "seq"))
        host = members(make_batch("packed"))
    assert_same(found, plain("packed"))
    assert_split_by_row(found)
    assert found["rope"].sharding.spec == P("data", "seq", None, None)
    assert found["alibi"].sharding.spec == P("data", None, "seq", None)
    assert all(type(leaf) is np.ndarray for leaf in jax.tree.leaves(host))


def test_gradients_need_no_mesh_to_be_set():
    @jax.jit
    def gradients(batch):
        def loss(table, x):
            x = t2a.rope(x, batch["at"], seq_axis=1)[:, :, 0]
            return t2a.masked_mean(x * t2a.learned_positions(table, batch["at"]), batch.mask("ids"))

        return {"gradients": jax.grad(loss, (0, 1))(TABLE, batch["x"])}

    batch = make_batch("packed")
    with strict():
        found = gradients(split(batch, make_mesh("Explicit", (1, 2)), "data", "seq"))
    assert_same(found, gradients(batch))


@pytest.mark.parametrize("axes", MESHES)
def test_a_scan_may_close_over_parameters_on_the_mesh(axes):
    @jax.jit
    @jax.grad
    def gradients(weights, batch):
        def cell(state, x):
            return (state @ weights + x,) * 2

        return t2a.segment_scan(cell, TABLE[:2], batch["x"], batch["segments"]).mean()

    (shape, spec), weights, batch = MESHES[axes], TABLE[:DIM] / 2, make_batch("packed")
    with set_mesh(mesh := make_mesh("Explicit", shape)):
        found = gradients(split(weights, mesh), split(batch, mesh, *spec))
    np.testing.assert_allclose(np.asarray(found), gradients(weights, batch), atol=1e-5)


def with_gradients(batch):
    """`everything`, and the gradient of each kernel that takes floats."""

    def loss(x, name):
        return sum((leaf**2).sum() for leaf in jax.tree.leaves(KERNELS[name](batch | {"x": x})))

    names = ["masked_mean", "rope", "segment_pool", "segment_scan", "segment_windows"]
    gradients = {f"gradient of {name}": jax.grad(loss)(batch["x"], name) for name in names}
    return everything(batch) | gradients


def as_one_row(row):
    found = with_gradients(jax.tree.map(lambda leaf: leaf[None], row))
    return jax.tree.map(lambda leaf: leaf[0], found)


@functools.cache
def row_by_row():
    return jax.device_get(jax.jit(jax.vmap(as_one_row))(make_batch("packed")))


def test_shard_map_changes_no_result_or_gradient():
    mesh = make_mesh("Explicit", (2, 1))
    mapped = jax.shard_map(jax.vmap(as_one_row), mesh=mesh, in_specs=P("data"), out_specs=P("data"))
    with set_mesh(mesh), strict():
        found = jax.jit(mapped)(split(make_batch("packed"), mesh, "data"))
    assert_same(found, row_by_row())


@pytest.mark.slow
@pytest.mark.xfail(
    jax.__version_info__ < (0, 7),
    reason="JAX itself fails to vmap auto_axes or shard_map over an Explicit axis",
    raises=ValueError,
    strict=True,
)
def test_vmap_over_an_explicit_axis_changes_no_result_or_gradient():
    with set_mesh(mesh := make_mesh("Explicit", (2, 1))), strict():
        found = jax.jit(jax.vmap(as_one_row))(split(make_batch("packed"), mesh, "data"))
    assert_same(found, row_by_row())
    assert_split_by_row(found)


@pytest.mark.parametrize("name", ["segment_pool", "segment_scan"])
def test_shard_map_may_split_the_values_and_not_the_segments(name):
    def kernel(x, segments):
        if name == "segment_pool":
            return t2a.segment_pool(x, segments, 3, "max")
        return t2a.segment_scan(lambda total, cell: (total + cell,) * 2, np.zeros(DIM), x, segments)

    def gradient(function):
        return jax.jit(jax.grad(lambda x, segments: (function(x, segments) ** 2).sum()))

    batch, mesh, by_head = make_batch("packed"), make_mesh("Auto", (1, 2)), P(None, None, "seq")
    mapped = jax.shard_map(
        jax.vmap(kernel, (2, None), 2), mesh=mesh, in_specs=(by_head, P()), out_specs=by_head
    )
    wanted = gradient(jax.vmap(kernel, (2, None), 2))(batch["x"], batch["segments"])
    np.testing.assert_allclose(gradient(mapped)(batch["x"], batch["segments"]), wanted, atol=1e-5)


def test_an_exported_function_takes_any_length():
    sizes = jax.export.symbolic_shape("rows, length")

    def abstract(leaf):
        return jax.ShapeDtypeStruct((*sizes, *leaf.shape[2:])[: leaf.ndim], leaf.dtype)

    longer = jax.device_put(make_batch("left", LENGTH + 2))
    function = jax.export.export(jax.jit(everything))(jax.tree.map(abstract, longer))
    assert_same(jax.jit(function.call)(make_batch("left")), plain("left"))


def load(path):
    function = jax.export.deserialize(bytearray(Path(path).read_bytes()))
    batch = make_batch("packed") | {"raw": np.array(["text"] * ROWS)}
    found, scaling = function.call(batch, t2a.linear_frequencies(2, 4.0))
    assert scaling.frequencies.tolist() == [0.25]
    np.testing.assert_array_equal(found["mask"], batch.mask("ids", specials=False))
    np.testing.assert_array_equal(found.word_starts("ids"), batch.word_starts("ids"))
    with pytest.raises(KeyError, match="holds strings"):
        found["raw"]


@pytest.mark.slow
def test_a_serialized_function_takes_and_gives_batches_in_a_fresh_process(tmp_path):
    batch = make_batch("packed") | {"raw": np.array(["text"] * ROWS)}
    function = jax.jit(lambda b, scaling: (b | {"mask": b.mask("ids", specials=False)}, scaling))
    saved = jax.export.export(function)(batch, t2a.linear_frequencies(2, 2.0)).serialize()
    (tmp_path / "function").write_bytes(saved)
    run(load, str(tmp_path / "function"))
