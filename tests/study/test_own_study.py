"""``table`` and ``compare thresholds``, on synthetic maps whose infarcts follow planted thresholds."""

import html
import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import PIL.Image
import pytest
from matplotlib.text import Text
from planted_thresholds import GRID, write_cohort
from scipy import stats
from sklearn.metrics import roc_auc_score
from studies import accepted_study

import tissuefate as tf
from tissuefate.anatomy.atlas import AtlasFit
from tissuefate.experiments.scan_rows import Column
from tissuefate.experiments.table_one import table_one
from tissuefate.image import Image, Transform
from tissuefate.io.labels import read_label_names
from tissuefate.outcome.case import core_for
from tissuefate.report.thresholds import terminal_lines
from tissuefate.stats.thresholds import Search, tally
from tissuefate.study.cohort import read_cohort
from tissuefate.study.decisions import log_decision
from tissuefate.study.repairs import scans_hash, store_repair

TEXT = '=1+1, <b>"$x$"</b>'
OWN = {
    "centre": ["North"] * 7 + [TEXT] * 6,
    "record number": [str(123456789012345 + n) for n in range(12)] + [""],
    "core_ml": list(range(13)),
    "mrs": [0, 1, 2] * 4 + [""],
    "age": list(range(60, 73)),
    "exclude": [""] * 11 + [f"moved away {TEXT}", ""],
}


def front_and_back(image, brain, notes, labels):
    """In the place of the atlas's registration: MNI space is the world, and white matter lies deep."""
    x, y, _ = np.moveaxis(GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1)), -1, 0)
    regions, white = (Image(values, GRID).within(brain) for values in (1 + (y < 0), np.abs(x) < 40))
    return AtlasFit(Transform(np.eye(4), "mni", "scan"), regions, white, {1: "front", 2: "back"})


@contextmanager
def quickly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tissuefate.workflows.prepare.run_jobs", lambda work, tasks, **_: enumerate(map(work, tasks)))
        patch.setattr("tissuefate.study.preparation.patient.fit_atlas", front_and_back)
        yield


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    cohort = write_cohort(folder, [("REC", "rcbf", 0.22)] * 6 + [("OCC", "tmax", 8.5)] * 7, **OWN)
    with quickly():
        study = accepted_study(cohort, folder / "study")
    assert len(study) == 12
    return study


