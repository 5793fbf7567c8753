"""A study's own report. Every cohort report extends templates/cohort.html, which says who is in and who is out."""

from collections.abc import Sequence

from ..stats.groups import TESTS, GroupComparison
from ..study.layout import THUMBNAIL, patient_folder, patient_link
from ..study.study import Study
from .pages import render
from .slices import jpeg_url


def study_report(study: Study, characteristics: Sequence[GroupComparison]) -> str:
    """The worst quality comes first."""
    failed = [(out.entry, out.record) for out in study.left_out if out.record]
    included = sorted(((patient.entry, patient.record) for patient in study), key=lambda pair: pair[1].quality == "ok")
    cards = []
    for entry, record in failed + included:
        url = None
        if THUMBNAIL in record.files:
            url = jpeg_url((patient_folder(study.folder, entry.id) / THUMBNAIL).read_bytes())
        cards.append({"entry": entry, "record": record, "link": patient_link(entry.id), "picture": url})
    return render("study.html", study=study, cards=cards, characteristics=characteristics, tests=TESTS)
