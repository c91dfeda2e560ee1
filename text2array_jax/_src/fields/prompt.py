"""Joining a prompt and its answer in one sequence."""

from typing import TYPE_CHECKING, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged, interleaved, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.answer_mask import AnswerCodec
from text2array_jax._src.fields.prompt_template import PromptTemplate
from text2array_jax._src.fields.sources import MissingSource, source_name
from text2array_jax._src.fields.stages import CutChunk, Remarks
from text2array_jax._src.fields.text_codec import TextCodec, UncutText
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.strings import Strings

if TYPE_CHECKING:
    from text2array_jax._src.fields.text import Text  # noqa: F401


@final
@attrs.define(eq=False, kw_only=True)
class _UncutPrompt(UncutText):
    #: How many ids at the end of each sample are its answer.
    answer_lengths: Array


@final
class PromptCodec(TextCodec, AnswerCodec["Text"]):
    """A Text with a ``prompt`` or a ``template``."""

    def link(self) -> None:
        super().link()
        field, answer = self.field, self.sources[-1]
        asked = field.prompt if field.template is None else PromptTemplate(field.template).sources
        if field.template is not None and answer in asked:
            raise ValueError(
                f"field '{self.name}' has its answer, {{{answer}}}, in its template: leave it out, "
                "as it follows the template anyway"
            )
        self.sources = (*asked, answer)

    def sequences(self, chunk: Chunk, encoder: Encoder, serving: bool) -> UncutText:
        """The prompt and its answer in one sequence. When ``serving``, the answer may be absent."""
        spaces = [""] * len(chunk)  # what ended the part before
        remarks: Remarks = {}

        def ids_of(part: int) -> Ragged:
            nonlocal spaces
            texts, offsets, *_ = tokens = self.tokenize(chunk, part)
            if self.recall("moves_spaces", False):
                moved, sep = _after_spaces(spaces, texts.tolist(), offsets), self.field.sep or ""
                if part < len(self.parts) - 1:
                    moved, spaces = _take_end_spaces(moved, bool(offsets), sep, len(chunk))
                texts = Strings.of(moved)
            uncut = self.ids(
                tokens._replace(strings=texts), chunk, encoder.continuing() if part else encoder
            )
            if "split" in uncut.remarks:
                remarks["split"] = uncut.remarks["split"]
            if uncut.flat().depth != 1:
                raise ValueError(
                    f"field '{self.name}' joins a prompt and its answer, so "
                    f"'{source_name(self.parts[part])}' must give one sequence per sample, not "
                    f"nested ones ({chunk.where(0)}): pick one record of a list with its index, as "
                    "in 'instances.0.output'"
                )
            return uncut.flat()

        last, (before, after) = len(self.parts) - 1, self.wrapping(encoder)
        parts = [ids for part in range(last) for ids in (ids_of(part), encoder.separator)]
        try:
            parts.append(answer := ids_of(last))
            lengths = answer.lengths()
        except MissingSource:
            if not serving:
                raise
            lengths, after = np.zeros(len(chunk), np.int64), ()  # the model is to go on from here
        return _UncutPrompt(
            interleaved(parts, len(chunk)),
            encoder=encoder,
            before=before,
            after=after,
            remarks=remarks,
            answer_lengths=lengths,
        )

    def _answers_left(self, cut: CutChunk) -> tuple[Array, Array, Array]:
        """For each row: how many ids its answer keeps, if its end is cut off, and if all is."""
        uncut, field = cut.uncut[self.name], cut.fields[self.name]
        whole, cut_off = uncut.answer_lengths[cut.samples], np.zeros_like(cut.samples)
        if field.cut is not None and uncut.overflow != "truncate_left":
            cut_off = field.cut.values
        left = np.clip(whole - cut_off, 0, field.values.lengths())
        return left, cut_off > 0, (left == 0) & ((whole > 0) | (cut_off > 0))

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        if len(unanswered := np.unique(cut.samples[self._answers_left(cut)[2]])):
            cases = [(cut.chunk.place(sample), "") for sample in unanswered[:5]]
            cut.uncut[self.name].remarks["unanswered"] = len(unanswered), cases
        return super().finish(cut)

    def answers(self, cut: CutChunk) -> tuple[Ragged, Array]:
        left, is_cut, unanswered = self._answers_left(cut)
        ids, after = cut.finished(self.name).values, len(cut.uncut[self.name].after)
        mask = np.zeros(len(ids.values), bool)
        mask[ranges(ids.offsets[0][1:] - after - left, left + after * ~is_cut)] = True
        return Ragged(mask, ids.offsets), unanswered

    def review(self, remarks: Remarks) -> None:
        if "unanswered" in remarks:
            count, cases = remarks["unanswered"]
            places = "; ".join(str(place) for place, _ in cases)
            warn(
                f"field '{self.name}': max_len leaves no room for the answer in {count:,} samples, "
                f'first {places}: raise it, or set overflow="skip"'
            )
        super().review(remarks)


def _take_end_spaces(
    strings: list[str], are_words: bool, sep: str, samples: int
) -> tuple[list[str], list[str]]:
    """The strings of a prompt; and the white space that ends each sample, with ``sep`` after it.

    Byte-level BPE keeps a space in the next word's token, so that must go to the next part.
    """
    if are_words or sep.strip():
        return strings, [sep.removeprefix(sep.rstrip())] * samples
    kept = list(map(str.rstrip, strings))
    return kept, [text[len(head) :] + sep for text, head in zip(strings, kept, strict=True)]


def _after_spaces(spaces: list[str], strings: list[str], offsets: tuple[Array, ...]) -> list[str]:
    """``strings``, with one of ``spaces`` before the first of each sample."""
    strings, bounds = strings.copy(), Ragged(np.empty(len(strings)), offsets).bounds().tolist()
    for space, first, end in zip(spaces, bounds, bounds[1:], strict=False):
        if first < end:
            strings[first] = space + strings[first]
    return strings