@pytest.fixture(scope="module")
def tabulated(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table") / "out"
    measure = ["tmax>8", "rcbf<34%", "rcbf<30% and tmax>6", "tmax>9 and tmax<12", "tmax<2"]
    return tf.tabulate_study(planted, folder, measure=measure, rows=["Age", "mrs", "hir"], by="centre"), folder


def voxels(patient, name):
    return nibabel.load(patient.folder / f"{name}.nii.gz").get_fdata()


def test_the_table_agrees_with_the_stored_images_and_explains_every_column(planted, tabulated):
    table, dictionary = (pd.read_csv(tabulated[1] / f"{name}.csv") for name in ("table", "dictionary"))
    assert list(table["patient"]) == [patient.id for patient in planted]
    assert list(dictionary["column"]) == list(table)
    assert dictionary["meaning"].notna().all()
    for patient, row in zip(planted, table.itertuples(), strict=True):
        core, penumbra, infarct = (voxels(patient, name) > 0 for name in ("core", "penumbra", "followup/infarct"))
        tmax = voxels(patient, "tmax")
        counts = [core.sum(), infarct.sum() - core.sum(), (penumbra & ~infarct).sum()]
        found = [row.core_ml, row.infarct_growth_ml, row.penumbra_salvaged_ml]
        assert found == pytest.approx(np.multiply(counts, GRID.voxel_ml), abs=0.02)
        assert row.hir == pytest.approx((tmax > 10).sum() / (tmax > 6).sum(), abs=0.06)
        assert row.measured_tmax_under_2_ml == pytest.approx((tmax < 2).sum() * GRID.voxel_ml, abs=2)
        band_ml = ((tmax > 9) & (tmax < 12)).sum() * GRID.voxel_ml
        assert row.measured_tmax_over_9_and_tmax_under_12_ml == pytest.approx(band_ml, rel=0.3)


def test_a_measure_is_cleaned_as_the_built_in_volumes_are(tabulated, study, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "released")
    scans = (tf.Study.open(folder, include_review=True) for folder in (study.folder, tmp_path / "released"))
    others = [tf.tabulate_study(one, measure=["tmax>8", "rcbf<34%"]).tables["table"] for one in scans]
    for table in (tabulated[0].tables["table"], *others):
        assert table["tmax_over_8_ml"].min() > 0
        assert list(table["measured_tmax_over_8_ml"]) == list(table["tmax_over_8_ml"])
        assert list(table["measured_rcbf_under_34_ml"]) == list(table["rcbf_under_34_ml"])
    default, released = (table.iloc[0] for table in others)
    summary = json.loads((study.folder / "patients" / default["patient"] / "summary.json").read_text())
    assert [default["computed_core_low_ml"], default["computed_core_high_ml"]] == summary["core_range_ml"]
    assert default["conventional_hypoperfused_ml"] == summary["conventional"]["hypoperfused_ml"]
    # The ranges describe no drawn mask, and the released study's was of another kind.
    assert pd.isna([default["core_low_ml"], released["computed_core_low_ml"], released["cbv_index"]]).all()
    assert (released["hypoperfused_ml"], released["conventional_hypoperfused_ml"]) == (76.59, 62.12)


def test_own_columns_keep_their_values_and_reach_the_report_only_by_name(tabulated, rows_of):
    rows, page = rows_of(tabulated[1] / "table.csv"), (tabulated[1] / "report.html").read_text()
    assert [row["record number"] for row in rows] == [*OWN["record number"][:11], ""]
    assert (rows[3]["core_ml_own"], rows[-1]["centre"]) == ("3", f"'{TEXT}")
    assert ("123456789" in page, '<b>"' in page, TEXT in html.unescape(page)) == (False, False, True)
    assert TEXT in html.unescape((tabulated[1] / "flow.svg").read_text())


def test_the_flow_accounts_for_every_scan(planted):
    found = tf.tabulate_study(planted.without(lambda patient: "Too young." * (patient.id == "p0")), exclude="p1,p2")
    flow = found.tables["flow"].groupby("stage", sort=False).agg({"scans": "first", "lost": "sum"})
    assert flow.loc[["In the cohort", "Eligible", "Analysed"]].to_numpy().tolist() == [[13, 0], [10, 3], [9, 1]]
    assert sorted(found.tables["left_out"]["patient"]) == ["p0", "p1", "p11", "p2"]


def test_volumes_by_region_add_up_and_follow_an_own_atlas(planted, tabulated, tmp_path):
    table, regional = (tabulated[0].tables[name] for name in ("table", "by_region"))
    sums = regional.groupby(["lesion", "kind", "patient"], sort=False)["volume_ml"].sum()
    for lesion in ("core", "infarct", "measured_tmax_over_8"):
        for kind in ("tissue", "atlas"):
            assert sums[lesion][kind].tolist() == pytest.approx(table[f"{lesion}_ml"].tolist(), abs=0.02)

    # A box at 2 mm over x from -44 to -20, y from -24 to 0 and z from -10 to 20, with x running right to left.
    affine = np.array([[-2.0, 0, 0, -21], [0, 2, 0, -23], [0, 0, 2, -9], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(np.full((12, 12, 15), 7, np.uint8), affine), tmp_path / "box.nii.gz")
    (tmp_path / "box.txt").write_text("7|BX|the box|1\n")
    found = tf.tabulate_study(planted, atlas=tmp_path / "box.nii.gz", only="p7").tables["by_region"]
    volumes = found.query("lesion == 'infarct'").set_index("region")["volume_ml"]
    points = planted["p7"].infarct().mask.points()
    inside = ((points > [-44, -24, -10]) & (points < [-20, 0, 20])).all(axis=1)
    assert 0 < inside.mean() < 1
    assert [volumes["the box"], volumes["unlabelled"]] == pytest.approx(np.bincount(~inside) * GRID.voxel_ml)
    assert volumes["white"] == pytest.approx((np.abs(points[:, 0]) < 40).sum() * GRID.voxel_ml)


@pytest.mark.parametrize(
    "text",
    ["index\tname\tcolor\n3\tleft MCA\t#ff00aa000\n", "3,left MCA\n", "# LUT\n3  left MCA  12 0 0\n", '3 1 "left MCA"'],
)
def test_label_names_are_read_from_the_usual_lists(text, tmp_path):
    (tmp_path / "a.b.tsv").write_text(text)
    assert read_label_names(tmp_path / "a.b.nii.gz") == {3: "left MCA"}


def test_table_1_counts_people_once_and_gives_medians_for_skewed_values():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"person": list(map(str, range(60))), "arm": ["a", "b"] * 29 + [None] * 2})
    people = people.assign(even=rng.uniform(size=60), skewed=rng.lognormal(size=60), grade=rng.integers(3, size=60))
    columns = {name: Column(name, "", "") for name in people}
    scans = pd.concat([people, people[:5], people[:1].assign(arm="b", even=99.0)], ignore_index=True)
    found = table_one(scans, columns, ["even", "skewed", "grade"], "arm").set_index(["column", "group"]).sort_index()
    assert found.loc["person", "n"].to_dict() == {"Overall": 60, "a": 29, "b": 29, "Unknown": 2}
    even, skewed, grade = (found.loc[[(name, "Overall")]].iloc[0] for name in ("even", "skewed", "grade"))
    a, b = (people[people["arm"] == arm] for arm in "ab")
    assert (even["shown"], skewed["shown"], grade["shown"]) == ("mean", "median", "count")
    assert [even["mean"], skewed["q3"]] == pytest.approx([people["even"].mean(), people["skewed"].quantile(0.75)])
    assert grade["count"] == (people["grade"] == 0).sum()
    expected = [
        stats.ttest_ind(a["even"], b["even"]).pvalue,
        stats.kruskal(a["skewed"], b["skewed"]).pvalue,
        stats.chi2_contingency(pd.crosstab(people["arm"], people["grade"])).pvalue,
    ]
    assert [even["p"], skewed["p"], grade["p"]] == pytest.approx(expected)
    with pytest.raises(tf.InputError, match="--by: even has 61 different values"):
        table_one(scans, columns, [], "even")


