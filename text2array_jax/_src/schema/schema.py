"""Fields declared once, for the same preprocessing at training, test and serving time."""

import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import check_bools, suggest, warn
from text2array_jax._src.core.chunks import one_chunk
from text2array_jax._src.core.files import PathLike, save_bytes
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.fields.base import Field
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.batch import pad_table
from text2array_jax._src.padding.shapes import with_words_of
from text2array_jax._src.schema import editing, saving, work, writing
from text2array_jax._src.schema.decoding import decode_like
from text2array_jax._src.schema.encoding import encode_chunk
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.tokens.vocab import Vocab

_PAD_OPTIONS = ("pad_with", "pad", "rows", "device", "max_bytes", "shapes")


@final
class Schema:
    """Named fields, and the vocabularies that :meth:`fit` finds for them.

    Fields, such as :class:`Text`, :class:`Label` and :class:`Number`, are given as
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
        self._state = SchemaState({**(fields or {}), **named})

    @classmethod
    def _of(cls, state: SchemaState) -> "Schema":
        schema = cls.__new__(cls)
        schema._state = state
        return schema

    def __getstate__(self) -> dict[str, Any]:
        return {"_spec": self._state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state = state["_spec"]

    def __repr__(self) -> str:
        return f"Schema({', '.join(f'{n}={_brief(field)}' for n, field in self.fields.items())})"

    @property
    def fields(self) -> Mapping[str, Field]:
        """The fields by name."""
        return types.MappingProxyType(self._state.fields)

    @property
    def vocab(self) -> Vocab:
        """The tokens and classes of each field, except those that bring their own ids.

        A store that you put into it is used at once, and is saved.
        """
        self._state.require_fit()
        return self._state.vocab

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
        return self._of(work.fit(self._state, samples, names, executor))

    def encode(
        self,
        samples: Iterable[Any],
        path: PathLike | None = None,
        *,
        executor: Executor | None = None,
        names: Sequence[str] | None = None,
        serving: bool = False,
    ) -> Dataset:
        """Turn ``samples`` into a :class:`Dataset` of ids.

        Args:
            samples: The samples, read in one pass.
            path: A folder or URL to stream the result into, in bounded memory; it comes back
                memory-mapped. A Dataset already there stays whole until the new one is, and a
                rerun keeps the finished shards whose input and Schema are unchanged.
            executor: Its workers encode parts of the samples, reading their own files and
                writing their own shards; the result is the same.
            names: The field names of tuple samples.
            serving: Be as lenient as calling the Schema is, for samples that have no targets.

        Notes:
            - A rerun encodes only the files that were added or changed, and any small files that
              share a shard with them. It keeps no shard whose checksum fails. A Schema that was
              fitted to more data has another vocabulary, so it encodes everything again.
            - A file is unchanged if its path, size and modification time are, and other samples if
              their values are.
            - A tokenizer, filter or map of your own is unchanged if its code, its attributes and
              the variables that it uses are. If one of those cannot be pickled, no shard is kept.
              What it reads from outside, such as a word list or the inner modules of a package, is
              checked only by encoding a few samples again. After changing such a thing, delete the
              folder.
            - Workers read and write for themselves only with samples from :func:`read` and a
              ``path``; then only counts and shard descriptions reach your process. Other samples
              are sent to the workers, and without a path the ids come back.
            - Dask repeats the work of a worker that dies, though its executor may raise an error if
              that happens just as a result is fetched. Then run the call again.
        """
        check_bools(serving=serving)
        self._state.require_fit()
        if path is None:
            return work.encode(self._state, samples, names, executor, serving)
        return writing.write(self._state, samples, names, executor, path, serving=serving)

    def fit_encode(
        self, samples: Iterable[Any], *, names: Sequence[str] | None = None
    ) -> tuple["Schema", Dataset]:
        """What :meth:`fit` and then :meth:`encode` give, from one pass over ``samples``.

        So a generator works, and each text is read and tokenized once. The samples are held in
        memory until all are counted: for a corpus too large for that, use the two steps.

        It takes no path or executor.

        Example:
            >>> lines = ({"text": line} for line in ["to be", "or not to be"])
            >>> schema, data = t2a.Schema(text=t2a.Text()).fit_encode(lines)
            >>> data[1]
            {'text': [4, 5, 2, 3]}
        """
        state, data = work.fit_encode(self._state, samples, names)
        return self._of(state), data

    def __call__(
        self, samples: Iterable[Any], *, names: Sequence[str] | None = None, **options: Any
    ) -> Arrays:
        """Encode and pad ``samples`` as one batch, with the options of :meth:`Batch.to_array`.

        A target that the samples lack, such as a Label, an Index or Spans, is left out, and a
        prompt may come without its answer.
        """
        self._state.require_fit()
        if unknown := [option for option in options if option not in _PAD_OPTIONS]:
            raise TypeError(
                f"a Schema takes no option {unknown[0]!r}: {suggest(unknown[0], _PAD_OPTIONS)}"
            )
        chunk = one_chunk(samples, names)
        encoded, kept = encode_chunk(self._state, chunk, serving=True)
        encoded.review(self._state)
        if encoded.skipped:
            warn(
                f"{encoded.skipped} samples are over max_len and were skipped: the batch's index "
                "says which are left"
            )
        table = encoded.table
        for name in (name for name in self.fields if name in table):
            if lacking := [mate for mate in self._state.mates[name] if mate not in table]:
                table[name] = table[name].with_info(wrapping=None)  # as wide as with the labels
                if options.get("shapes"):
                    options["shapes"] = with_words_of(options["shapes"], name, lacking[-1])
        return pad_table(table, kept, **options)

    def decode(
        self,
        name: str,
        ids: Any,
        *,
        skip_specials: bool = True,
        join: bool = False,
        like: Arrays | None = None,
        stop_at_eos: bool = True,
    ) -> Any:
        """The tokens or classes of ``ids``, which may be nested in any way.

        Args:
            name: The field that the ids are of.
            ids: One id, or arrays or lists of them.
            skip_specials: Drop special tokens, but not the unknown token.
            join: Undo the tokenizers, to give strings.
            like: The batch that ``ids`` are from or were predicted for. Padding and filler rows
                are then cut off. In the batch's own array, a missing target gives None.
            stop_at_eos: With ``skip_specials``, end each sequence at its first ``eos``. Turn it
                off for a chat or a packed row.
        """
        check_bools(skip_specials=skip_specials, join=join, stop_at_eos=stop_at_eos)
        self._state.require_fit(name)
        how = Decoding(skip_specials, join, stop_at_eos, self._state.sides[name] == "left")
        if like is None:
            return self._state.codecs[name].decode(ids, how)
        return decode_like(self._state, name, ids, like, how)

    def without(self, *names: str) -> "Schema":
        """A Schema without these fields, whose others keep their ids."""
        return self._of(editing.without(self._state, names))

    def replace(self, /, **options_by_field: Mapping[str, Any]) -> "Schema":
        """A Schema with other options and the same ids, as in ``replace(text={"max_len": 64})``.

        An option that would change a fitted field's ids, such as ``lower``, is refused.
        """
        return self._of(editing.replace(self._state, options_by_field))

    def size(self, name: str) -> int:
        """How many ids a field has: the rows of its embedding table, or its classes."""
        self._state.require_fit(name)
        if (encoder := self._state.codecs[name].encoder) is None:
            raise ValueError(f"field '{name}' holds no ids, so has no size: name a Text or Label")
        return encoder.size

    def special_ids(self, name: str) -> dict[str, int]:
        """A field's special ids by role (``"pad"``, ``"unk"``, ``"bos"``, ``"eos"``) or token."""
        self._state.require_fit(name)
        encoder = self._state.codecs[name].encoder
        return dict(encoder.special_ids) if encoder else {}

    def save(self, path: PathLike) -> None:
        """Write the Schema, with its vocabularies and subword models, to one JSON file."""
        save_bytes(path, saving.to_bytes(self._state))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        tokenizers: Mapping[str, Callable[[str], Any]] | None = None,
        sources: Mapping[str, Callable[[Any], Any]] | None = None,
    ) -> "Schema":
        """Read what :meth:`save` wrote.

        A file holds no code. ``tokenizers`` passes back your own callables that work on text, and
        ``sources`` those that read samples, each under its name or its field's. If that would not
        tell them apart, the error names the key to use.
        """
        return cls._of(saving.load(path, tokenizers or {}, sources or {}))


def _brief(field: Any) -> str:
    """A field as it would be declared."""
    shown = [
        f"{option.name}={option.repr(value) if callable(option.repr) else repr(value)}"
        for option in attrs.fields(type(field))
        if (value := getattr(field, option.name)) != option.default
    ]
    return f"{type(field).__name__}({', '.join(shown)})"
