"""What ``inspect`` reports: the figures, as JSON or, with a batch, as a page of text."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.cli.chats import ChatProposal
from text2array_jax._src.cli.console import clipped, counted
from text2array_jax._src.cli.corpus import Corpus
from text2array_jax._src.cli.flags import InspectOptions, changed
from text2array_jax._src.cli.pipeline import Pipeline, chat_snippet, snippet
from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.display import Grid, percent, printable, text_table
from text2array_jax._src.readers.read import FORMATS
from text2array_jax._src.schema.schema import Schema

_MIN_COUNTS, _SHAPE_LIMITS = (1, 2, 5), (1, 2, 4, 8, 16)
_HELD_OUT_EVERY, _LONGEST = 10, 3
_LEFT_OUT, _ROWS, _HEAD, _TAIL, _CELL = 5, 2, 5, 2, 13
_STRETCHES, _STRETCH_EDGE = 21, 60


# The figures. Attribute names are keys of the JSON.


@final
@attrs.frozen
class Coverage:
    """A vocabulary's size, and the share of held-out tokens that one like it knows."""

    min_count: int
    size: int
    held_out: float | None


def _coverage(pipeline: Pipeline, name: str) -> Iterator[Coverage]:
    """Every tenth sample is held out, and its tokens are looked up in the counts of the rest."""
    if name not in pipeline.texts or not pipeline.schema.vocab[name].counts:
        return
    store, samples = pipeline.schema.vocab[name], pipeline.corpus.samples
    held: Counter[str] = Counter()
    if held_out := samples[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]:
        alone = attrs.evolve(pipeline.guess.fields[name], aligned_with=None)
        held = Schema({name: alone}).fit(held_out).vocab[name].counts
    specials = set(store.specials.values())
    for least in _MIN_COUNTS:
        size = len(specials | {token for token, count in store.counts.items() if count >= least})
        known = sum(count for token, count in held.items() if store.counts[token] - count >= least)
        yield Coverage(least, size, known / held.total() if held else None)


@final
@attrs.frozen
class Outlier:
    """A sample that is far longer than most, or the first that is empty."""

    field: str
    length: int
    sample: int
    place: str


def _outliers(pipeline: Pipeline) -> Iterator[Outlier]:
    for name in pipeline.sequences:
        lengths = pipeline.data.lengths(name)
        low, high = np.percentile(lengths, [25, 75])
        longest = np.argsort(-lengths, kind="stable")[:_LONGEST]
        far = longest[lengths[longest] > high + 3 * max(high - low, 1)]
        for at in [*far.tolist(), *np.flatnonzero(lengths == 0)[:1].tolist()]:
            yield Outlier(name, int(lengths[at]), at, pipeline.corpus.chunk.where(at))


@final
@attrs.frozen
class Epoch:
    """One epoch of one DataLoader. ``real`` is each field's share of cells that hold data."""

    bucketed: bool
    max_shapes: int | None
    shapes: int
    batches: int
    real: dict[str, float]
    #: That share for nested fields that are mostly padding, if they were flat and packed.
    flat: dict[str, float]


def _epochs(pipeline: Pipeline) -> Iterator[Epoch]:
    limits = [*sorted({*_SHAPE_LIMITS, pipeline.options.max_shapes}), None]
    trials = [*((True, limit) for limit in limits), (False, None)]
    for bucketed, limit in trials if pipeline.padded else ():
        bucket_by = pipeline.padded if bucketed else None
        report = pipeline.loader(bucket_by=bucket_by, max_shapes=limit, device=False).report()
        yield Epoch(
            bucketed, limit, len(report.shapes), report.batches, report.real, report.flat or {}
        )


def _most_common(pipeline: Pipeline, name: str) -> list[tuple[Any, int]]:
    return pipeline.stats[name].most_common if name in pipeline.schema.vocab else []


def _scored_shares(pipeline: Pipeline) -> dict[str, float]:
    """For each Chat, the share of its tokens that its AnswerMask marks."""
    counts = {
        name: dict(pipeline.stats[mask].most_common) for name, mask, _ in pipeline.chats.columns
    }
    return {name: count.get(True, 0) / sum(count.values()) for name, count in counts.items()}


# JSON


def as_json(pipeline: Pipeline) -> str:
    """All the figures, worked out on the host."""
    figures = _corpus_figures(pipeline.corpus) | {
        "fields": {name: _field_figures(pipeline, name) for name in pipeline.guess.fields},
        "left_out": pipeline.guess.left_out,
        "outliers": list(map(attrs.asdict, _outliers(pipeline))),
        "batch_size": pipeline.batch_size,
        "padding": list(map(attrs.asdict, _epochs(pipeline))),
        "snippet": snippet(pipeline),
    }
    if pipeline.chats.columns:
        figures["scored"] = _scored_shares(pipeline)
    return json.dumps(figures, indent=2, default=repr)  # a source may be a function


def _corpus_figures(corpus: Corpus) -> dict[str, object]:
    return {
        "files": corpus.paths,
        "formats": corpus.formats,
        "samples": len(corpus.samples),
        "complete": corpus.complete,
    }


