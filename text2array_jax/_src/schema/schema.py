"""Fields declared once, for the same preprocessing at training, test and serving time."""

import types
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, final

import attrs

from text2array_jax._src.batching.arrays import Arrays
from text2array_jax._src.batching.batch import pad_columns
from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk, check_source
from text2array_jax._src.core.files import PathLike, load_document, save_document
from text2array_jax._src.core.samples import iterate
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.storage import current_schema
from text2array_jax._src.schema import jobs, saving
from text2array_jax._src.schema.decoding import decode
from text2array_jax._src.schema.encoding import encode_chunk
from text2array_jax._src.schema.fields import Field
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.tokens.vocab import Vocab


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
        return self._of(jobs.fit(Spec.declare(self._spec.fields), samples, names, executor))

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
        if path is None:
            return jobs.encode(self._spec, samples, names, executor)
        return jobs.write(self._spec, samples, names, executor, path)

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
        encoded.notes.warn()
        if encoded.notes.skipped:
            warn(
                f"{encoded.notes.skipped} samples are over max_len and were skipped: the batch's "
                "index says which are left"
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

        ``tokenizers`` passes your own callables back, each under its name or its field's. If
        that would not tell them apart, the error names the key to use.
        """
        content = load_document(current_schema(Path(path).expanduser()), "schema", saving.FORMAT)
        return cls._of(saving.from_content(content, tokenizers or {}))


def _brief(field: Field) -> str:
    """A field as it would be declared."""
    shown = [
        f"{own.name}={own.repr(value) if callable(own.repr) else repr(value)}"
        for own in attrs.fields(type(field))
        if (value := getattr(field, own.name)) != own.default
    ]
    return f"{type(field).__name__}({', '.join(shown)})"