@pytest.fixture(scope="module")
def searched(planted):
    return tf.compare_thresholds(planted)


def test_planted_thresholds_are_recovered_and_beat_the_conventional_ones(searched):
    optimal = searched.tables["optimal"].set_index(["group", "map", "tissue"])
    for tissue in ("all", "grey", "white"):
        for group, name, truth, step in (("REC", "rcbf", 22, 0.5), ("OCC", "tmax", 8.5, 0.1)):
            row = optimal.loc[group, name, tissue]
            assert row["low"] <= truth <= row["high"] < row["low"] + 6 * step
            assert row["threshold"] == pytest.approx(truth, abs=step)
            assert min(row["auc"], row["dice"]) > 0.97 > 0.9 > row["conventional_dice"]
    options = searched.tables["options"].set_index("group")
    assert options.loc["OCC"].tolist() == ["hypoperfused", "tmax>8.5"]
    assert options.loc["REC", "region"] == "core"
    applied = searched.tables["applied"].set_index(["threshold", "group"])
    assert (applied.loc["best", "dice"] > 0.9).all()
    assert (applied.loc["conventional", "volume_error_ml"] > 5).all()


def test_the_printed_option_applies_the_threshold_to_a_cohort_until_it_is_dropped(planted, searched, cli, tmp_path):
    option, condition = re.search(r'Group OCC, if .*: (\S+) "(.*)"', "\n".join(terminal_lines(searched))).groups()
    rows, origins = [], []
    for options in ([option, condition], [], [option, ""]):
        with quickly():
            assert (
                cli("prepare", planted.folder.parent / "cohort.csv", "-o", tmp_path, "--only", "p8", *options).status
                == 0
            )
        study = tf.Study.open(tmp_path, include_review=True)
        rows.append(tf.tabulate_study(study, measure=condition).tables["table"].iloc[0])
        origins.append(core_for(study["p8"], "computed"))
    for row in rows[:2]:
        assert row["hypoperfused_ml"] == row["measured_tmax_over_8_5_ml"] == pytest.approx(row["infarct_ml"], rel=0.05)
        assert row["rule"] == "rapid with hypoperfused if tmax>8.5"
    assert rows[2]["hypoperfused_ml"] == rows[2]["tmax_over_6_ml"]
    # A model refuses a core of another origin.
    assert origins[0] != origins[2] == "the rule rapid"


def test_the_table_and_the_flow_show_the_review(planted, tmp_path):
    folder = shutil.copytree(planted.folder.parent, tmp_path / "copy") / "study"
    tf.decide(folder, ["p0"], "reject", "Motion")
    artefact = planted["p1"].folder / "core.nii.gz"
    (row,) = (row for row in read_cohort(folder.parent / "cohort.csv").rows if row.entry.id == "p1")
    file = store_repair(folder, "p1", "ignore", artefact.read_bytes())
    log_decision(folder, "p1", "repair", repair="ignore", file=file, made_on=scans_hash(row, "ignore"))
    with quickly():
        tf.prepare_study(folder.parent / "cohort.csv", folder, only="p1")
    tables = tf.tabulate_study(tf.decide(folder, ["p1"], "accept"), measure="tmax>6").tables
    row = tables["table"].set_index("patient").loc["p1"]
    assert row[["review", "repaired", "given", "core_ml"]].tolist() == ["accepted", "ignore", "ignore", 0]
    assert row["measured_tmax_over_6_ml"] == row["hypoperfused_ml"] == planted["p1"].volumes["penumbra_ml"]
    assert tables["table"]["repaired"].count() == 1
    assert ["Passed review", 11, "Rejected at review: Motion", 1] in tables["flow"].to_numpy().tolist()