def _field_figures(pipeline: Pipeline, name: str) -> dict[str, object]:
    field, stats = pipeline.guess.fields[name], pipeline.stats[name]
    return {
        "kind": type(field).__name__,
        "source": name if (source := changed(field).get("source")) is None else source,
        "aligned_with": pipeline.guess.aligned_with.get(name),
        "tokens": stats.tokens,
        "distinct": stats.distinct,
        "most_common": _most_common(pipeline, name),
        "truncated": stats.truncated,
        "lengths": stats.lengths,
        "coverage": list(map(attrs.asdict, _coverage(pipeline, name))),
    }


# The page


def headline(pipeline: Pipeline) -> str:
    """The files, and how many samples and words they hold."""
    corpus = pipeline.corpus
    paths, formats = corpus.paths, corpus.formats
    files = os.path.basename(paths[0]) if len(paths) == 1 else counted(len(paths), "file")
    by_document = pipeline.options.input.options.documents
    nouns = {"document" if by_document else FORMATS[name].noun for name in formats}
    counts = [counted(len(corpus.samples), nouns.pop() if len(nouns) == 1 else "sample")]
    if texts := [name for name in pipeline.sequences if name in pipeline.texts]:
        tokens = sum(pipeline.stats[name].tokens for name in texts)
        fixed = all(FORMATS[name].vocab for name in formats)
        counts.append(counted(tokens, "event" if fixed else "word"))
    part = "" if corpus.complete else "the first "
    return f"{printable(files)} ({', '.join(formats)}): {part}{', '.join(counts)}"


def as_page(pipeline: Pipeline) -> str:
    """The whole output. The snippet comes last, so that it is easy to copy."""
    rows = pipeline.preview.rows(_ROWS) if pipeline.sequences and not pipeline.chats.columns else []
    sections = [
        headline(pipeline) + ("" if pipeline.corpus.complete else "; --limit 0 reads all"),
        "\n".join([_fields_section(pipeline), *_left_out(pipeline)]),
        _lengths_section(pipeline),
        _vocabulary_section(pipeline),
        _outliers_section(pipeline),
        _padding_section(pipeline),
        _batch_section(pipeline),
        *(_row_section(pipeline, row) for row in rows),
        *_scored_sections(pipeline),
        f"# To load it in Python:\n{snippet(pipeline)}",
    ]
    return "\n\n".join(filter(None, sections))


def as_proposal(options: InspectOptions, corpus: Corpus, chats: ChatProposal) -> str:
    """The whole output for chats that have no tokenizer, without which there are no figures."""
    warn(
        "these are chats, which need their model's tokenizer: pass --subwords MODEL, a Hugging "
        "Face name or a folder, to batch them and to see which text is scored"
    )
    program = chat_snippet(options, chats)
    if options.json:
        fields = {name: {"kind": "Chat"} for name, _, _ in chats.columns}
        proposed = {"fields": fields, "left_out": chats.left_out, "snippet": program}
        return json.dumps(_corpus_figures(corpus) | proposed, indent=2)
    return f"# To load it in Python, with your model's name for MODEL:\n{program}"


def _section(title: str, grid: Grid) -> str:
    lines = text_table(grid).split("\n")
    return "\n  ".join([title, *lines]) if len(grid) > 1 else ""


def _fields_section(pipeline: Pipeline) -> str:
    rows: list[list[object]] = [["field", "kind", "values", "distinct", "most common"]]
    for name, field in pipeline.guess.fields.items():
        stats, counts = pipeline.stats[name], _most_common(pipeline, name)
        if name in pipeline.texts:
            common = " ".join(clipped(token, 14) for token, _ in counts[:5])
        else:
            common = ", ".join(f"{clipped(c, 14)} {n / stats.tokens:.0%}" for c, n in counts[:3])
        rows.append([name, type(field).__name__, stats.tokens, stats.distinct, common])
    return _section("Fields", rows)


def _left_out(pipeline: Pipeline) -> Iterator[str]:
    for name in pipeline.guess.fields:
        if truncated := pipeline.stats[name].truncated:
            yield f"  max_len cuts {name} in {counted(truncated, 'sample')}"
    by_reason: dict[str, list[str]] = {}
    for source, reason in pipeline.guess.left_out.items():
        by_reason.setdefault(pipeline.corpus.without_folder(reason), []).append(repr(source))
    for reason, sources in list(by_reason.items())[:_LEFT_OUT]:
        yield f"  left out {clipped(', '.join(sources), 60)}: {clipped(reason, 200)}"
    if len(by_reason) > _LEFT_OUT:
        yield "  left out more, which --json lists"


def _lengths_section(pipeline: Pipeline) -> str:
    rows: list[list[object]] = []
    for name in pipeline.sequences:
        lengths = pipeline.stats[name].lengths or {}
        empty = int((pipeline.data.lengths(name) == 0).sum())
        rows = rows or [["field", *lengths, "empty"]]
        rows.append([name, *(f"{round(value, 1):,}" for value in lengths.values()), empty])
    return _section("Lengths", rows)


