import pytest

import text2array_jax as t2a
from tests.readers.checks import refusal, samples


def test_one_file_per_class(tmp_path):
    (tmp_path / "bad.txt").write_text("dull\nslow\n")
    (tmp_path / "good.txt").write_text("fine\n")
    records = t2a.read(tmp_path / "*.txt", file_field="label")
    assert [sample["label"] for sample in records] == ["bad.txt", "bad.txt", "good.txt"]
    assert [sample for part in records.parts(1) for sample in part] == list(records)
    with pytest.raises(ValueError, match="line 1 has a field 'text'"):
        list(t2a.read(tmp_path / "*.txt", file_field="text"))


def test_one_folder_per_class(tmp_path):
    for label in ("neg", "pos"):
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.txt").write_text(f"so\n{label}")
    assert samples(tmp_path / "*" / "*.txt", "text", folder_field="label", file_field="file") == [
        {"text": f"so\n{label}", "file": "1.txt", "label": label} for label in ("neg", "pos")
    ]
    assert "change folder_field=" in refusal(tmp_path / "neg" / "1.txt", folder_field="text")