def test_the_search_stays_within_a_condition_and_prints_the_option(planted, searched, cli, tmp_path):
    finished = cli("compare", "thresholds", planted.folder, "-o", tmp_path, "--within", "tmax>14", "--group", "REC")
    assert re.search(r'--core-if "r?cbf<[\d.%]+ and tmax>14"', finished.out)
    optimal, whole = pd.read_csv(tmp_path / "optimal.csv"), searched.tables["optimal"]
    assert optimal.query("map == 'tmax'")["low"].min() >= 14
    assert optimal["auc"][0] < whole.query("group == 'REC'")["auc"].iloc[0] - 0.1


def test_the_search_agrees_with_scikit_learn_and_never_sees_the_held_out_person():
    rng, candidates = np.random.default_rng(0), np.arange(20.0, 0, -1)
    values = rng.integers(1, 21, (7, 400)).astype(np.float32)
    fates = values + rng.normal(0, 3, values.shape) > 12
    fates[:2] = values[:2] > 3
    volumes, people = np.array([tally(*pair, candidates) for pair in zip(values, fates, strict=True)]), list("aabcdef")
    search = Search(candidates, volumes, people)
    assert search.estimate()["auc"] == pytest.approx(roc_auc_score(fates.ravel(), values.ravel()))
    merits = {
        "dice": lambda marked: (marked & fates).sum() / (marked.sum() + fates.sum()),
        "youden": lambda marked: marked[fates].mean() - marked[~fates].mean(),
        "volume": lambda marked: -np.abs(marked.sum(axis=1) - fates.sum(axis=1)).mean(),
    }
    for name, merit in merits.items():
        best = Search(candidates, volumes, people, name).estimate()["threshold"]
        assert merit(values > best) == pytest.approx(max(merit(values > value) for value in candidates))
    others = Search(candidates, volumes[2:], people[2:]).estimate()["threshold"]
    assert candidates[search.held_out()[:2]].tolist() == [others] * 2 != [search.estimate()["threshold"]] * 2
    assert np.isnan(Search(candidates, volumes[:5], people[:5]).estimate()["low"])
    assert np.isnan(Search(candidates, volumes * [[1], [0]], people).estimate()["threshold"])


def test_every_figure_is_saved_three_ways_and_can_be_read_at_a_journals_width(tabulated, searched):
    folder = tabulated[1]
    assert (folder / "flow.pdf").read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in (folder / "flow.pdf").read_bytes()
    with PIL.Image.open(folder / "flow.png") as picture:
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    for figure in (tabulated[0].figures | searched.figures).values():
        smallest = min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text())
        assert smallest * (180 / 25.4) / figure.get_figwidth() > 6.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("table", "--row", "agee"), "--row: there is no column 'agee'. Choose from: patient, person, group, age"),
        (("table", "--by", "site"), "record number"),
        (("table", "--measure", "tmax>>6"), "rmtt (%), tmax (s)"),
        (("table", "--measure", "cbv<2"), "needs CBV, which no patient has. The study's maps are: cbf, rcbf, tmax."),
        (("compare thresholds", "--within", "flow<3"), "rmtt (%), tmax (s)"),
        (("compare thresholds", "--within", "adc<620"), "No ADC map, which --within needs."),
        (("compare thresholds", "--within", "tmax>50"), "no threshold can be found"),
        (("compare thresholds", "--criterion", "best"), "Choose from: dice, youden, volume"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_the_choices(planted, cli, tmp_path, arguments, message):
    finished = cli(*arguments[0].split(), planted.folder, "-o", tmp_path / "out", *arguments[1:])
    assert (finished.status, message in finished.err, (tmp_path / "out").exists()) == (2, True, False), finished.err


def test_another_reading_is_not_mistaken_for_the_stored_one(study):
    with pytest.raises(tf.InputError, match="maps that a study was prepared with"):
        tf.tabulate_study(study.conventional())
