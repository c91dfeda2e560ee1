import pytest

import text2array_jax as t2a


def test_one_file_per_class(tmp_path):
    (tmp_path / "bad.txt").write_text("dull\nslow\n")
    (tmp_path / "good.txt").write_text("fine\n")
    records = t2a.read(tmp_path / "*.txt", file_field="label")
    assert [sample["label"] for sample in records] == ["bad.txt", "bad.txt", "good.txt"]
    assert [sample for part in records.parts(1) for sample in part] == list(records)
    with pytest.raises(ValueError, match="line 1 has a field 'text'"):
        list(t2a.read(tmp_path / "*.txt", file_field="text"))
