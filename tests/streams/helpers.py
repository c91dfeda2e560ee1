import itertools
import json

import text2array_jax as t2a


def documents(count, first=1):
    """Documents of 1 to 7 ids, in which no id recurs."""
    ids = itertools.count(first)
    return [{"ids": list(itertools.islice(ids, 1 + n * 5 % 7))} for n in range(count)]


def write_jsonl(path, samples):
    path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    return t2a.read(path)


def on_host(stream, batch_size=4, **options):
    return t2a.DataLoader(stream, batch_size, **{"device": False} | options)


def rows_of(batches, name="ids"):
    """The real entries of each real row."""
    return [
        row[mask].tolist()
        for batch in batches
        for row, mask, valid in zip(batch[name], batch.mask(name), batch.valid, strict=True)
        if valid
    ]


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))
