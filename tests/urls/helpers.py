import contextlib
import itertools
import json
import tempfile
from pathlib import Path

import fsspec
import pytest

from tests.stores import Store


def put(url, content):
    store, key = fsspec.core.url_to_fs(url)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file").write_bytes(content)
        store.put_file(f"{folder}/file", key)
    return url


def get(url):
    store, key = fsspec.core.url_to_fs(url)
    return store.cat_file(key)


def lines(samples):
    return "".join(json.dumps(sample) + "\n" for sample in samples).encode()


@contextlib.contextmanager
def faults(fault):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "fault", fault)
        yield


@contextlib.contextmanager
def requests():
    """The kind and key of each request to the store."""
    made = []
    with faults(lambda *request: made.append(request)):
        yield made


@contextlib.contextmanager
def failing(number, how):
    """Let one request go wrong. After an "outage", all later ones fail too."""
    counter, hit = itertools.count(), []

    def fault(kind, key):
        at = next(counter)
        if at == number or (at > number and how == "outage"):
            hit.append(kind)
            if at == number and kind in ("get", "put") and how != "refuse":
                return "cut" if how == "cut" else "break"
            raise ConnectionError("the store does not answer")
        return None

    with faults(fault):
        yield hit
