"""A likely field for each column, from its name and its values."""

import contextlib
import keyword
import re
from collections.abc import Container
from typing import Any, TypeAlias, final

import attrs

from text2array_jax._src.cli.columns import Column, sources
from text2array_jax._src.cli.console import REFUSALS, explain
from text2array_jax._src.cli.corpus import Corpus
from text2array_jax._src.core.midi_events import MIDI_EVENTS
from text2array_jax._src.schema.fields import Label, Number, Text
from text2array_jax._src.schema.labels import class_name
from text2array_jax._src.schema.numbers import parse_numbers

Guessed: TypeAlias = Text | Label | Number

_MOST_COLUMNS, _MOST_CLASSES, _MOST_NUMBERED_CLASSES = 64, 200, 20
_LABEL_WORDS, _WORD_CHARS = 3, 20
_IDENTIFIER = re.compile(r"|id|idx|index|uu?id|guid|unnamed: 0|.*[_ ]id")
_LABEL = re.compile(
    r"(.*[_ ])?(labels?|class|category|sentiment|tags?|[ux]?pos|deprel|feats)(_id)?"
)
_TEXT = re.compile(r"text|sentence|form|lemma|tokens|words")
_NUMERAL = re.compile(r"[+-]?[\d.,]+")


@final
@attrs.frozen
class Guess:
    """The fields by name, and why each other column has none."""

    fields: dict[str, Guessed]
    left_out: dict[str, str]
    #: The field that spells the words of another, if there is one.
    spelling: str | None


def guess(corpus: Corpus) -> Guess:
    """Fields that encode all of ``corpus``."""
    chunk, found = corpus.chunk(), list(dict.fromkeys(sources(corpus.samples)))
    fields: dict[str, Guessed] = {}
    columns: dict[str, Column] = {}
    left_out: dict[str, str] = {}
    for source in found[:_MOST_COLUMNS]:
        try:
            column = Column.of(chunk, source)
            field = _field(column, corpus.formats)
        except REFUSALS as error:
            left_out[source] = explain(error)
            continue
        name = _name(source, fields)
        fields[name] = attrs.evolve(field, source=None if name == source else source)
        columns[name] = column
    left_out |= dict.fromkeys(found[_MOST_COLUMNS:], "too many columns: choose with --columns")
    if not fields:
        why = [f"{source!r}: {reason}" for source, reason in left_out.items()] or ["there is none"]
        raise ValueError(f"no column of {corpus.paths[0]} can be a field ({why[0]})")
    spelling = None
    if words := _align(fields, columns):
        spelling = _name("chars", fields)
        source = columns[words].source
        fields[spelling] = Text(source=source, tokenizer="chars", max_len=(None, _WORD_CHARS))
    return Guess(fields, left_out, spelling)


def _align(fields: dict[str, Guessed], columns: dict[str, Column]) -> str | None:
    """Tie per-word fields to the first list of words. Returns its name if any follow it."""
    for words, field in fields.items():
        if isinstance(field, Text) and field.tokenizer is None:
            others = [n for n in fields if n != words and columns[n].follows(columns[words])]
            for name in others:
                fields[name] = attrs.evolve(fields[name], aligned_with=words)
            if others:
                return words
    return None


def _name(source: str, taken: Container[str]) -> str:
    """A free name that can be typed as a keyword argument on any terminal."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", source.replace(".0.", ".")))[:32] or "field"
    name = f"field_{name}" if name[0].isdigit() else name
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _field(column: Column, formats: tuple[str, ...]) -> Guessed:
    """Raises an error that says why, if ``column`` should have no field."""
    if formats == ("midi",):
        return Text(vocab=MIDI_EVENTS)
    if formats == ("conllu",) and column.source in ("deps", "misc"):
        raise ValueError("free-form annotations")
    leaves, key = column.leaves, column.source.rpartition(".")[2].strip().lower()
    for at, leaf in enumerate(leaves):
        if not isinstance(leaf, str | int | float):
            raise ValueError(f"{column.where(at)} holds {leaf!r:.40}, not text or a number")
    classes, strings = set(map(class_name, leaves)), set(map(type, leaves)) == {str}
    if all(str(leaf).strip() in ("", "_") for leaf in set(leaves)):
        raise ValueError("no values")
    spaced = strings and sum(" " in leaf.strip() for leaf in leaves) * 2 > len(leaves)
    text = Text(tokenizer="words" if spaced and column.offsets else None)
    if strings and _TEXT.fullmatch(key):
        return text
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


def _label(column: Column) -> Label:
    for at, leaf in enumerate(column.leaves):
        if not (class_name(leaf) or "").strip():
            raise ValueError(f"{column.where(at)} has no label")
    return Label()


def _number(column: Column, lenient: bool) -> Number | None:
    """Unless ``lenient``, raises if most values are numbers: the others are likely faults."""

    def parsed(dtype: str) -> Number:
        field = Number(dtype=dtype)
        parse_numbers(column.leaves, column.offsets, field, "", column.source, column.chunk.where)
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
