import io

import openpyxl
import pytest

from tissuefate import InputError
from tissuefate.io import tables
from tissuefate.study.cohort import read_cohort
from tissuefate.study.layout import folder_name
from tissuefate.study.selection import Selection

CLEAN = """patient,perfusion,treatment,tici,age,sex,onset_minutes
007,scans/a.nii,IA,2b,70.5,M,80
NA,scans/b.nii,IV,3,,F,
p3,scans/b.nii,IV,2a,58,F,148
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "ab":
        (tmp_path / "scans" / f"{name}.nii").touch()

    def read(content, name="cohort.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cohort(tmp_path / name)

    return read


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for (cell,) in sheet.iter_rows(max_col=1):
            cell.number_format = "000"
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_the_clean_table_reads_as_written(read):
    entries = [row.entry for row in read(CLEAN).rows]
    assert [(entry.id, entry.group) for entry in entries] == [("007", "IAR"), ("NA", "IVR"), ("p3", "NR")]
    assert entries[0].clinical == {"age": 70.5, "sex": "M", "nihss": None, "onset_minutes": 80}
    assert entries[1].clinical["age"] is None


FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("70.5", "70,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "title": "Our cohort, 2021\n\nPatient\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "headers": CLEAN.replace("patient", " Patient ID")
    .replace("onset_minutes", "Onset Minutes")
    .replace("tici", "TICI"),
    "words for sex": CLEAN.replace(",M,", ",male,").replace(",F,", ",Female,"),
    "TICI": CLEAN.replace("2b", "2B").replace(",3,", ",3.0,").replace("2a", "TICI IIa"),
    "NA for unknown": CLEAN.replace(",,F,\n", ",NA,F,n/a\n"),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "exponent": CLEAN.replace("148", "1.48E+02"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(read, form):
    assert read(FORMS[form]).rows == read(CLEAN).rows


def test_a_workbook_gives_the_clean_result(read):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    rows[1][0], rows[1][4], rows[2][3] = 7, 70.5, 3
    assert read(workbook([["Read me"]], [["Our cohort"], [], *rows]), "cohort.xlsx").rows == read(CLEAN).rows
    with pytest.raises(InputError, match="2 sheets"):
        read(workbook(rows, rows), "cohort.xlsx")


def test_every_problem_is_named_with_its_row_at_once(read):
    with pytest.raises(InputError) as refusal:
        read(
            "patient,perfusion,sex,tici,recanalised,onset_minutes,dwi,followup,followup_series\n"
            "a,scans/a.nii\nA,scans/a.nii\nb,scans/gone.nii\n\nc,scans/a.nii,2\nd,scans/a.nii,,2\n"
            "e,scans/a.nii,,3,no\nf,scans/a.nii,,,,1.200\ng,,F\n,scans/a.nii\nh,,,,,,scans/a.nii,scans/a.nii\n"
            "i,scans/a.nii,,,,,,,4\nj,scans/a.nii,,,,,,,,more\nk\x1b,scans/a.nii\nl,scans/a.nii,,,,-5\n"
        )
    expected = [
        "row 3 (A): the ID repeats that of row 2",
        "row 4 (b): perfusion scans/gone.nii doesn't exist",
        "row 6 (c): sex '2' is unknown",
        "row 7 (d): tici '2' is unknown",
        "row 8 (e): recanalised contradicts TICI 3",
        "row 9 (f): onset_minutes '1.200' could be thousands",
        "row 10 (g): it names no admission image",
        "row 11: patient is empty",
        "row 12 (h): dwi is also the follow-up",
        "row 13 (i): followup_series is filled in",
        "row 14 (j): it has more cells",
        "row 15 ('k\\x1b'): the ID is too long, or holds",
        "row 16 (l): onset_minutes '-5' isn't a number",
    ]
    assert [text for text in expected if text not in str(refusal.value)] == []
    assert f"{len(expected)} problems" in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (CLEAN.replace("p3", "Müller").encode("cp1252"), "a.csv", "isn't UTF-8"),
        (CLEAN.replace(",80", ',"80'), "a.csv", "quote in row 2 is never closed"),
        ("patient,age\n" + "x" * 200_000, "a.csv", "isn't a table"),
        (CLEAN.replace("patient", "name"), "a.csv", "header with a `patient` column"),
        (CLEAN.replace("tici", "AGE"), "a.csv", "age is there more than once"),
        (CLEAN.splitlines()[0], "a.csv", "no patients"),
        (CLEAN, "a.xlsx", "can't be read as xlsx"),
        (CLEAN, "a.xls", "Save it as xlsx or CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_no_cohort_is_refused_by_its_cause(read, content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


@pytest.mark.parametrize(("limit", "cause"), [("MAX_ROWS", "more than 2 rows"), ("MAX_TABLE_BYTES", "limit of 2")])
def test_sizes_are_limited(read, monkeypatch, limit, cause):
    monkeypatch.setattr(tables, limit, 2)
    with pytest.raises(InputError, match=cause):
        read(CLEAN)


def test_a_missing_table_or_a_plain_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_cohort(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="--cohort"):
        read_cohort(tmp_path)


def test_a_misspelt_column_is_pointed_out(read):
    notes = read("patient,perfusion,infarkt,group\na,scans/a.nii,x.nii,ivr\nb,scans/a.nii,,IVR\n").notes
    assert "If it is `infarct`" in notes[0]
    assert "differ only in case" in notes[-1]


def test_an_excluded_row_needs_no_files(read):
    rows = read("patient,perfusion,exclude\na,gone.nii,Withdrew consent\nb,scans/a.nii,no\n").rows
    assert [row.entry.excluded for row in rows] == ["Withdrew consent", None]


@pytest.mark.parametrize(
    ("header", "cells", "groups"),
    [
        ("treatment,tici", "IA,2b IV,2c IA,2a IV,0 IA, ,1 none,3", ["IAR", "IVR", "NR", "NR", None, None, None]),
        ("treatment,recanalised", "IV+IA,yes tPA,1 EVT,no IV,unknown", ["IAR", "IVR", "NR", None]),
        ("maol", "3 0 1 2 NA", ["REC", "OCC", "OCC", None, None]),
        ("group,treatment,tici", "mine,IA,3 ,IA,3", ["mine", "IAR"]),
    ],
)
def test_groups_follow_the_papers_and_unknown_stays_unknown(read, header, cells, groups):
    lines = [f"p{number},scans/a.nii,{row}" for number, row in enumerate(cells.split())]
    entries = [row.entry for row in read("\n".join([f"patient,perfusion,{header}", *lines])).rows]
    assert [entry.group for entry in entries] == groups
    assert all(entry.why_no_group for entry in entries if entry.group is None)
    assert ["grade 2" in entry.excluded for entry in entries if entry.excluded] == [True] * (header == "maol")


def test_an_id_is_one_harmless_folder_and_no_two_share_it():
    ids = ["007", "..", ".", "../x", "a/b", "a\\b", "a%2Fb", "C:", "nul", "a.", "<b>", "Müller 3"]
    names = [folder_name(name) for name in ids]
    assert len(set(names)) == len(ids)
    assert not any(set(name) & set('/\\:<>"|?*') or name[0] == "." or name[-1] == "." for name in names)
    assert (names[0], names[8], names[-1]) == ("007", "%6Eul", "Müller 3")


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    tables.write_table(tmp_path / "t.csv", [{"patient": "=1+1", "ml": -2.5}, {"patient": "007", "ml": float("nan")}])
    assert (tmp_path / "t.csv").read_text() == "patient,ml\n'=1+1,-2.5\n007,\n"
    assert tables.read_table(tmp_path / "t.csv", any, "").rows == [(2, ["=1+1", "-2.5"]), (3, ["007", ""])]


def test_patients_are_picked_by_group_id_person_or_list(read, tmp_path):
    rows = read("patient,person,group,adc\na1,a,X,scans/a.nii\na2,a,X,scans/a.nii\nb,,Y,scans/a.nii\n").rows

    def kept(**options):
        return sorted({"a1", "a2", "b"} - set(Selection(**options).passed_over([row.entry for row in rows])))

    (tmp_path / "list.csv").write_text("patient\nb\n")
    assert kept(group="X", exclude=["a2"]) == ["a1"]
    assert kept(only=["a1,b"]) == ["a1", "b"]
    assert kept(exclude="a") == kept(only=f"@{tmp_path / 'list.csv'}") == ["b"]
    # An array task whose ID came out empty must not run everyone.
    for slip in ({"only": ["c"]}, {"only": [""]}, {"group": "x"}):
        with pytest.raises(InputError, match="matches nobody"):
            kept(**slip)
