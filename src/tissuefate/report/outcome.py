"""The sections of the reports on models: training, evaluation and the two papers' experiments."""

from collections.abc import Callable, Mapping
from operator import itemgetter

from . import plots
from .document import Section
from .pages import number
from .tables import Row, Rows, Table, bracketed, crossed, listed, shown, split, words

Tables = Mapping[str, Rows]

_BRACKETS = "Brackets hold 95 % intervals from bootstrapping patients, where there are at least five."
_GROUPS = "Each group has its own patients and model, so differences between groups are only associations."
_VOLUMES = (("predicted_ml", "Predicted"), ("true_ml", "True"))
_LIMITS = "The lines of a Bland-Altman plot are the mean difference ± 1.96 SD."


def fitted_sections(tables: Tables) -> list[Section]:
    importance = tables.get("importance", ())
    outliers = (
        " Outliers are the shares of each class beyond 1.5 interquartile ranges in some map; unless --trim says "
        "otherwise, they stay where removing them would take over half of the infarct."
    )
    return [
        Section(
            "Training sample",
            "Voxels of the models' grid." + outliers * ("trimmed" in tables["training"][0]),
            listed(tables["training"]),
        ),
        Section(
            "Thresholds",
            "On the training sample; Table 2 of Peerlings et al.",
            listed(tables.get("thresholds", ()), ("threshold",), youden="Youden's index"),
        ),
        Section(
            "Coefficients",
            "In the sign of Table 3 of Peerlings et al.: P = 1 / (1 + e^z), with z the intercept plus each "
            "coefficient times its feature, so a negative coefficient raises the risk. Their TTP is our Tmax.",
            _coefficients(tables.get("coefficients", ())),
        ),
        Section(
            "Which features matter",
            "Each feature's share of the trees' total gain. Correlated features divide their credit between them.",
            figures={"importance": plots.bars(importance)} if importance else {},
        ),
    ]


def evaluation_sections(tables: Tables) -> list[Section]:
    return [
        Section(
            "Scores",
            "Mean Dice, and the error of the recipe's own volume: predicted minus true. Coverage is the share of true "
            f"volumes within their 80 % interval. {_BRACKETS} {_GROUPS}",
            listed(tables["summary"]),
        ),
        Section("Volumes", _LIMITS, figures={"volumes": plots.volumes(tables["scores"], ["recipe"], *_VOLUMES)}),
        _calibration(tables, "recipe"),
        Section(
            "Every metric",
            "Mean (standard deviation) over all groups. These judge the mask, whose volume can differ widely from a "
            "recipe's own. The ISLES metrics are on each reference mask's own grid, against the untouched mask.",
            _metrics(tables["metrics"], itemgetter("recipe")),
        ),
    ]


def probability_sections(tables: Tables) -> list[Section]:
    scores, errors, panels = tables["scores"], tables["volume_errors"], ["maps", "group"]
    # The pooled rows come last.
    last = {row["maps"]: row["group"] for row in errors}
    main = [row for row in scores if row["recipe"] in ("threshold", "logistic")]
    signed = [
        {name: row[name] for name in ("maps", "group", "n")}
        | {"difference_ml": row["difference"], "difference_ml_low": row["low"], "difference_ml_high": row["high"]}
        | {"t": row["t"], "p": row["p"]}
        for row in tables["paired_tests"]
        if (row["recipe"], row["error"]) == ("threshold", "signed")
    ]
    chosen = [{name: row[name] for name in row if name != "chosen"} for row in tables["thresholds"] if row["chosen"]]
    error = "Predicted minus true (mL)"
    return [
        Section(
            "Does the paper's finding hold?",
            f"On the test third, pooled: {len(split(scores, 'patient'))} scans. Precision-recall holds if the "
            "probability has a larger area than every parameter in every group. The errors are medians of predicted "
            "minus true volume, and the probability's should be at most half of the threshold's.",
            listed(tables["finding"]),
        ),
        Section(
            "Volume errors",
            "Predicted minus true, pooled. The subtracted thresholds and the one-parameter models are controls: they "
            f"tell the gain from subtracting the other hemisphere apart from that of combining maps. {_BRACKETS}",
            listed([row for row in errors if row["group"] == last[row["maps"]]], ("group",)),
        ),
        Section(
            "Volume errors in each group",
            f"A point is one test scan. {_GROUPS}",
            listed([row for row in errors if row["group"] != last[row["maps"]]]),
            {"volume_errors": plots.boxes(scores, panels, "recipe", "volume_error_ml", error)},
            folded=True,
        ),
        Section(
            "Paired t-tests",
            "The thresholds' signed error minus the logistic model's, as in the paper, with its 95 % interval; "
            "uncorrected. paired_tests.csv has the absolute error and the controls too.",
            listed(signed),
        ),
        Section(
            "Precision and recall",
            f"Over the parenchyma of the test patients' affected hemispheres. The table has the areas. {_BRACKETS}",
            crossed(tables["average_precision"], panels, itemgetter("score"), lambda row: bracketed(row, "area")),
            {"precision_recall": plots.curves(tables["precision_recall"], panels, "score", "recall", "precision")},
        ),
        Section(
            "Predicted against true volumes",
            _LIMITS,
            figures={
                f"volumes_{maps}": plots.volumes(rows, ["maps", "recipe"], *_VOLUMES)
                for maps, rows in split(main, "maps").items()
            },
        ),
        _calibration(tables, "maps"),
        Section(
            "ROC curves",
            "On the training sample.",
            figures={
                "roc": plots.curves(tables["roc"], panels, "score", "false_positive_rate", "sensitivity", diagonal=True)
            },
        ),
        *fitted_sections({**tables, "thresholds": chosen}),
    ]