def _vocabulary_section(pipeline: Pipeline) -> str:
    rows = [["field", *(f"min_count={least}" for least in _MIN_COUNTS)]]
    for name in pipeline.texts:
        coverage = _coverage(pipeline, name)
        if cells := [f"{c.size:>6,} {percent(c.held_out) or '-':>6}" for c in coverage]:
            rows.append([name, *cells])
    return _section("Vocabulary: its size, and what it covers of a held-out tenth", rows)


def _outliers_section(pipeline: Pipeline) -> str:
    rows: list[list[object]] = [["field", "length", "place", "starts with"]]
    for outlier in _outliers(pipeline):
        start = pipeline.data[outlier.sample][outlier.field][:12]
        if outlier.field in pipeline.schema.vocab or pipeline.chats.columns:
            start = pipeline.schema.decode(outlier.field, start)
        place = pipeline.corpus.without_folder(outlier.place)
        rows.append([outlier.field, outlier.length, place, clipped(" ".join(map(str, start)), 36)])
    return _section("Outliers", rows)


def _padding_section(pipeline: Pipeline) -> str:
    rows: list[list[object]] = [["max_shapes", "shapes", "batches", *pipeline.padded, ""]]
    flat: dict[str, float] = {}
    for epoch in _epochs(pipeline):
        flat |= epoch.flat
        shares = [percent(1 - epoch.real[name]) for name in pipeline.padded]
        note = "<- used below" if epoch.max_shapes == pipeline.options.max_shapes else ""
        note = note if epoch.bucketed else "without bucket_by"
        rows.append([str(epoch.max_shapes), epoch.shapes, epoch.batches, *shares, note])
    section = _section(f"Share of padding, in batches of {pipeline.batch_size:,}", rows)
    for name, real in flat.items():
        section += f"\n  {printable(name)} with flat=True, in rows from pack(): {percent(1 - real)}"
    return section


def _batch_section(pipeline: Pipeline) -> str:
    preview = pipeline.preview
    arrays = {name: preview.batch[name] for name in pipeline.schema.fields}
    arrays |= {f"{name}({pipeline.main})": array for name, array in preview.derived.items()}
    alike: dict[str, list[str]] = {}
    for name, array in arrays.items():
        alike.setdefault(f"{array.dtype}{list(array.shape)}", []).append(name)
    rows = [["array", "of"], *([kind, ", ".join(names)] for kind, names in alike.items())]
    return _section(f"First batch, on {preview.device}", rows)


def _row_section(pipeline: Pipeline, row: int) -> str:
    """A row's tokens over their tags, ids, mask and positions, without the middle of a wide one."""
    preview, main, vocab = pipeline.preview, pipeline.main, pipeline.schema.vocab
    values, mask = preview.batch[main][row], preview.derived["mask"][row]
    wide = len(mask) > _HEAD + _TAIL + 1
    shown = [*range(_HEAD), *range(-_TAIL, 0)] if wide else list(range(len(mask)))
    lines: dict[str, list[object]] = {main: [preview.cell(main, row, at) for at in shown]}
    for name, words in pipeline.guess.aligned_with.items():
        if words == main and name in vocab and name not in pipeline.texts:
            lines[name] = [preview.cell(name, row, at) if mask[at] else "" for at in shown]
            break
    if values.ndim == 1 and main in vocab:
        lines["(id)"] = values[shown].tolist()
    lines["(mask)"] = mask[shown].astype(int).tolist()
    lines["(position)"] = preview.derived["positions"][row, shown].tolist()
    grid = [[name, *(clipped(cell, _CELL) for cell in cells)] for name, cells in lines.items()]
    if wide:
        grid = [[*line[: 1 + _HEAD], "...", *line[-_TAIL:]] for line in grid]
    place = pipeline.corpus.without_folder(pipeline.corpus.chunk.where(preview.batch.index[row]))
    return _section(f"Row {row}: {printable(place)}", grid)


def _scored_sections(pipeline: Pipeline) -> Iterator[str]:
    """The first sample of each Chat, with a line for each stretch that is scored or is not."""
    shares, corpus, first = _scored_shares(pipeline), pipeline.corpus, pipeline.data[0]
    for name, mask, _ in pipeline.chats.columns:
        rows = [["", corpus.without_folder(corpus.chunk.where(0))]]
        pairs = zip(first[name], first[mask], strict=True)
        for is_scored, stretch in itertools.groupby(pairs, lambda pair: pair[1]):
            ids = [id_ for id_, _ in stretch]
            text = pipeline.schema.decode(name, ids, skip_specials=False, join=True)
            if len(text) > 2 * _STRETCH_EDGE:
                text = f"{text[:_STRETCH_EDGE]} ... {text[-_STRETCH_EDGE:]}"
            rows.append(["scored" if is_scored else "", text])
        rows = rows[:_STRETCHES] + [["", "..."]] * (len(rows) > _STRETCHES)
        yield _section(f"Scored in {name}: {percent(shares[name])} of all tokens", rows)
