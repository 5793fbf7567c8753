"""Picking patients by group and ID."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import InputError
from ..base.spelling import named
from .columns import read_patient_table
from .layout import Entry

Names = str | Iterable[str]
_LISTED = 12


@dataclass(frozen=True)
class Selection:
    """Who is picked. Each field takes names, lists with commas, or ``@TABLE`` for the
    ``patient`` column of a table. A person's ID stands for all of their scans."""

    group: Names = ()
    only: Names = ()
    exclude: Names = ()

    def passed_over(self, entries: Sequence[Entry]) -> dict[str, str]:
        """The reason for each ID that isn't picked. A name that matches nobody is refused: it is probably a slip."""
        ids = {entry.id for entry in entries}
        known = ids | {entry.person for entry in entries}
        groups = _names(named.group, self.group, {entry.group for entry in entries if entry.group})
        only, excluded = _names(named.only, self.only, known), _names(named.exclude, self.exclude, known)
        reasons = {}
        for entry in entries:
            names = {entry.id} | ({entry.person} - ids)
            if names & excluded:
                reasons[entry.id] = f"Left out with {named.exclude}."
            elif only and not names & only:
                reasons[entry.id] = f"Not picked by {named.only}."
            elif groups and entry.group not in groups:
                reasons[entry.id] = f"Not in the groups picked by {named.group}."
        return reasons


def _names(option: str, given: Names, known: set[str]) -> set[str]:
    names: set[str] = set()
    for text in [given] if isinstance(given, str) else given:
        if text in known:
            names.add(text)
        elif text.startswith("@"):
            table, columns = read_patient_table(Path(text[1:]))
            names |= set(table.column(columns.index("patient"))) or {text}
        else:
            names |= {name.strip() for name in text.split(",") if name.strip()} or {text}
    if unknown := sorted(names - known):
        choices = ", ".join(sorted(known)[:_LISTED]) + ", ..." * (len(known) > _LISTED)
        advice = f"Choose from: {choices}." if known else "This cohort has no groups, so leave the option out."
        raise InputError(f"{option}: {', '.join(map(repr, unknown[:_LISTED]))} matches nobody. {advice}")
    return names
