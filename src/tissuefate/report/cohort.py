"""A study's own report. Every cohort report extends templates/cohort.html, which says who is in and who is out."""

import base64
from collections.abc import Sequence
from importlib.metadata import version

from ..stats.groups import TESTS, GroupComparison
from ..study.layout import THUMBNAIL, patient_folder, patient_link
from ..study.study import Study
from .pages import render
from .prepared import COLOURS


def study_report(study: Study, characteristics: Sequence[GroupComparison]) -> str:
    """The worst quality comes first."""
    failed = [(out.entry, out.record) for out in study.left_out if out.record]
    included = sorted(((patient.entry, patient.record) for patient in study), key=lambda pair: pair[1].quality == "ok")
    cards = []
    for entry, record in failed + included:
        picture = (
            (patient_folder(study.folder, entry.id) / THUMBNAIL).read_bytes() if THUMBNAIL in record.files else b""
        )
        url = "data:image/jpeg;base64," + base64.b64encode(picture).decode() if picture else None
        cards.append({"entry": entry, "record": record, "link": patient_link(entry.id), "picture": url})
    return render(
        "study.html",
        study=study,
        cards=cards,
        characteristics=characteristics,
        tests=TESTS,
        colours=COLOURS,
        version=version("tissuefate"),
    )
