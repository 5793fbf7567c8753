"""The sections of the reports on models: training, evaluation and the two papers' experiments."""

from collections.abc import Mapping

from . import outcome_figures as draw
from .document import Rows, Section

Tables = Mapping[str, Rows]

_BRACKETS = "Brackets hold 95 % intervals from bootstrapping patients, where there are at least five."
_ERROR = "Predicted minus true (mL)"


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
            tables["training"],
        ),
        Section("Thresholds", "On the training sample; Table 2 of Peerlings et al.", tables.get("thresholds", ())),
        Section(
            "Coefficients",
            "In the sign of Table 3 of Peerlings et al.: P = 1 / (1 + e^z), with z the intercept plus each "
            "coefficient times its feature. Their TTP is our Tmax.",
            tables.get("coefficients", ()),
        ),
        Section(
            "Which features matter",
            "Each feature's share of the trees' total gain. Correlated features divide their credit between them.",
            figures={"importance": draw.bars(importance)} if importance else {},
        ),
    ]


def evaluation_sections(tables: Tables) -> list[Section]:
    return [
        Section(
            "Scores",
            f"Mean Dice, and the error of the recipe's own volume. Coverage is the share of true volumes within their "
            f"80 % interval. {_BRACKETS}",
            tables["summary"],
        ),
        Section("Volumes", figures={"volumes": draw.volumes(tables["scores"], ["recipe"])}),
        _calibration(tables, ["recipe"], "group"),
        Section(
            "Every metric",
            "Over all groups. Those named isles are on each reference mask's own grid, against the untouched mask.",
            tables["metrics"],
        ),
    ]


def probability_sections(tables: Tables) -> list[Section]:
    scores, panels = tables["scores"], ["maps", "group"]
    last = {row["maps"]: row["group"] for row in tables["volume_errors"]}
    pooled = [row for row in tables["volume_errors"] if row["group"] == last[row["maps"]]]
    main = [row for row in scores if row["recipe"] in ("threshold", "logistic")]
    paired = {
        f"volumes_{maps}": draw.volumes(rows, ["maps", "recipe"]) for maps, rows in draw.split(main, "maps").items()
    }
    roc = draw.curves(tables["roc"], panels, "score", "false_positive_rate", "sensitivity", diagonal=True)
    return [
        Section(
            "Does the paper's finding hold?",
            "On the test third, pooled. Precision-recall holds if the probability has a larger area than every "
            "parameter in every group. Halved says whether it at least halves the thresholds' median volume error.",
            tables["finding"],
        ),
        Section(
            "Volume errors",
            f"Predicted minus true, pooled. The subtracted thresholds and the one-parameter models are controls: they "
            f"tell the gain from subtracting the other hemisphere apart from that of combining maps. {_BRACKETS}",
            pooled,
            {"volume_errors": draw.boxes(scores, panels, "recipe", "volume_error_ml", _ERROR)},
        ),
        Section("Volume errors in each group", rows=tables["volume_errors"], folded=True),
        Section(
            "Paired t-tests",
            "The thresholds' signed error minus the logistic model's, in mL, as in the paper; uncorrected. "
            "paired_tests.csv has the absolute error and the controls too.",
            [row for row in tables["paired_tests"] if (row["recipe"], row["error"]) == ("threshold", "signed")],
        ),
        Section(
            "Precision and recall",
            "Over the parenchyma of the test patients' affected hemispheres. The table has the areas.",
            tables["average_precision"],
            {"precision_recall": draw.curves(tables["precision_recall"], panels, "score", "recall", "precision")},
            folded=True,
        ),
        Section("Scatter and Bland-Altman plots", figures=paired),
        _calibration(tables, ["maps"], "group"),
        Section("ROC curves", "On the training sample.", figures={"roc": roc}),
        *fitted_sections({**tables, "thresholds": [row for row in tables["thresholds"] if row["chosen"]]}),
    ]


def classifier_sections(tables: Tables, best: str, pictures: Mapping[str, str]) -> list[Section]:
    single = [row for row in tables["scores"] if row["recipe"].count("/") == 1]
    anova = (
        "Type III tests of Dice. Where Mauchly's test rejects sphericity or can't be made, p is corrected by "
        "Greenhouse and Geisser's epsilon, which multiplies both degrees of freedom."
    )
    pairs = "Differences in Dice, Bonferroni-corrected within each factor, for the significant effects."
    sections = [
        Section(
            "Dice of the 18 settings",
            "Mean (standard deviation), held out; Table 2 of Winder et al.",
            _wide(tables["classifiers"], "classifier"),
        ),
        Section(
            "One patient",
            "The patient with the median Dice, under hemisphere normalisation and balanced sampling; the paper's "
            "Figure 2. The final infarct is yellow and the prediction pink. The patient's left is on the right.",
            pictures=pictures,
        ),
        Section(
            "Dice of single parameters",
            "The paper's Figure 3 and Table 3.",
            _wide(tables["baselines"], "parameter"),
            {"baselines": draw.boxes(single, ["group"], "recipe", "dice", "Dice")},
        ),
    ]
    for name in ("classifiers", "baselines"):
        hidden = ("p_uncorrected", "p_greenhouse_geisser")
        effects = [{key: row[key] for key in row if key not in hidden} for row in tables[f"anova_{name}"]]
        tested = [row for row in tables[f"post_hoc_{name}"] if row["omnibus_significant"]]
        sections += [
            Section(f"ANOVA of the {name}", anova, effects),
            Section(f"Pairs of {name}", pairs, tested, folded=True),
        ]
    picked = "It was picked on these very scores, so they flatter it a little."
    return [
        *sections,
        Section(f"The leading setting: {best}", picked, tables["metrics"]),
        Section("Dice and lesion size", "Spearman's correlation, for the leading setting.", tables["lesion_size"]),
        Section(
            "Other sampling seeds", "The forest with hemisphere normalisation and balanced sampling.", tables["seeds"]
        ),
    ]


def _calibration(tables: Tables, by: list[str], line: str) -> Section:
    figure = draw.curves(tables["calibration"], by, line, "predicted", "observed", diagonal=True)
    text = "The share of voxels that infarcted, against their predicted probability."
    return Section("Calibration", text, figures={"calibration": figure})


def _wide(rows: Rows, kind: str) -> Rows:
    return [
        {"group": some[0]["group"], kind: some[0][kind]}
        | {
            f"{row.get('sampling', '')} {row['normalisation']}".strip(): f"{row['dice']:.3f} ({row['sd']:.3f})"
            for row in sorted(some, key=lambda row: row.get("sampling", ""))
        }
        for some in draw.split(rows, "group", kind).values()
    ]
