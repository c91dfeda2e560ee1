"""The command line, parsed into options."""

import argparse
import csv
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar, final

import attrs

from text2array_jax._src.cli.console import PROGRAM, flag
from text2array_jax._src.core.urls import Url, is_url
from text2array_jax._src.readers.options import MAX_RECORD_BYTES, ReadOptions
from text2array_jax._src.readers.read import FORMATS, read
from text2array_jax._src.readers.records import Records

T = TypeVar("T")
SAMPLE = Path(__file__).with_name("sample.conllu")


def changed(options: attrs.AttrsInstance) -> dict[str, Any]:
    """The attributes of ``options`` that differ from their defaults."""
    return attrs.asdict(options, recurse=False, filter=lambda field, value: value != field.default)


@final
@attrs.frozen
class Files:
    """Paths or globs as they were typed, and how to read them."""

    files: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    options: ReadOptions
    file_field: str | None = None

    def keywords(self) -> dict[str, Any]:
        """The arguments of ``read``, after the paths."""
        named = {} if self.file_field is None else {"file_field": self.file_field}
        return changed(self.options) | named

    def read(self) -> Records:
        """The samples."""
        return read(self.files, **self.keywords())


@final
@attrs.frozen(kw_only=True)
class InspectOptions:
    """The flags of ``inspect``."""

    input: Files
    limit: int
    batch_size: int | None
    max_shapes: int
    json: bool
    plot: str | None
    subwords: str | None
    template: str | None


@final
@attrs.frozen(kw_only=True)
class FieldOptions:
    """The flags that stand for a Schema of texts and labels."""

    text: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    label: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    multi_label: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    sep: str | None = None
    tokenizer: str | None = None
    subwords: str | None = None
    lower: bool = False
    min_count: int | None = None
    max_len: int | None = None


@final
@attrs.frozen(kw_only=True)
class PrepareOptions:
    """The flags of ``prepare``."""

    input: Files
    out: str
    schema: str | None
    fields: FieldOptions
    workers: int | None
    scheduler: str | None


