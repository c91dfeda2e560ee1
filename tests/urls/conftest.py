import fsspec
import pytest

from tests import stores


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The folder of local copies. The stores start empty, and the working folder stays so."""
    for name in ("cache", "objects", "working"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("T2A_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TEST_STORE", str(tmp_path / "objects"))
    monkeypatch.chdir(tmp_path / "working")
    memory = fsspec.get_filesystem_class("memory")
    monkeypatch.setattr(memory, "store", {})
    monkeypatch.setattr(memory, "pseudo_dirs", [""])
    stores.register()
    yield tmp_path / "cache"
    assert not list((tmp_path / "working").iterdir())


@pytest.fixture(params=["memory://bucket", "store://bucket"])
def bucket(request):
    return request.param
