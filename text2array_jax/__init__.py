"""Turn mapping samples into padded arrays on a JAX device."""

from text2array_jax._src import legacy as _legacy  # noqa: F401  (lets old pickles load)
from text2array_jax._src.core.midi_events import MIDI_EVENTS
from text2array_jax._src.core.pad import Pad
from text2array_jax._src.core.pickling import _new, _publish, _restore
from text2array_jax._src.core.samples import FieldName, FieldValue, Sample
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.stats import FieldStats, Stats
from text2array_jax._src.fields.answer_mask import AnswerMask
from text2array_jax._src.fields.chat import Chat
from text2array_jax._src.fields.find_spans import find_spans
from text2array_jax._src.fields.head import Head
from text2array_jax._src.fields.index import Index
from text2array_jax._src.fields.label import Label
from text2array_jax._src.fields.multi_label import MultiLabel
from text2array_jax._src.fields.number import Number
from text2array_jax._src.fields.offsets import Offsets
from text2array_jax._src.fields.pair import Pair
from text2array_jax._src.fields.spans import Spans
from text2array_jax._src.fields.tags import Tags
from text2array_jax._src.fields.text import Text
from text2array_jax._src.fields.type_ids import TypeIds
from text2array_jax._src.iterators.iterators import BatchIterator, BucketIterator, ShuffleIterator
from text2array_jax._src.kernels.augment import mask_tokens, replace_tokens, shuffle_tokens
from text2array_jax._src.kernels.biases import alibi, relative_buckets
from text2array_jax._src.kernels.frequencies import (
    RopeFrequencies,
    linear_frequencies,
    llama3_frequencies,
    yarn_frequencies,
)
from text2array_jax._src.kernels.masks import (
    attention_mask,
    causal_mask,
    length_mask,
    segment_positions,
)
from text2array_jax._src.kernels.positions import learned_positions, rope, sinusoidal
from text2array_jax._src.kernels.segments import segment_pool, segment_scan, segment_windows
from text2array_jax._src.kernels.targets import masked_mean, next_token_targets, shift_right
from text2array_jax._src.loading.loader import DataLoader
from text2array_jax._src.loading.report import Report
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.batch import Batch, collate
from text2array_jax._src.readers.conll_writing import write_conll
from text2array_jax._src.readers.read import read, read_parallel
from text2array_jax._src.readers.synthetic import synthetic
from text2array_jax._src.readers.vectors import Vectors, read_vectors
from text2array_jax._src.schema.schema import Schema
from text2array_jax._src.streams.stream import Stream
from text2array_jax._src.tokens.hashed import Hashed
from text2array_jax._src.tokens.midi import write_midi
from text2array_jax._src.tokens.splitters import Words
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.subwords import Subwords
from text2array_jax._src.tokens.vocab import Vocab
from text2array_jax._src.transforms.concatenate import concatenate
from text2array_jax._src.transforms.mix import mix
from text2array_jax._src.transforms.pack import pack
from text2array_jax._src.transforms.windows import windows

__version__ = "0.3.0"
__all__ = [
    "MIDI_EVENTS",
    "AnswerMask",
    "Arrays",
    "Batch",
    "BatchIterator",
    "BucketIterator",
    "Chat",
    "DataLoader",
    "Dataset",
    "FieldName",
    "FieldStats",
    "FieldValue",
    "Hashed",
    "Head",
    "Index",
    "Label",
    "MultiLabel",
    "Number",
    "Offsets",
    "Pad",
    "Pair",
    "Report",
    "RopeFrequencies",
    "Sample",
    "Schema",
    "ShuffleIterator",
    "Spans",
    "Stats",
    "Stream",
    "StringStore",
    "Subwords",
    "Tags",
    "Text",
    "TypeIds",
    "Vectors",
    "Vocab",
    "Words",
    "alibi",
    "attention_mask",
    "causal_mask",
    "collate",
    "concatenate",
    "find_spans",
    "learned_positions",
    "length_mask",
    "linear_frequencies",
    "llama3_frequencies",
    "mask_tokens",
    "masked_mean",
    "mix",
    "next_token_targets",
    "pack",
    "read",
    "read_parallel",
    "read_vectors",
    "relative_buckets",
    "replace_tokens",
    "rope",
    "segment_pool",
    "segment_positions",
    "segment_scan",
    "segment_windows",
    "shift_right",
    "shuffle_tokens",
    "sinusoidal",
    "synthetic",
    "windows",
    "write_conll",
    "write_midi",
    "yarn_frequencies",
]

_publish(_new, _restore, *map(globals().get, __all__))
