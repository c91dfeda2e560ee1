"""A likely field for each column of some files, from its name and its values."""

import contextlib
import itertools
import keyword
import re
from collections.abc import Container, Iterator
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.cli.console import REFUSALS, explain
from text2array_jax._src.cli.corpus import Corpus
from text2array_jax._src.cli.spans import SpanProposal, propose_spans, span_columns
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import flatten, joined
from text2array_jax._src.core.ragged import row_of
from text2array_jax._src.fields.classes import class_name
from text2array_jax._src.fields.head import Head
from text2array_jax._src.fields.label import Label
from text2array_jax._src.fields.multi_label import MultiLabel
from text2array_jax._src.fields.number import Number
from text2array_jax._src.fields.offsets import Offsets
from text2array_jax._src.fields.sources import fetch
from text2array_jax._src.fields.text import Text
from text2array_jax._src.readers.read import FORMATS
from text2array_jax._src.schema.encoding import encode_chunk
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.tokens.hashed import Hashed

Guessed: TypeAlias = Text | Label | MultiLabel | Number | Head

_DEEPEST, _MOST_COLUMNS, _MOST_CLASSES, _MOST_NUMBERED_CLASSES = 8, 64, 200, 20
_LABEL_WORDS, _WORD_CHARS = 3, 20
_IDENTIFIER = re.compile(r"|id|idx|index|uu?id|guid|unnamed: 0|.*[_ ](id|hash)")
_LABEL = re.compile(
    r"(.*[_ ])?(labels?|class|category|sentiment|tags?|[ux]?pos|deprel|feats)(_id)?"
)
_TEXT = re.compile(r"text|sentence|form|lemma|tokens|words")
_SEVERAL = re.compile(r"(.*[_ ])?(labels?|class(es)?|category|categories|tags?|topics?|genres?)")
#: Thai, Lao, Khmer, kana and Chinese characters: scripts that put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_NUMERAL = re.compile(r"[+-]?[\d.,]+")


def sources(records: list[Any], prefix: str = "", depth: int = 0) -> Iterator[str]:
    """The dotted path of each column. A list that always holds one record is entered by index."""
    columns: dict[str, list[Any]] = {}
    for record in records:
        for key, value in record.items():
            columns.setdefault(key, []).append(value)
    for key, values in columns.items():
        path = f"{prefix}{key}"
        lists = [value for value in values if isinstance(value, list)]
        inner = [value for value in joined([values, *lists]) if isinstance(value, dict) and value]
        if inner and depth < _DEEPEST:
            single = set(map(len, lists)) == {1}
            yield from sources(inner, f"{path}.0." if single else f"{path}.", depth + 1)
        else:
            yield path


@final
class SourceValues:
    """The values of one source, flat, and the offsets of each level of lists."""

    def __init__(self, chunk: Chunk, source: str) -> None:
        """Raises as a Schema would if a sample lacks ``source`` or nests it another way."""
        leaves, self.offsets = flatten(fetch(chunk, source, source), source, chunk.where)
        self.chunk, self.source, self.leaves = chunk, source, list(leaves)
        #: The last key of the source, which may say what the values are.
        self.key = source.rpartition(".")[2].strip().lower()

    def where(self, leaf: int) -> str:
        """The place of the sample that holds a leaf."""
        return self.chunk.where(row_of(self.offsets, leaf))

    def follows(self, other: "SourceValues") -> bool:
        """Whether both are flat lists, equally long in every sample."""
        flat = len(self.offsets) == len(other.offsets) == 1
        return flat and np.array_equal(self.offsets[0], other.offsets[0])


@final
@attrs.frozen
class Guess:
    """The fields by name, and why each other column has none."""

    fields: dict[str, Any]
    left_out: dict[str, str]
    #: The field that spells the words of another, if there is one.
    spelling: str | None
    #: For each field with one entry per word, the field of those words.
    aligned_with: dict[str, str]
    #: The fields that hold lists which are no sequences: flags for classes, or spans.
    listings: list[str]


