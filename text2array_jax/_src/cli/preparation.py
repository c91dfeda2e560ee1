"""``text2array-jax prepare``."""

from pathlib import Path

from text2array_jax._src.cli.columns import Column
from text2array_jax._src.cli.corpus import Corpus
from text2array_jax._src.cli.executors import executor_for
from text2array_jax._src.cli.options import FieldOptions, PrepareOptions
from text2array_jax._src.cli.wording import counted
from text2array_jax._src.core.display import printable
from text2array_jax._src.data.storage import SCHEMA_FILE, check_folder
from text2array_jax._src.schema import jobs
from text2array_jax._src.schema.fields import Field, Label, Text
from text2array_jax._src.schema.schema import Schema
from text2array_jax._src.tokens.subwords import Subwords

_FIRST_SAMPLES = 100


def prepare(options: PrepareOptions) -> str:
    """Store the Dataset and its Schema, and give what to print."""
    records, folder = options.source.read(), _folder(options.out)
    first = Corpus.of(records, _FIRST_SAMPLES)
    if options.schema is None:
        schema = _declared(options.fields, first)
    else:
        schema = Schema.load(options.schema)
    with executor_for(options.workers, options.scheduler) as executor:
        if schema._spec.unfitted():
            schema = schema.fit(records, executor=executor)
        data = jobs.write(schema._spec, records, None, executor, folder, with_schema=True)
    stored = f"Stored {counted(len(data), 'sample')} and {SCHEMA_FILE} in {printable(options.out)}"
    return f"{stored}\n\n{data.stats()!r}"


def _folder(out: str) -> Path:
    """Refuses a folder in which something other than an earlier result would be replaced."""
    if not out:
        raise ValueError("--out must name a folder (got '')")
    path = check_folder(out) / SCHEMA_FILE
    if path.exists() and b"text2array_jax.schema" not in path.read_bytes():
        raise FileExistsError(f"{path} is not a saved Schema: choose another folder for --out")
    return path.parent


def _declared(options: FieldOptions, first: Corpus) -> Schema:
    """The Schema of the flags. Labels that run beside a list of words are aligned with it."""
    chunk = first.chunk()
    columns = {name: Column.of(chunk, name) for name in (*options.text, *options.label)}
    steps: list[object] = [] if options.tokenizer is None else [options.tokenizer]
    if options.subwords is not None:
        steps.append(Subwords(options.subwords))
    text = Text(
        tokenizer=tuple(steps) if len(steps) > 1 else next(iter(steps), None),
        lower=options.lower,
        min_count=options.min_count or 1,
        max_len=options.max_len,
    )
    fields: dict[str, Field] = dict.fromkeys(options.text, text)
    for name in options.label:
        leaders = (words for words in options.text if columns[name].follows(columns[words]))
        fields[name] = Label(aligned_with=next(leaders, None))
    return Schema(fields)
