"""A study's own report. Every cohort report extends templates/cohort.html, which says who is in and who is out."""

from collections.abc import Sequence

from ..patient.folder import PatientFolder
from ..stats.groups import TESTS, GroupComparison
from ..study.layout import THUMBNAIL, Entry, patient_folder, patient_link
from ..study.study import Study
from .pages import render
from .slices import data_url


def study_report(study: Study, characteristics: Sequence[GroupComparison]) -> str:
    """The worst quality comes first."""
    rows: list[tuple[Entry, PatientFolder, str]]
    rows = [(out.entry, out.stored, out.status) for out in study.left_out if out.stored]
    rows += [(patient.entry, patient.stored, "accepted" if patient.id in study.accepted else "in") for patient in study]
    cards = []
    for entry, record, status in sorted(rows, key=lambda row: ("failed", "review", "ok").index(row[1].quality)):
        url = None
        if THUMBNAIL in record.files:
            url = data_url((patient_folder(study.folder, entry.id) / THUMBNAIL).read_bytes())
        cards.append(
            {"entry": entry, "record": record, "status": status, "link": patient_link(entry.id), "picture": url}
        )
    return render("study.html", study=study, cards=cards, characteristics=characteristics, tests=TESTS)
