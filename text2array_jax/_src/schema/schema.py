"""Fields declared once, for the same preprocessing at training, test and serving time."""

import copy
import functools
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, final

import attrs

from text2array_jax._src.batching.arrays import Arrays
from text2array_jax._src.batching.batch import pad_columns
from text2array_jax._src.core.chunks import Chunk, check_source, chunks
from text2array_jax._src.core.files import PathLike, load_document, save_document
from text2array_jax._src.core.progress import progress
from text2array_jax._src.core.samples import is_indexable, iterate
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.shards import write_shard
from text2array_jax._src.data.storage import Target
from text2array_jax._src.schema import saving, work
from text2array_jax._src.schema.decoding import decode
from text2array_jax._src.schema.encoding import Encoded, Notes, encode_chunk, with_tokens
from text2array_jax._src.schema.fields import Field
from text2array_jax._src.schema.fitting import Tally, count, fitted
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.writing import schema_key, write_part
from text2array_jax._src.tokens.vocab import Vocab

Tick = Callable[[int], object]


@final
class Schema:
    """Named fields, and the vocabularies that :meth:`fit` finds for them.

    Fields are :class:`Text`, :class:`Label`, :class:`Number` or :class:`AnswerMask`, given as
    keywords or in a dict. Samples are mappings, files from :func:`read`, a pandas DataFrame, a
    Hugging Face dataset, or tuples with ``names=``.

    Example:
        >>> train = [{"text": "A fine film.", "label": "pos"}, {"text": "Dull.", "label": "neg"}]
        >>> schema = t2a.Schema(text=t2a.Text(lower=True), label=t2a.Label()).fit(train)
        >>> schema.encode(train)[1]
        {'text': [6, 2], 'label': 0}
        >>> schema([{"text": "A dull play."}])
        {'text': array([[3, 6, 1, 2]], dtype=int32)}
    """

    def __init__(self, fields: Mapping[str, Field] | None = None, /, **named: Field) -> None:
        self._spec = Spec.declare({**(fields or {}), **named})

    @classmethod
    def _of(cls, spec: Spec) -> "Schema":
        schema = cls.__new__(cls)
        schema._spec = spec
        return schema

    def __repr__(self) -> str:
        return f"Schema({', '.join(f'{n}={_brief(field)}' for n, field in self.fields.items())})"

    @property
    def fields(self) -> Mapping[str, Field]:
        """The fields by name."""
        return types.MappingProxyType(self._spec.fields)

    @property
    def vocab(self) -> Vocab:
        """The tokens and classes of each field, except those that bring their own ids."""
        self._spec.require_fit()
        return self._spec.vocab

    def fit(
        self,
        samples: Iterable[Any],
        *,
        executor: Executor | None = None,
        names: Sequence[str] | None = None,
    ) -> "Schema":
        """A new Schema with the vocabularies and classes of ``samples``, read in one pass.

        With an ``executor``, its workers count parts of the samples; the result is the same.
        """
        spec, tally = Spec.declare(self._spec.fields), Tally()
        if spec.unfitted():
            with progress("Fitting", samples) as bar:
                if executor is None:
                    tally = count(spec, chunks(samples, names), bar.update)
                else:
                    job = functools.partial(_count_part, spec)
                    for part in work.run(
                        job, work.parts(samples, names), executor, bar, lambda t: t.samples
                    ):
                        tally.add(part)
            if not tally.samples:
                _refuse_used_up(samples)
                raise ValueError("there are no samples to fit on: check the file or the list")
        return self._of(fitted(spec, tally))

    def encode(
        self,
        samples: Iterable[Any],
        path: PathLike | None = None,
        *,
        executor: Executor | None = None,
        names: Sequence[str] | None = None,
    ) -> Dataset:
        """Turn ``samples`` into a :class:`Dataset` of ids.

        Args:
            samples: The samples, read in one pass.
            path: A folder to stream the result into, in bounded memory; it comes back
                memory-mapped. A Dataset already there stays whole until the new one is, and a
                rerun keeps the shards that an interrupted run finished.
            executor: Its workers encode parts of the samples, reading their own files and
                writing their own shards; the result is the same.
            names: The field names of tuple samples.
        """
        self._spec.require_fit()
        spec = self._spec if executor is None else _without_counts(self._spec)
        with progress("Encoding", samples) as bar:
            if path is not None:
                return self._write(spec, samples, work.parts(samples, names), path, executor, bar)
            if executor is None:
                pieces = _encode_chunks(spec, chunks(samples, names), bar.update)
            else:
                job = functools.partial(_encode_part, spec)
                results = work.run(
                    job,
                    work.parts(samples, names),
                    executor,
                    bar,
                    lambda r: sum(e.notes.read for e in r),
                )
                pieces = [piece for result in results for piece in result]
        whole = Encoded.concat(pieces or [_nothing(spec, samples)])
        _warn(whole.notes)
        return Dataset(whole.columns, with_tokens(spec, whole.notes.traits), whole.notes.skipped)

    def _write(
        self,
        spec: Spec,
        samples: Any,
        parts: Iterable[work.Part],
        path: PathLike,
        executor: Executor | None,
        bar: Any,
    ) -> Dataset:
        target = Target.at(path)
        job = functools.partial(write_part, spec, schema_key(_without_counts(spec)), target)
        results = work.run(job, parts, executor, bar, lambda shards: sum(n.read for _, n in shards))
        shards = [shard for result in results for shard in result]
        if not shards:
            nothing = _nothing(spec, samples)
            shards = [(write_shard(target.shard(), nothing.columns), nothing.notes)]
        notes = shards[0][1]
        for _, more in shards[1:]:
            notes.add(more)
        target.finish(
            [entry for entry, _ in shards], with_tokens(spec, notes.traits), notes.skipped
        )
        _warn(notes)
        return Dataset.load(path)

    def __call__(
        self, samples: Iterable[Any], *, names: Sequence[str] | None = None, **options: Any
    ) -> Arrays:
        """Encode and pad ``samples`` as one batch, with the options of :meth:`Batch.to_array`.

        A Label that the samples lack is left out, and a prompt may come without its answer.
        """
        self._spec.require_fit()
        check_source(samples)
        encoded, kept = encode_chunk(
            self._spec, Chunk(list(iterate(samples)), names=names), serving=True
        )
        _warn(encoded.notes)
        if encoded.notes.skipped:
            warnings.warn(
                f"{encoded.notes.skipped} samples are over max_len and were skipped: the batch's "
                "index says which are left",
                stacklevel=2,
            )
        return pad_columns(encoded.columns, encoded.notes.traits, kept, **options)

    def decode(self, name: str, ids: Any, *, skip_specials: bool = True, join: bool = False) -> Any:
        """The tokens or classes of ``ids``, which may be nested in any way.

        ``skip_specials`` stops each sequence at ``eos`` and drops special tokens, but not the
        unknown token. ``join`` undoes the tokenizers, to give strings.
        """
        self._spec.require_fit(name)
        return decode(self._spec, name, ids, skip_specials, join)

    def size(self, name: str) -> int:
        """How many ids a field has: the rows of its embedding table, or its classes."""
        spec = self._spec
        spec.require_fit(name)
        if name not in spec.codecs and name not in spec.vocab:
            raise ValueError(
                f"field '{name}' holds no ids, so it has no size: name a Text or Label"
            )
        return spec.codecs[name].size if name in spec.codecs else len(spec.vocab[name])

    def special_ids(self, name: str) -> dict[str, int]:
        """A field's special ids by role (``"pad"``, ``"unk"``, ``"bos"``, ``"eos"``) or token."""
        self._spec.require_fit(name)
        return dict(self._spec.codecs[name].special_ids) if name in self._spec.codecs else {}

    def save(self, path: PathLike) -> None:
        """Write the Schema, with its vocabularies and subword models, to one JSON file."""
        save_document(path, "schema", saving.FORMAT, saving.to_content(self._spec))

    @classmethod
    def load(cls, path: PathLike, *, tokenizers: saving.Tokenizers | None = None) -> "Schema":
        """Read what :meth:`save` wrote.

        ``tokenizers`` passes your own callables back, each under its name or its field's.
        """
        content = load_document(path, "schema", saving.FORMAT)
        return cls._of(saving.from_content(content, tokenizers or {}))


