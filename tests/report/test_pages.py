"""What a reader takes from a page: each number under its heading, and nothing that wasn't measured."""

import re
from html import unescape
from math import nan

import numpy as np
import pytest
from evolving import small_study
from pandas import DataFrame
from patients import STROKE, analysed
from printing import print_faults

from tissuefate import analyse_evolution
from tissuefate.base.notes import Notes
from tissuefate.image import Grid, Image, Mask
from tissuefate.lesion.rules import RULES
from tissuefate.report import plots
from tissuefate.report.captures import _summary_lines
from tissuefate.report.document import Document
from tissuefate.report.figures import COLOURS, save_figure
from tissuefate.report.outcome import metrics_table, model_report
from tissuefate.report.pages import _environment, ml
from tissuefate.report.patient import patient_report
from tissuefate.report.slices import Scale
from tissuefate.report.tables import crossed, listed
from tissuefate.study.layout import patient_folder
from tissuefate.workflows.experiment import write_tables

NAME = "<i>$a_b$"


def svg_of(figure, folder):
    save_figure(figure, folder / "figure")
    return (folder / "figure.svg").read_text()


@pytest.mark.parametrize(
    ("volume", "text"), [(0.0, "0 mL"), (0.4, "< 1 mL"), (12.6, "13 mL"), (-0.2, "0 mL"), (None, "unknown")]
)
def test_a_small_or_unknown_volume_never_reads_as_none(volume, text):
    assert ml(volume) == text


def test_a_table_shows_intervals_shares_and_gaps():
    table = listed(
        DataFrame(
            [
                {
                    "group": "p",
                    "error_ml": -3.26,
                    "error_ml_low": -9.0,
                    "error_ml_high": 1.0,
                    "coverage": 0.8,
                    "p": 1e-5,
                },
                {
                    "group": "b_c",
                    "error_ml": 2.0,
                    "error_ml_low": nan,
                    "error_ml_high": nan,
                    "coverage": None,
                    "p": nan,
                },
            ]
        )
    )
    assert table.headings == ["Group", "Error (mL)", "Coverage", "p"]
    assert table.cells == [["p", "−3.3 [−9.0, 1.0]", "80 %", "< 0.001"], ["b_c", "2.0", "–", "–"]]


def test_a_missing_cell_doesnt_shift_its_neighbours():
    rows = [{"maps": maps, "score": score} for maps, score in ("ax", "ay", "by")]
    table = crossed(DataFrame(rows), ["maps"], "score", lambda row: row["maps"] + row["score"])
    assert [table.headings, *table.cells] == [["Maps", "x", "y"], ["a", "ax", "ay"], ["b", "–", "by"]]


def test_small_coefficients_keep_their_digits():
    tables = {
        "training": DataFrame([{"group": "g"}]),
        "coefficients": DataFrame([{"group": "g", "c_intercept": 3.9761, "c_cbf": -0.00031234}]),
    }
    shown = model_report(tables).values["terms"]
    assert [shown.headings, *shown.cells] == [["Term", "g"], ["Intercept", "3.976"], ["CBF", "−0.0003123"]]


def test_a_mean_over_fewer_patients_says_so():
    metrics = [("dice", 15, 0.5), ("hausdorff_mm", 10, 56.84)]
    rows = DataFrame({"recipe": "glm", "metric": name, "n": n, "mean": mean, "sd": nan} for name, n, mean in metrics)
    assert metrics_table(rows).cells == [["Dice", "0.500 (–)"], ["Hausdorff (mm)", "56.8 (–), n = 10"]]


def page_of(folder, heading, content, notes, tables=(), figures=(), **values):
    template = _environment().from_string(
        "{% extends 'document.html' %}{% block content %}" + content + "{% endblock %}"
    )
    write_tables(folder, dict(tables))
    results = {"headline": heading, "tables": dict(tables), "notes": notes, "study": None}
    Document(template, dict(figures), values).write(folder, results)
    return (folder / "report.html").read_text()