def guess(corpus: Corpus) -> Guess:
    """Fields that encode all of ``corpus``."""
    spans = dict(span_columns(corpus.samples))
    # Prodigy's records of tokens only repeat the text that its spans count in.
    skipped = (*(f"{key}." for key in spans), *(["tokens."] if spans else []))
    found = [
        source
        for source in dict.fromkeys(sources(corpus.samples))
        if source not in spans and not source.startswith(skipped)
    ]
    fields: dict[str, Guessed] = {}
    columns: dict[str, SourceValues] = {}
    left_out: dict[str, str] = {}
    for source in found[:_MOST_COLUMNS]:
        try:
            column = SourceValues(corpus.chunk, source)
            field = _field(column, corpus.formats)
        except REFUSALS as error:
            left_out[source] = explain(error)
            continue
        name = free_name(source, fields)
        fields[name] = attrs.evolve(field, source=None if name == source else source)
        columns[name] = column
    left_out |= dict.fromkeys(found[_MOST_COLUMNS:], "too many columns: choose with --columns")
    if not fields:
        why = [f"{source!r}: {reason}" for source, reason in left_out.items()] or ["there is none"]
        raise ValueError(f"no column of {corpus.paths[0]} can be a field ({why[0]})")
    spelling, multi_labels = None, []
    aligned_with = _alignments(fields, columns)
    for name, column in columns.items():
        if name in aligned_with and _are_heads(column, columns[aligned_with[name]]):
            fields[name] = Head(source=fields[name].source, aligned_with=aligned_with[name])
        elif name in aligned_with:
            fields[name] = attrs.evolve(fields[name], aligned_with=aligned_with[name])
        elif several := _multi_label(column):
            fields[name] = attrs.evolve(several, source=fields[name].source)
            multi_labels.append(name)
    if aligned_with:
        spelling = free_name("chars", fields)
        source = columns[next(iter(aligned_with.values()))].source
        fields[spelling] = Text(source=source, tokenizer="chars", max_len=(None, _WORD_CHARS))
    guessed = Guess(fields, left_out, spelling, aligned_with, multi_labels)
    texts = {
        name: field
        for name, field in guessed.fields.items()
        if field in (Text(source=field.source), Text(source=field.source, tokenizer="chars"))
    }
    for key, labelled in spans.items():
        try:
            _add_spans(guessed, key, propose_spans(corpus.chunk, key, labelled, texts))
        except REFUSALS as error:
            left_out[key] = explain(error)
    return guessed


def _add_spans(guessed: Guess, key: str, proposal: SpanProposal) -> None:
    """Add a field of spans, and for those of a raw text the offsets that lead back to it."""
    name, field = free_name(key, guessed.fields), proposal.field
    guessed.fields[name] = attrs.evolve(field, source=None) if field.source == name else field
    if proposal.is_per_token:
        guessed.aligned_with[name] = field.of
    else:
        guessed.listings.append(name)
    if field.unit == "chars" and Offsets(field.of) not in guessed.fields.values():
        name = free_name("offsets", guessed.fields)
        guessed.fields[name], guessed.aligned_with[name] = Offsets(field.of), field.of


def _alignments(fields: dict[str, Guessed], columns: dict[str, SourceValues]) -> dict[str, str]:
    """Each per-word field, with the first list of words that any field follows."""
    for words, field in fields.items():
        if field in (Text(), Text(source=columns[words].source)):
            others = [n for n in fields if n != words and columns[n].follows(columns[words])]
            if others:
                return dict.fromkeys(others, words)
    return {}


def _are_heads(column: SourceValues, words: SourceValues) -> bool:
    """Whether the column is named for dependency heads, and each points at one of the ``words``."""
    if column.key not in ("head", "heads"):
        return False
    fields = {
        "words": Text(source=words.source, tokenizer=Hashed(2)),
        "heads": Head(source=column.source, aligned_with="words"),
    }
    try:
        encode_chunk(SchemaState(fields), column.chunk)
    except ValueError:
        return False
    return True


