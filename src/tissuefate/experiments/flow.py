"""The patient flow: how many scans reach each stage, and why the others don't."""

from collections import Counter

import pandas as pd

from ..study import Standing, Study

ANALYSED = "Analysed"
# Each stage, and the statuses of those who don't reach it.
_STAGES = {
    "Eligible": ("excluded", "not picked"),
    "Prepared": ("not prepared",),
    "Passed quality control": ("failed",),
    "Passed review": ("rejected", "waiting"),
    ANALYSED: ("unsuitable",),
}
_STAGE_OF = {status: stage for stage, statuses in _STAGES.items() for status in statuses}


def patient_flow(study: Study) -> pd.DataFrame:
    """A row for each stage and reason: ``lost`` scans fall out for that reason, and ``scans`` reach the stage."""
    left = len(study) + len(study.left_out)
    rows = [{"stage": "In the cohort", "scans": left, "reason": "", "lost": 0}]
    lost = {
        stage: Counter(_cause(out) for out in study.left_out if _STAGE_OF[out.status] == stage) for stage in _STAGES
    }
    if any(patient.has_infarct for patient in study):
        lost["With a final infarct mask"] = Counter("No infarct mask." for patient in study if not patient.has_infarct)
    for stage, reasons in lost.items():
        left -= reasons.total()
        listed = reasons.most_common() or [("", 0)]
        rows += [{"stage": stage, "scans": left, "reason": reason, "lost": count} for reason, count in listed]
    return pd.DataFrame(rows)


def left_out_rows(study: Study) -> pd.DataFrame:
    return pd.DataFrame(
        {"patient": out.id, "status": out.status, "stage_missed": _STAGE_OF[out.status], "reason": out.reason}
        for out in study.left_out
    )


def _cause(out: Standing) -> str:
    """A failure's findings, without the advice that follows each."""
    if out.status == "failed" and out.stored:
        return " ".join(reason.split(". ")[0].rstrip(".") + "." for reason in out.stored.reasons)
    return out.reason
