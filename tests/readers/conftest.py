import pytest


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Writes text or bytes, unchanged, to a file in a new folder."""

    def write(name, content):
        path = tmp_path_factory.mktemp("files", numbered=True) / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