def free_name(source: str, taken: Container[str]) -> str:
    """A free name that can be typed as a keyword argument on any terminal."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", source.replace(".0.", ".")))[:32] or "field"
    name = f"field_{name}" if name[0].isdigit() else name
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _field(column: SourceValues, formats: tuple[str, ...]) -> Guessed:
    """Raises an error that says why, if ``column`` should have no field."""
    if len(formats) == 1 and (vocab := FORMATS[formats[0]].vocab):
        return Text(vocab=vocab)
    if all(column.source in FORMATS[name].free_form for name in formats):
        raise ValueError("free-form annotations")
    leaves, key = column.leaves, column.key
    for at, leaf in enumerate(leaves):
        if not isinstance(leaf, str | int | float):
            raise ValueError(f"{column.where(at)} holds {leaf!r:.40}, not text or a number")
    classes, strings = set(map(class_name, leaves)), set(map(type, leaves)) == {str}
    if all(str(leaf).strip() in ("", "_") for leaf in set(leaves)):
        raise ValueError("no values")
    spaced = strings and sum(" " in leaf.strip() for leaf in leaves) * 2 > len(leaves)
    text = Text(tokenizer="words" if spaced and column.offsets else None)
    if strings and not column.offsets and _is_unspaced(leaves):
        text = Text(tokenizer="chars")
    if strings and _TEXT.fullmatch(key):
        return text
    if several := not column.offsets and _multi_label(column):
        return several
    named, repeats = bool(_LABEL.fullmatch(key)), len(classes) * 2 <= len(leaves)
    if _IDENTIFIER.fullmatch(key) and not named and not spaced:
        raise ValueError("identifiers")
    if number := _number(column, lenient=named):
        few = repeats and len(classes) <= _MOST_NUMBERED_CLASSES and not column.offsets
        truth = all(str(name).lower() in ("true", "false") for name in classes)
        return _label(column) if number.dtype == "int32" and (named or few or truth) else number
    few = repeats and len(classes) <= _MOST_CLASSES and not column.offsets
    short = all(len(str(name).split()) <= _LABEL_WORDS for name in classes)
    if (named and (repeats or short)) or (few and short):
        return _label(column)
    if not strings:
        raise ValueError("a mix of text and numbers")
    return text


def _is_unspaced(texts: list[str]) -> bool:
    """Whether the texts are in a script without spaces, and nobody has added them."""
    some = "".join(texts[:: max(1, len(texts) // 1000)])
    return len(_UNSPACED.findall(some)) > max(len(some) / 3, 5 * some.count(" "))


def _multi_label(column: SourceValues) -> MultiLabel | None:
    """The field for a column that is named for classes, if each sample has a set of them."""
    leaves = column.leaves
    if not _SEVERAL.fullmatch(column.key) or len(column.offsets) > 1 or float in map(type, leaves):
        return None
    if column.offsets:
        sets = [leaves[start:stop] for start, stop in itertools.pairwise(column.offsets[0])]
        return MultiLabel() if _are_sets_of_classes(sets) else None
    for sep in ",;|" if set(map(type, leaves)) == {str} else "":
        sets = [[part.strip() for part in leaf.split(sep) if part.strip()] for leaf in set(leaves)]
        # In "0,5" or "Paris, France" each part keeps to its side; a class of a set does not.
        firsts, others = set(joined([s[:1] for s in sets])), set(joined([s[1:] for s in sets]))
        if firsts & others and _are_sets_of_classes(sets):
            return MultiLabel(sep=sep)
    return None


def _are_sets_of_classes(sets: list[list[Any]]) -> bool:
    names = [[class_name(label) or "" for label in labels] for labels in sets]
    short = all(0 < len(name.split()) <= _LABEL_WORDS for name in joined(names))
    return short and all(len(set(each)) == len(each) for each in names)


def _label(column: SourceValues) -> Label:
    for at, leaf in enumerate(column.leaves):
        if not (class_name(leaf) or "").strip():
            raise ValueError(f"{column.where(at)} has no label")
    return Label()


def _number(column: SourceValues, lenient: bool) -> Number | None:
    """Unless ``lenient``, raises if most values are numbers: the others are likely faults."""

    def parsed(dtype: str) -> Number:
        field = Number(dtype=dtype)
        encode_chunk(SchemaState({column.source: field}), column.chunk)
        return field

    with contextlib.suppress(ValueError):
        return parsed("int32")
    try:
        return parsed("float32")
    except ValueError:
        filled = [leaf for leaf in column.leaves if leaf != ""]
        if not lenient and sum(map(_is_numeral, filled)) * 2 > len(filled):
            raise
    return None


def _is_numeral(leaf: Any) -> bool:
    return not isinstance(leaf, str) or bool(_NUMERAL.fullmatch(leaf.strip()))
