"""Character offsets beside the encoding that they belong to."""

import functools
import tempfile
import time

import text2array_jax as t2a
from tests.benchmarks import workloads
from tests.benchmarks.timing import compare, race
from tests.tokens.locating import encoded

CHUNK = 200
MODELS = ("google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small")


def beside_encoding(rounds):
    with tempfile.TemporaryDirectory() as folder:
        texts = workloads.texts_of(workloads.documents(folder))[:400]
    chunks = [texts[at : at + CHUNK] for at in range(0, len(texts), CHUNK)]
    steps = {"words": ("words", True), "chars": ("chars", False)}
    steps |= {model: (t2a.Subwords(model), False) for model in MODELS}
    for name, (tokenizer, lower) in steps.items():
        schema = t2a.Schema(text=t2a.Text(tokenizer=tokenizer, lower=lower))
        samples = [{"text": text} for text in texts]
        locators = [encoded(tokenizer, chunk, lower=lower)[1] for chunk in chunks]
        contenders = {
            "encoding": functools.partial(schema.fit(samples).encode, samples),
            "offsets": lambda locators=locators: [locate() for locate in locators],
        }
        title = f"offsets: {name}, {sum(map(len, texts)):,} characters, CPU time"
        compare(race(title, contenders, rounds, time.process_time), "offsets", "encoding", 0.333)
