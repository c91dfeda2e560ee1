"""``text2array-jax prepare``."""

import contextlib
import multiprocessing
import signal
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor
from pathlib import Path

from text2array_jax._src.cli.console import counted, warning_printer
from text2array_jax._src.cli.corpus import Corpus
from text2array_jax._src.cli.flags import FieldOptions, PrepareOptions
from text2array_jax._src.cli.guessing import SourceValues
from text2array_jax._src.core.checks import require
from text2array_jax._src.core.display import printable
from text2array_jax._src.core.urls import Url
from text2array_jax._src.fields.base import Field
from text2array_jax._src.fields.label import Label
from text2array_jax._src.fields.multi_label import MultiLabel
from text2array_jax._src.fields.text import Text
from text2array_jax._src.schema.schema import Schema
from text2array_jax._src.schema.writing import write
from text2array_jax._src.storage.folders import SCHEMA_FILE, check_folder, current_schema
from text2array_jax._src.tokens.subwords import Subwords

_FIRST_SAMPLES = 100


def prepare(options: PrepareOptions) -> str:
    """Store the Dataset and its Schema, and give what to print."""
    records, folder = options.input.read(), _folder(options.out)
    first = Corpus(records, _FIRST_SAMPLES)
    if options.schema is None:
        schema = _declared(options.fields, first)
    else:
        schema = Schema.load(options.schema)
    with _executor(options) as executor:
        if schema._state.unfitted():
            schema = schema.fit(records, executor=executor)
        data = write(schema._state, records, None, executor, folder, with_schema=True)
    shown = printable(folder if isinstance(folder, Url) else options.out)
    stored = f"Stored {counted(len(data), 'sample')} and {SCHEMA_FILE} in {shown}"
    return f"{stored}\n\n{data.stats()!r}"


def _folder(out: str) -> Path | Url:
    """Refuses a folder in which something other than an earlier result would be replaced."""
    if not out:
        raise ValueError("--out must name a folder (got '')")
    path = current_schema(check_folder(out) / SCHEMA_FILE)
    exists = path.is_file() or path.is_dir()
    if exists and b"text2array_jax.schema" not in path.read_bytes():
        raise FileExistsError(f"{path} is not a saved Schema: choose another folder for --out")
    return path.parent


def _declared(options: FieldOptions, first: Corpus) -> Schema:
    """The Schema of the flags. Labels that run beside a list of words are aligned with it."""
    columns = {name: SourceValues(first.chunk, name) for name in options.text + options.label}
    tokenizer: object = options.tokenizer
    if options.subwords is not None:
        subwords = Subwords(options.subwords)
        tokenizer = subwords if tokenizer is None else (tokenizer, subwords)
    least = options.min_count or 1
    text = Text(tokenizer=tokenizer, lower=options.lower, min_count=least, max_len=options.max_len)
    fields: dict[str, Field] = dict.fromkeys(options.text, text)
    for name in options.label:
        leaders = (words for words in options.text if columns[name].follows(columns[words]))
        fields[name] = Label(aligned_with=next(leaders, None))
    return Schema(fields | dict.fromkeys(options.multi_label, MultiLabel(sep=options.sep)))


def _executor(options: PrepareOptions) -> contextlib.AbstractContextManager[Executor | None]:
    """A Dask cluster's executor, a process pool, or None to work in this process."""
    if options.scheduler is not None:
        return _cluster(options.scheduler)
    if options.workers in (None, 1):
        return contextlib.nullcontext()
    # A fork would copy JAX's threads in whatever state they are in.
    return ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    warnings.showwarning = warning_printer()


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address!r} ({error})") from None
    with client:
        if not client.nthreads():
            warnings.warn(f"the cluster at {address} has no workers yet: waiting", stacklevel=1)
        try:
            yield client.get_executor()
        except (distributed.KilledWorker, CancelledError) as error:
            raise OSError(f"the cluster at {address} lost its work ({error}): run again") from None
