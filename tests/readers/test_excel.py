import csv
import datetime
import gzip
import re
import zipfile

import openpyxl
import pandas as pd
import pytest

import text2array_jax as t2a
from tests.readers.checks import described, refusal, samples

ROWS = [["text", "stars"], ["Good, café", 5], ['Say "no"\nagain', 1.5], ["007", None]]
SAMPLES = [
    {"text": "Good, café", "stars": "5"},
    {"text": 'Say "no"\nagain', "stars": "1.5"},
    {"text": "007", "stars": ""},
]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def workbook(tmp_path):
    def save(rows=None, hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, sheet_rows in (sheets or {"Sheet": rows}).items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title in hidden else "visible"
            for row in sheet_rows:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


def edit(path, member, pattern, replacement):
    """Change the XML within a workbook, to what another program writes."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    members[member], count = re.subn(pattern, replacement, members[member])
    assert count
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS, {}),
        ([["Shop reviews"], [], *ROWS[:2], [], [None, " "], *ROWS[2:]], {}),
        ([["Made by", "me"], *ROWS], {"skip_rows": 1}),
        ([[*row, None, "note"] for row in ROWS], {"columns": ["text", "stars"]}),
        (ROWS[1:], {"names": ROWS[0]}),
    ],
)
def test_a_sheet_gives_the_samples_of_its_csv(workbook, tmp_path, rows, options):
    width = max(map(len, rows))
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(row + [None] * (width - len(row)) for row in rows)
    assert samples(workbook(rows), **options) == samples(tmp_path / "a.csv", **options) == SAMPLES


def test_what_pandas_saves_is_read_back(tmp_path):
    frame = pd.DataFrame({"text": ["a", "b"], "tags": [["x", "y"], []], "n": [1, 2**40]})
    frame.to_excel(tmp_path / "a.xlsx")
    frame.to_csv(tmp_path / "a.csv")
    assert samples(tmp_path / "a.xlsx", lists="tags") == samples(tmp_path / "a.csv", lists="tags")
    with pytest.warns(UserWarning, match=r"row 2: .* lists=\['tags'\]"):
        list(t2a.read(tmp_path / "a.xlsx"))


def test_values_become_strings(workbook):
    day = datetime.datetime(2024, 2, 1)
    values = [True, 3.0, 0.1, day, day.replace(hour=9), "#N/A", "a_x000D_\nb", "my_x0041_"]
    found = [row["text"] for row in samples(workbook([["text"], *([v] for v in values)]))]
    days = ["2024-02-01", "2024-02-01 09:00:00"]
    assert found == ["TRUE", "3", "0.1", *days, "#N/A", "a\nb", "my_x0041_"]


def test_sheets(workbook):
    path = workbook(Empty=[], Secret=[["id"], [1]], Data=ROWS, hidden=["Secret"])
    assert samples(path) == samples(path, sheet="Data") == samples(path, sheet=2) == SAMPLES
    assert samples(path, sheet="Secret") == [{"id": "1"}]
    assert samples(path, sheet=0) == []
    assert "no sheet 'data' is among ['Empty', 'Secret', 'Data']" in refusal(path, sheet="data")
    with pytest.warns(UserWarning, match=r"\['train', 'test'\].* sheet='train'"):
        assert samples(workbook(train=ROWS, test=ROWS[:2])) == SAMPLES


def test_a_formula_gives_its_saved_result_and_is_never_evaluated(workbook):
    path = workbook([["text", "score"], ["a", "=1+1"]])
    assert "cell B2: the formula '=1+1' has no saved result" in refusal(path)
    edit(path, SHEET, r"<v ?/>|<v></v>", "<v>0</v>")
    assert "no saved result" in refusal(path)
    edit(path, "xl/workbook.xml", ' fullCalcOnLoad="1"', "")
    assert samples(path) == [{"text": "a", "score": "0"}]
    edit(path, SHEET, "<v>0</v>", "")
    assert "no saved result" in refusal(path)
    edit(path, SHEET, '<c r="B2"', '<c r="B2" t="str"')
    assert samples(path) == [{"text": "a", "score": ""}]


def test_a_stated_range_that_is_too_small_hides_nothing(workbook):
    path = workbook(ROWS)
    edit(path, SHEET, 'ref="A1:B4"', 'ref="A1:A1"')
    assert samples(path) == SAMPLES
    assert described(t2a.read(path))[-1][1] == f"{path}, row 4"


def test_a_late_value_past_the_header_is_refused(workbook):
    path = workbook(ROWS + [["a", 1]] * 200 + [["b", 2, "stray"]])
    assert "row 205: column 3 holds 'stray' but has no name" in refusal(path)


def test_a_workbook_that_unpacks_too_far_is_refused_unread(workbook):
    path = workbook(ROWS)
    edit(path, SHEET, "<sheetData>", "<" * 10**6)
    assert path.stat().st_size < 10**4
    assert "unpacks to 1,0" in refusal(path, max_record_bytes=10**5)
    assert "damaged" in refusal(path)


def test_rows_past_the_last_of_excel_are_refused(workbook):
    path = workbook(ROWS)
    edit(path, SHEET, '<row r="4"', '<row r="4000000000"')
    assert "past row 1,048,576" in refusal(path)


def test_a_workbook_is_known_by_its_content(workbook, write, tmp_path):
    data = workbook(ROWS).read_bytes()
    assert samples(write("a.csv", data)) == samples(write("a.gz", gzip.compress(data))) == SAMPLES
    assert samples(write("a.xlsx", "text,label\na,1\n")) == [{"text": "a", "label": "1"}]
    assert "cut off" in refusal(write("a.xlsx", data[:-30]))
    assert "no use for encoding=" in refusal(write("a.xlsx", data), encoding="utf-8")
    assert "no use for sheet=" in refusal(write("a.csv", "text\n"), sheet=0)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "text\n")
    assert "unpack it" in refusal(tmp_path / "a.zip")