def test_a_groups_name_stays_text_in_tables_notes_and_figures(tmp_path):
    rows = DataFrame([{"group": NAME, "x": 0.5}])
    figures = {"curve": plots.curves(rows, ["group"], "group", "x", "x")}
    notes = Notes()
    notes.add(f"{NAME} failed.", "failed")
    notes.add("A mere remark.")
    across = crossed(rows, [], "group", lambda row: row["group"])
    content = (
        "{{ section('One', 'a') }}{{ figures('curve') }}{{ section('Two', 'a', across) }}{{ section('Empty', 'b') }}"
    )
    page = page_of(tmp_path, NAME, content, notes, {"a": rows}, figures, across=across)
    assert ("<i>" in page, unescape(page).count(NAME), "Empty" in page) == (False, 5, False)
    assert unescape((tmp_path / "curve.svg").read_text()).count(f">{NAME}</text>") == 2
    verdict = re.search(r'<div class="verdict failed">.*?</div>', page, re.DOTALL)[0]
    assert ("A mere remark" in verdict, "A mere remark" in page) == (False, True)


def test_a_note_shows_code_as_code_and_keeps_an_id_whole(tmp_path):
    notes = Notes()
    notes.add("See `flags` for sub-01's follow-up <b>.")
    page = page_of(tmp_path, "Heading", "", notes)
    assert 'See <code>flags</code> for <span class="id">sub-01</span>&#39;s follow-up &lt;b&gt;.' in page


def test_a_colour_means_one_map_in_every_figure_and_never_a_group(tmp_path):
    def colours(line, *names):
        rows = DataFrame({"panel": "p", line: names, "x": 0.5})
        found = re.findall(r"stroke: (#\w{6})", svg_of(plots.curves(rows, ["panel"], line, "x", "x"), tmp_path))
        return [colour for colour in dict.fromkeys(found) if colour in COLOURS[:5]]

    assert colours("score", "CBF", "MTT")[1:] == colours("score", "MTT") != []
    assert len({*colours("score", "Tmax"), *colours("score", "rTTP")}) == 2
    assert colours("group", "CBF", "NR") == []


def test_wide_and_folded_tables_print_whole(tmp_path):
    def rows(columns):
        numbers = {f"volume_{n}_ml{end}": -123.4 - n for n in range(columns) for end in ("", "_low", "_high")}
        return DataFrame({"patient": f"sub-strokecase{n:04}-ses-{columns:02}", **numbers} for n in range(3))

    tables = {str(columns): rows(columns) for columns in (6, 11, 17, 22)}
    content = "{% for name in tables %}{{ section(name, name, folded=loop.first) }}{% endfor %}"
    page = page_of(tmp_path, "Heading", content, Notes(), tables)
    assert print_faults(tmp_path / "report.html") == []
    (tmp_path / "report.html").write_text(page.replace("@media print", "@media speech"))
    assert "not printed" in print_faults(tmp_path / "report.html")[0]


def test_uniform_mr_tissue_is_mid_grey():
    grid = Grid.upright((1, 4, 4), (5.0, 1.0, 1.0))
    image, brain = Image(np.full(grid.shape, 500.0), grid), Mask(np.ones(grid.shape, bool), grid)
    assert Scale.grey_for(image, brain).paint(image.values).max() == pytest.approx(128, abs=2)


def test_a_patients_page_names_only_the_vessels_that_were_found():
    result = analysed(STROKE)
    grid = result.grid.axial()
    parts = {name: part.resampled_to(grid) for name, part in result.parts.items()}
    parts |= {"left": parts["brain"], "aif": parts["core"]}
    curves = {name: curve for name, curve in result.curves.items() if name != "vein"}
    page = patient_report(result.summary, RULES["rapid"], parts, curves, viewer=False, patient_id=NAME)
    assert ("</i>Artery" in page, "</i>Vein" in page) == (True, False)
    assert (NAME in page, NAME in unescape(page)) == (False, True)


def test_an_archives_summary_keeps_the_doubts_of_the_report():
    summary = analysed(STROKE).summary
    summary = summary | {"core_range_ml": [3.0, 41.0], "scan": summary["scan"] | {"side_is_known": False}}
    text = " ".join(_summary_lines(summary))
    assert "3 to 41 mL" in text
    assert "doesn't establish left and right" in text


def test_a_patients_checks_say_whose_they_are():
    page = (patient_folder(small_study().folder, "=<b>copy") / "checks.html").read_text()
    assert "<h1>What the study uses of =&lt;b&gt;copy</h1>" in page


def test_a_test_that_cant_be_made_shows_no_p(tmp_path):
    analyse_evolution(small_study().folder, tmp_path)
    first = re.search(r"baseline: Mean</td>(.*?)</tr>", (tmp_path / "report.html").read_text())[1]
    cells = [re.sub(r"<.*?>", "", cell) for cell in re.findall(r"<td.*?</td>", first)]
    assert (cells[1::3], cells[2::3]) == (["–"] * 3, ["not testable"] * 3)