class UsageError(ValueError):
    """The command line itself is at fault."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str] | None) -> InspectOptions | PrepareOptions:
    """The options of the command that ``argv`` names."""
    parser = _Parser(prog=PROGRAM, description="Turn text files into padded JAX arrays.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{inspect,prepare}")
    for name, about, add_flags in (
        ("inspect", "describe files, batch them and suggest a Schema", _add_inspect_flags),
        ("prepare", "encode files into a stored Dataset", _add_prepare_flags),
    ):
        command = commands.add_parser(name, help=about, description=about)
        add_flags(command)
        _add_read_flags(command)
    found, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-")]:
        commands.choices[found.command].error(f"there is no flag {unknown[0]}")
    files = [Url(name) if is_url(name) else name for name in [*found.files, *rest] or [str(SAMPLE)]]
    source = Files(files, _filled(ReadOptions, found), found.file_field)
    if found.command == "inspect":
        return _filled(InspectOptions, found, input=source)
    options = _filled(PrepareOptions, found, input=source, fields=_filled(FieldOptions, found))
    _check_fields(options.fields, options.schema)
    return options


def _filled(kind: type[T], found: argparse.Namespace, /, **parts: object) -> T:
    values = vars(found) | parts
    return kind(**{name: values[name] for name in attrs.fields_dict(kind)})  # type: ignore[arg-type]


def _check_fields(fields: FieldOptions, schema: str | None) -> None:
    given, columns = list(changed(fields)), fields.text + fields.label + fields.multi_label
    if schema is not None and given:
        raise UsageError(f"--schema holds all fields: leave {flag(given[0])} out")
    if schema is None and not fields.text:
        raise UsageError("name a column with --text, or a saved Schema with --schema")
    if len(set(columns)) < len(columns):
        raise UsageError("--text and --label must each name another column")
    if fields.sep is not None and not fields.multi_label:
        raise UsageError("--sep parts the classes of a --multi-label: name one, or leave it out")
    if fields.min_count is not None and (fields.subwords or fields.tokenizer == "bytes"):
        raise UsageError("subwords and bytes bring their own ids: leave --min-count out")


def _add_number(
    add: Callable[..., object], name: str, about: str, *, least: int = 1, default: int | None = None
) -> None:
    """Add a flag that takes a whole number. Its help shows the default, if there is one."""

    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} (got {text!r})")
        return int(text)

    shown = "" if default is None else f" (default: {default})"
    add(name, type=number, default=default, metavar="N", help=about + shown)


def _names(text: str) -> list[str]:
    try:
        return next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error:
        raise argparse.ArgumentTypeError(f"must be one row of CSV (got {text!r})") from None


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _add_read_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading", "What is left out is detected.").add_argument
    add("--format", choices=list(FORMATS), metavar="NAME", help=", ".join(FORMATS))
    add("--columns", type=_names, metavar="A,B", help="the columns to keep")
    add("--names", type=_names, metavar="A,B", help="all column names, for a file with no header")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="what parts cells: one, or 'tab'")
    add("--quoting", action=argparse.BooleanOptionalAction, help="whether quotes are markup")
    _add_number(add, "--skip-rows", "lines to leave out at the top", least=0)
    add("--encoding", metavar="NAME", help="the text encoding")
    add("--records", metavar="A.B", help="the keys that lead to the samples in a JSON document")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--lists", type=_names, metavar="A,B", help="the columns whose cells look like ['a', 'b']")
    add("--comments", action="store_true", help="add the '# key = value' lines of a CoNLL file")
    add("--documents", action="store_true", help="one sample for each document of a CoNLL file")
    add("--file-field", metavar="NAME", help="a column to add, with the name of the file")
    add("--folder-field", metavar="NAME", help="a column to add, with the name of its folder")
    _add_number(add, "--max-record-bytes", "the largest record", default=MAX_RECORD_BYTES)


def _add_inspect_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="paths, URLs or globs (default: a small treebank)")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--plot", metavar="PNG", help="draw the lengths and a batch into this file")
    add("--subwords", metavar="MODEL", help="for chats: a Hugging Face model's name or folder")
    add("--template", metavar="JINJA", help="for chats: a file to use as the model's template")
    _add_number(add, "--batch-size", "default: 32, or less for few samples")
    _add_number(add, "--max-shapes", "the most shapes that batches take", default=8)
    _add_number(add, "--limit", "the most samples to read, or 0 for all", least=0, default=50_000)


def _add_prepare_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="paths, URLs or globs")
    add("--out", required=True, metavar="FOLDER", help="where the Dataset and schema.json go")
    add = parser.add_mutually_exclusive_group().add_argument
    _add_number(add, "--workers", "work in this many processes")
    add("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")

    add = parser.add_argument_group("fields", "Give --schema, or --text and the rest.").add_argument
    add("--schema", metavar="JSON", help="a saved Schema; it is fitted here unless it already is")
    add("--text", action="append", default=[], metavar="COLUMN", help="a text; may be repeated")
    add("--label", action="append", default=[], metavar="COLUMN", help="a class; may be repeated")
    add("--multi-label", action="append", default=[], metavar="COLUMN", help="several classes")
    add("--sep", metavar="TEXT", help="what parts the classes in a cell of a --multi-label")
    add(
        "--tokenizer",
        choices=["words", "whitespace", "chars", "bytes"],
        help="default: words, unless the text is already split or --subwords is given",
    )
    add("--subwords", metavar="MODEL", help="a tokenizer.json, or a Hugging Face model's name")
    add("--lower", action="store_true", help="lower-case the text")
    _add_number(add, "--min-count", "make rarer tokens unknown")
    _add_number(add, "--max-len", "cut each text to this many tokens")
