"""Accepting and rejecting patients without the review screen."""

from pathlib import Path

from ..base.errors import InputError
from ..study.decisions import VERDICTS, Standing, log_decision, result_of
from ..study.selection import Names, Selection
from ..study.study import Study
from .study_index import write_index


def decide(
    study: str | Path | Study, patients: Names, what: str, reason: str = "", *, reviewer: str | None = None
) -> Study:
    """Write a decision on each of some patients into the study's log.

    Args:
        study: The study or its folder.
        patients: IDs of patients or people. ``@TABLE`` reads the ``patient`` column of a table.
        what: ``"accept"``, ``"reject"``, or ``"reopen"`` to take a decision back.
        reason: Why. A rejection needs one.
        reviewer: Who decided; by default the login name.

    Returns:
        The study as it now stands.
    """
    if what not in VERDICTS or not patients:
        raise InputError(f"Name the patients, and one of the decisions {', '.join(VERDICTS)}.")
    opened = Study.open(study.folder if isinstance(study, Study) else study)
    everyone = (*opened, *opened.left_out)
    try:
        others = Selection(only=patients).passed_over([one.entry for one in everyone])
    except InputError as error:
        raise InputError(f"Nothing was decided: {str(error).partition(': ')[2]}") from None
    chosen = [one for one in everyone if one.id not in others]
    for one in chosen:
        if what == "accept" and isinstance(one, Standing) and not one.can_be_accepted:
            raise InputError(f"{one.id} has no usable result to accept, so nobody was accepted. {one.reason}")
    for one in chosen:
        saw = result_of(one.stored)
        log_decision(opened.folder, one.id, what, who=reviewer, why=reason, saw=saw)
    return write_index(opened.folder)
