"""``text2array-jax inspect``."""

import json

import attrs

from text2array_jax._src.cli.findings import Findings
from text2array_jax._src.cli.options import InspectOptions
from text2array_jax._src.cli.page import page
from text2array_jax._src.cli.pipeline import Pipeline
from text2array_jax._src.cli.plot import Plot
from text2array_jax._src.cli.preview import Preview


def inspect(options: InspectOptions) -> str:
    """Run the files through the library, draw them if asked, and give what to print."""
    plot = None if options.plot is None else Plot(options.plot)
    pipeline = Pipeline.of(options)
    findings = Findings.of(pipeline, options.source)
    if plot is not None or not options.json:
        preview = Preview.of(pipeline)
        if plot is not None:
            plot.draw(pipeline, preview)
        if not options.json:
            return page(pipeline, findings, preview)
    return json.dumps(attrs.asdict(findings), indent=2)