def _brief(field: Field) -> str:
    """A field as it would be declared."""
    shown = [
        f"{own.name}={own.repr(value) if callable(own.repr) else repr(value)}"
        for own in attrs.fields(type(field))
        if (value := getattr(field, own.name)) != own.default
    ]
    return f"{type(field).__name__}({', '.join(shown)})"


def _without_counts(spec: Spec) -> Spec:
    """``spec`` without the counts, which encoding does not need and which can be large."""
    vocab = Vocab({name: copy.copy(store) for name, store in spec.vocab.items()})
    for store in vocab.values():
        store.counts.clear()
    return attrs.evolve(spec, vocab=vocab)


def _count_part(spec: Spec, part: work.Part, tick: Tick) -> Tally:
    return count(spec, work.chunks_of(part), tick)


def _encode_chunks(spec: Spec, stream: Iterable[Chunk], tick: Tick) -> list[Encoded]:
    pieces = []
    for chunk in stream:
        pieces.append(encode_chunk(spec, chunk)[0])
        tick(len(chunk))
    return pieces


def _encode_part(spec: Spec, part: work.Part, tick: Tick) -> list[Encoded]:
    pieces = _encode_chunks(spec, work.chunks_of(part), tick)
    return pieces and [Encoded.concat(pieces)]


def _refuse_used_up(samples: Any) -> None:
    if isinstance(samples, Iterator) and not is_indexable(samples):
        raise ValueError(
            "the samples come from a generator that is used up, as after fit: pass a list or "
            "read(), or make the generator anew"
        )


def _nothing(spec: Spec, samples: Any) -> Encoded:
    """The columns of no samples."""
    _refuse_used_up(samples)
    return encode_chunk(spec, Chunk([]))[0]


def _warn(notes: Notes) -> None:
    for name, (number, places) in notes.unanswered.items():
        warnings.warn(
            f"field '{name}': truncation cut the whole answer from {number:,} samples, first "
            f'{"; ".join(places)}: raise max_len, or set overflow="truncate_left" or "skip"',
            stacklevel=3,
        )
