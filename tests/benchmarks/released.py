"""This tree beside release 0.1, each in a process of its own that waits for its turn."""

import contextlib
import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE, ROOT = "87717e0", Path(__file__).parents[2]
CALLS = 2000


def serve(treebank):
    """For each line that names a job, do it with the package of the working folder."""
    import text2array_jax as t2a

    tagger = t2a.Schema(
        words=t2a.Text("form"),
        tags=t2a.Label("upos", aligned_with="words"),
        chars=t2a.Text("form", tokenizer="chars", aligned_with="words"),
    )
    sentences = t2a.read(treebank)
    first = [sentence for sentence, _ in zip(sentences, range(100), strict=False)]
    reviews = [{"text": " ".join(s["form"]), "label": n % 2} for n, s in enumerate(first)]
    small_tagger = tagger.fit(first)
    classifier = t2a.Schema(text=t2a.Text(lower=True), label=t2a.Label()).fit(reviews)
    jobs = {
        "fit, then encode": lambda: tagger.fit(sentences).encode(sentences),
        "fit_encode": lambda: tagger.fit_encode(sentences)[1],
        "a tagger's": lambda: [small_tagger([first[n % 100]]) for n in range(CALLS)],
        "a classifier's": lambda: [classifier([reviews[n % 100]]) for n in range(CALLS)],
    }
    for line in sys.stdin:
        name, _, wants_checksum = line.strip().partition("?")
        result = jobs[name]()
        shown = repr([dict(own) for own in result]) if wants_checksum else ""
        print(hashlib.sha256(shown.encode()).hexdigest(), flush=True)


@contextlib.contextmanager
def worker(tree, treebank):
    """A function that has a job done in `tree`, and gives a checksum if it ends in "?yes"."""
    code = f"import runpy; runpy.run_path({__file__!r})['serve']({str(treebank)!r})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tree, **pipes) as process:

        def do(job):
            print(job, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, f"{job} failed in {tree}"
            return answer

        yield do


def beside_the_release(rounds):
    from tests.benchmarks import workloads
    from tests.benchmarks.timing import compare, race

    def measure(title, ours, theirs, least):
        assert len({old(f"{theirs}?yes"), *(new(f"{job}?yes") for job in ours)}) == 1
        contenders = {job: lambda job=job: new(job) for job in ours}
        medians = race(title, contenders | {"release 0.1": lambda: old(theirs)}, rounds)
        for job in ours:
            compare(medians, job, "release 0.1", least if job == ours[0] else None)

    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        treebank = Path(folder, "treebank.conllu")
        for copies in 1, 10:
            treebank.write_text(workloads.treebank() * copies, "utf-8")
            with worker(folder, treebank) as old, worker(ROOT, treebank) as new:
                title = f"release: the treebank {copies} times, to words, tags and characters"
                measure(title, ["fit_encode", "fit, then encode"], "fit, then encode", 2.5)
                for job in ("a tagger's", "a classifier's") if copies == 1 else ():
                    measure(f"release: {CALLS:,} calls of a Schema, one sample each", [job], job, 3)
