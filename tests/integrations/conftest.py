import pytest

import text2array_jax as t2a


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A memory-mapped Dataset with special ids, left padding and a nested field."""
    samples = t2a.synthetic("zipf", 60)
    schema = t2a.Schema(
        words=t2a.Text(bos="<s>", side="left"),
        tags=t2a.Label(aligned_with="words"),
        chars=t2a.Text(max_len=(None, 6)),
    )
    return schema.fit(samples).encode(samples, tmp_path_factory.mktemp("stored"))


@pytest.fixture(params=["plain", "packed"])
def data(request, stored):
    return stored if request.param == "plain" else t2a.pack(stored, 80, overflow="error")
