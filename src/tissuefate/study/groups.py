"""Treatment groups as the papers define them. What is unknown gives no group."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_SUCCESS = ("2b", "2c", "3")


class Grouping(NamedTuple):
    """A group, or why there is none; ``left_out`` if the definition excludes the patient."""

    group: str | None
    why_none: str | None = None
    left_out: bool = False


def contradiction(values: Mapping[str, Any]) -> str | None:
    if "recanalised" in values and "tici" in values and values["recanalised"] != (values["tici"] in _SUCCESS):
        return f"recanalised contradicts TICI {values['tici']}, since success is 2b and above. Correct or empty one."
    return None


def find_groups(rows: Sequence[Mapping[str, Any]]) -> list[Grouping]:
    """Each row's ``group``, or else Winder's or Peerlings', whichever the table's columns allow. One serves all."""
    filled = {column for row in rows for column in row}
    has_outcome = bool(filled & {"recanalised", "tici"})
    derive = _by_maol if "maol" in filled and not (has_outcome and "treatment" in filled) else _by_treatment
    is_grouped = has_outcome or bool(filled & {"group", "maol", "treatment"})
    return [Grouping(row.get("group")) if "group" in row or not is_grouped else derive(row) for row in rows]


def _by_treatment(row: Mapping[str, Any]) -> Grouping:
    recanalised = row.get("recanalised", row["tici"] in _SUCCESS if "tici" in row else None)
    if recanalised is None:
        return Grouping(None, "recanalisation is unknown")
    if "treatment" not in row:
        return Grouping(None, "the treatment is unknown")
    if not recanalised:
        return Grouping("NR")
    if row["treatment"] == "none":
        return Grouping(None, "recanalised without treatment")
    return Grouping(f"{row['treatment']}R")


def _by_maol(row: Mapping[str, Any]) -> Grouping:
    if "maol" not in row:
        return Grouping(None, "the mAOL grade is unknown")
    if row["maol"] == 2:
        return Grouping(None, "mAOL grade 2 is neither recanalised (3) nor occluded (0 or 1)", left_out=True)
    return Grouping("REC" if row["maol"] == 3 else "OCC")