def classifier_sections(tables: Tables, best: str, pictures: Mapping[str, str]) -> list[Section]:
    single = [row for row in tables["scores"] if row["recipe"].count("/") == 1]
    settings = sorted(tables["classifiers"], key=itemgetter("group", "classifier", "sampling"))
    anova = (
        "Type III tests of Dice. Where Mauchly's test rejects sphericity or can't be made, p is corrected by "
        "Greenhouse and Geisser's epsilon, which multiplies both degrees of freedom."
    )
    pairs = "Dice of the first minus the second, Bonferroni-corrected within each factor, for the significant effects."
    sections = [
        Section(
            "Dice of the 18 settings",
            f"Mean (standard deviation) of n held-out scans, by normalisation; Table 2 of Winder et al. {_GROUPS}",
            _dice(settings, "classifier", "sampling"),
        ),
        Section(
            "One patient",
            "The patient with the median Dice, under hemisphere normalisation and balanced sampling; the paper's "
            "Figure 2. The final infarct is yellow and the prediction pink. The patient's left is on the right.",
            pictures=pictures,
        ),
        Section(
            "Dice of single parameters",
            "A threshold on one map, by normalisation; the paper's Table 3 and Figure 3.",
            _dice(tables["baselines"], "parameter"),
            {"baselines": plots.boxes(single, ["group"], "recipe", "dice", "Dice")},
        ),
    ]
    for name, kind in (("classifiers", "the 18 settings"), ("baselines", "single parameters")):
        effects = listed(tables[f"anova_{name}"], ("p_uncorrected", "p_greenhouse_geisser"))
        tested = listed(
            [row for row in tables[f"post_hoc_{name}"] if row["omnibus_significant"]], ("omnibus_significant",)
        )
        sections += [
            Section(f"ANOVA of {kind}", anova, effects),
            Section(f"Pairs among {kind}", pairs, tested, folded=len(tested) > 10),
        ]
    return [
        *sections,
        Section(
            f"The leading setting: {best}",
            "It was picked on these very scores, so they flatter it a little.",
            _metrics(tables["metrics"], lambda _: "Mean (standard deviation)"),
        ),
        Section("Dice and lesion size", "For the leading setting.", listed(tables["lesion_size"])),
        Section(
            "Other sampling seeds",
            "The forest with hemisphere normalisation and balanced sampling.",
            listed(tables["seeds"]),
        ),
    ]


def _calibration(tables: Tables, by: str) -> Section:
    figure = plots.curves(tables["calibration"], [by], "group", "predicted", "observed", diagonal=True)
    text = "The share of voxels that infarcted, against their predicted probability. A point may rest on few voxels: "
    return Section("Calibration", text + "calibration.csv counts them.", figures={"calibration": figure})


def _coefficients(rows: Rows) -> Table:
    """One model can have twenty terms, so they run down the page. An experiment has many models and few terms."""
    terms = [
        {"maps": row.get("maps"), "group": row["group"], "term": name[2:], "value": shown(value, name)}
        for row in rows
        for name, value in row.items()
        if name.startswith("c_")
    ]
    if rows and "maps" in rows[0]:
        return crossed(terms, ["maps", "group"], lambda term: words(term["term"]), itemgetter("value"))
    return crossed(terms, ["term"], itemgetter("group"), itemgetter("value"))


def _dice(rows: Rows, *factors: str) -> Table:
    return crossed(
        rows,
        ["group", "n", *factors],
        lambda row: words(row["normalisation"]),
        lambda row: f"{number(row['dice'], 3)} ({number(row['sd'], 3)})",
    )


def _metrics(rows: Rows, across: Callable[[Row], str]) -> Table:
    """A metric is undefined for some masks, as a distance is for an empty one, so a smaller n is given."""
    most = max(row["n"] for row in rows)

    def cell(row: Row) -> str:
        fewer = f", n = {row['n']}" * (row["n"] < most)
        return f"{shown(row['mean'], row['metric'])} ({shown(row['sd'], row['metric'])}){fewer}"

    return crossed(rows, ["metric"], across, cell)
