"""Findings and a batch as a page of text."""

import os
from collections.abc import Iterator

from text2array_jax._src.cli.console import clipped, counted, without_folder
from text2array_jax._src.cli.findings import MIN_COUNTS, FieldFindings, Findings
from text2array_jax._src.cli.pipeline import Pipeline, Preview
from text2array_jax._src.core.display import Grid, percent, printable, text_table
from text2array_jax._src.readers.read import FORMATS

_LEFT_OUT, _ROWS, _HEAD, _TAIL, _CELL = 5, 2, 5, 2, 13


def headline(pipeline: Pipeline) -> str:
    """The files, and how many samples and words they hold."""
    corpus = pipeline.corpus
    paths, formats = corpus.paths, corpus.formats
    files = os.path.basename(paths[0]) if len(paths) == 1 else counted(len(paths), "file")
    nouns = {FORMATS[name].noun for name in formats}
    counts = [counted(len(corpus.samples), nouns.pop() if len(nouns) == 1 else "sample")]
    if texts := [name for name in pipeline.sequences if name in pipeline.texts]:
        tokens = sum(pipeline.stats[name].tokens for name in texts)
        counts.append(
            counted(tokens, "event" if all(FORMATS[name].vocab for name in formats) else "word")
        )
    part = "" if corpus.complete else "the first "
    return f"{printable(files)} ({', '.join(formats)}): {part}{', '.join(counts)}"


def page(pipeline: Pipeline, findings: Findings, preview: Preview) -> str:
    """The whole output. The snippet comes last, so that it is easy to copy."""
    sections = [
        headline(pipeline) + ("" if findings.complete else "; --limit 0 reads all"),
        "\n".join([_section("Fields", _fields(pipeline, findings)), *_left_out(findings)]),
        _section("Lengths", _lengths(pipeline, findings)),
        _section(
            "Vocabulary: its size, and what it covers of a held-out tenth", _coverage(findings)
        ),
        _section("Outliers", _outliers(pipeline, findings)),
        _section(
            f"Share of padding, in batches of {findings.batch_size:,}", _padding(pipeline, findings)
        ),
        _section(f"First batch, on {preview.device}", _shapes(preview)),
        *_rows(pipeline, preview),
        f"# To load it in Python:\n{findings.snippet}",
    ]
    return "\n\n".join(filter(None, sections))


def _section(title: str, grid: Grid) -> str:
    lines = text_table(grid).split("\n")
    return "\n  ".join([title, *lines]) if len(grid) > 1 else ""


def _fields(pipeline: Pipeline, findings: Findings) -> Grid:
    def common(name: str, own: FieldFindings) -> str:
        if name not in pipeline.texts:
            shares = [f"{clipped(c, 14)} {n / own.tokens:.0%}" for c, n in own.most_common[:3]]
            return ", ".join(shares)
        return " ".join(clipped(token, 14) for token, _ in own.most_common[:5])

    return [
        ["field", "kind", "values", "distinct", "most common"],
        *(
            [n, own.kind, own.tokens, own.distinct, common(n, own)]
            for n, own in findings.fields.items()
        ),
    ]


def _left_out(findings: Findings) -> Iterator[str]:
    for name, own in findings.fields.items():
        if own.truncated:
            yield f"  max_len cuts {name} in {counted(own.truncated, 'sample')}"
    by_reason: dict[str, list[str]] = {}
    for source, reason in findings.left_out.items():
        by_reason.setdefault(without_folder(reason, findings.files), []).append(repr(source))
    for reason, sources in list(by_reason.items())[:_LEFT_OUT]:
        yield f"  left out {clipped(', '.join(sources), 60)}: {clipped(reason, 200)}"
    if len(by_reason) > _LEFT_OUT:
        yield "  left out more, which --json lists"


def _lengths(pipeline: Pipeline, findings: Findings) -> Grid:
    rows: list[list[object]] = []
    for name in pipeline.sequences:
        lengths = findings.fields[name].lengths or {}
        empty = int((pipeline.data.lengths(name) == 0).sum())
        rows = rows or [["field", *lengths, "empty"]]
        rows.append([name, *(f"{round(value, 1):,}" for value in lengths.values()), empty])
    return rows


def _coverage(findings: Findings) -> Grid:
    rows: list[list[object]] = [["field", *(f"min_count={least}" for least in MIN_COUNTS)]]
    for name, own in findings.fields.items():
        if cells := [f"{c.size:>6,} {percent(c.held_out) or '-':>6}" for c in own.coverage]:
            rows.append([name, *cells])
    return rows


def _outliers(pipeline: Pipeline, findings: Findings) -> Grid:
    rows: list[list[object]] = [["field", "length", "place", "starts with"]]
    for own in findings.outliers:
        start = pipeline.data[own.sample][own.field][:12]
        if own.field in pipeline.schema.vocab:
            start = pipeline.schema.decode(own.field, start)
        place = without_folder(own.place, findings.files)
        rows.append([own.field, own.length, place, clipped(" ".join(map(str, start)), 36)])
    return rows


def _padding(pipeline: Pipeline, findings: Findings) -> Grid:
    rows: list[list[object]] = [["max_shapes", "shapes", "batches", *pipeline.padded, ""]]
    for own in findings.padding:
        note = "<- used below" if own.max_shapes == pipeline.max_shapes else ""
        shares = [percent(1 - own.real[name]) for name in pipeline.padded]
        note = note if own.bucketed else "without bucket_by"
        rows.append([str(own.max_shapes), own.shapes, own.batches, *shares, note])
    return rows


def _shapes(preview: Preview) -> Grid:
    arrays = {name: preview.batch[name] for name in preview.schema.fields}
    arrays |= {f"{name}({preview.field})": array for name, array in preview.derived.items()}
    alike: dict[str, list[str]] = {}
    for name, array in arrays.items():
        alike.setdefault(f"{array.dtype}{list(array.shape)}", []).append(name)
    return [["array", "of"], *([kind, ", ".join(names)] for kind, names in alike.items())]


def _rows(pipeline: Pipeline, preview: Preview) -> Iterator[str]:
    """The longest and the shortest row of the batch."""
    if preview.field is not None:
        for row in preview.rows(_ROWS):
            place = str(pipeline.corpus.places[preview.batch.index[row]])
            title = f"Row {row}: {printable(without_folder(place, pipeline.corpus.paths))}"
            yield _section(title, _row(pipeline, preview, preview.field, row))


def _row(pipeline: Pipeline, preview: Preview, field: str, row: int) -> Grid:
    """A row's tokens over their tags, ids, mask and positions, without the middle of a wide one."""
    values, mask, schema = preview.batch[field][row], preview.derived["mask"][row], preview.schema
    wide = len(mask) > _HEAD + _TAIL + 1
    shown = [*range(_HEAD), *range(-_TAIL, 0)] if wide else list(range(len(mask)))
    lines: dict[str, list[object]] = {field: [preview.cell(field, row, at) for at in shown]}
    for name, own in pipeline.guess.fields.items():
        if own.aligned_with == field and name in schema.vocab and name not in pipeline.texts:
            lines[name] = [preview.cell(name, row, at) if mask[at] else "" for at in shown]
            break
    if values.ndim == 1 and field in schema.vocab:
        lines["(id)"] = values[shown].tolist()
    lines["(mask)"] = mask[shown].astype(int).tolist()
    lines["(position)"] = preview.derived["positions"][row, shown].tolist()
    grid = [[name, *(clipped(cell, _CELL) for cell in cells)] for name, cells in lines.items()]
    return [[*line[: 1 + _HEAD], "...", *line[-_TAIL:]] for line in grid] if wide else grid
