"""Agreement with Hugging Face transformers. Nothing here downloads a model."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from transformers import LlamaConfig
from transformers.models.bloom.modeling_bloom import build_alibi_tensor
from transformers.models.gptj import modeling_gptj as gptj
from transformers.models.llama import modeling_llama as llama
from transformers.models.t5.modeling_t5 import T5Attention

import text2array_jax as t2a

POSITIONS = np.array([[0, 1, 2, 0, 1], [0, 0, 30, 31, 100]])


def queries(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def llama_rotary(dim, base, original_length=2048, **parameters):
    if parameters["rope_type"] in ("yarn", "llama3"):
        parameters["original_max_position_embeddings"] = original_length
    config = LlamaConfig(
        hidden_size=2 * dim,
        num_attention_heads=2,
        max_position_embeddings=int(original_length * parameters.get("factor", 1)),
        rope_parameters={"rope_theta": base, **parameters},
    )
    return llama.LlamaRotaryEmbedding(config)


def assert_rotates_like(rotary, dim, **options):
    x = torch.tensor(queries(2, 2, 5, dim))
    expected, _ = llama.apply_rotary_pos_emb(x, x, *rotary(x, torch.tensor(POSITIONS)))
    assert_allclose(t2a.rope(x.numpy(), POSITIONS, seq_axis=2, **options), expected, atol=5e-5)


@pytest.mark.parametrize("base", [10_000.0, 500_000.0])
def test_the_half_layout_is_llamas(base):
    assert_rotates_like(llama_rotary(64, base, rope_type="default"), 64, base=base)


def test_sinusoids_and_the_interleaved_layout_are_gptjs():
    x = queries(2, 5, 2, 64)
    sin, cos = gptj.create_sinusoidal_positions(101, 64)[torch.tensor(POSITIONS)].chunk(2, dim=-1)
    waves = t2a.sinusoidal(POSITIONS, 64)
    assert_allclose(waves[..., 0::2], sin, atol=2e-5)
    assert_allclose(waves[..., 1::2], cos, atol=2e-5)
    expected = gptj.apply_rotary_pos_emb(torch.tensor(x), sin, cos)
    assert_allclose(t2a.rope(x, POSITIONS, layout="interleaved", seq_axis=1), expected, atol=5e-5)


@pytest.mark.parametrize(("dim", "base"), [(16, 10_000.0), (64, 10_000.0), (128, 500_000.0)])
@pytest.mark.parametrize("factor", [1.0, 4.0, 32.0])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("linear", {}),
        ("yarn", {"original_length": 64}),
        ("yarn", {"original_length": 131_072}),
        ("yarn", {"original_length": 4096, "beta_fast": 16.0, "beta_slow": 2.0}),
        ("llama3", {"original_length": 8192, "low_freq_factor": 1.0, "high_freq_factor": 4.0}),
        ("llama3", {"original_length": 512, "low_freq_factor": 2.0, "high_freq_factor": 16.0}),
    ],
)
def test_scalings(dim, base, factor, kind, options):
    ours = getattr(t2a, f"{kind}_frequencies")(dim, factor, base=base, **options)
    theirs = llama_rotary(dim, base, rope_type=kind, factor=factor, **options)
    assert_allclose(ours.frequencies, theirs.inv_freq, rtol=1e-5)
    assert ours.scale == pytest.approx(theirs.attention_scaling)
    assert_rotates_like(theirs, dim, frequencies=ours)


@pytest.mark.parametrize("heads", [1, 2, 3, 6, 8, 12, 16, 40, 112])
def test_alibi_slopes_are_blooms(heads):
    slopes = build_alibi_tensor(torch.ones(1, 2), heads, torch.float32)[:, 0, 1]
    assert_allclose(-t2a.alibi([0, 1], heads)[:, 1, 0], slopes, rtol=1e-5)


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize(
    ("buckets", "distance"), [(32, 128), (32, 256), (64, 256), (128, 1024), (320, 800), (15, 100)]
)
def test_buckets_are_t5s(bidirectional, buckets, distance):
    positions = torch.arange(1100)
    offsets = positions[None, :] - positions[:, None]
    expected = T5Attention._relative_position_bucket(offsets, bidirectional, buckets, distance)
    found = t2a.relative_buckets(
        positions.numpy(), bidirectional=bidirectional, num_buckets=buckets, max_distance=distance
    )
    assert_array_equal(found, expected)
