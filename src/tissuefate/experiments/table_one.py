"""Table 1: the people's characteristics, overall and by group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from math import nan

import pandas as pd

from ..base.errors import InputError
from ..base.rows import Row
from ..base.spelling import named
from ..stats.groups import TESTS, compare_groups, summarise_group
from .scan_rows import Column

_NO_GROUPS = OVERALL, UNKNOWN = "Overall", "Unknown"
DEFAULT_ROWS = ("age", "sex", "nihss", "onset_minutes", "core_ml", "hypoperfused_ml", "hir", "infarct_ml")
SKEWED = 0.5  # the usual limit of "about symmetric"
_MOST_CATEGORIES = 30


def table_one(table: pd.DataFrame, columns: Mapping[str, Column], rows: Sequence[str], by: str) -> pd.DataFrame:
    """A row for each characteristic, category and group.

    A person counts once, in the group of their first scan: with the mean of their numbers, and their first category.
    """
    labels = _as_text(table[by], named.by).groupby(table["person"]).transform("first")
    own = table[_as_text(table[by], named.by).fillna(labels).fillna("") == labels.fillna("")]
    group = labels.groupby(table["person"]).first()
    members = {OVERALL: group.index}
    if group.notna().any():
        for name in _in_order(table[by]):
            members[f"{name} (group)" if name in _NO_GROUPS else name] = group.index[group == name]
        members[UNKNOWN] = group.index[group.isna()]
    members = {name: people for name, people in members.items() if len(people)}
    found = [{"column": "person", "characteristic": "People", "group": g, "n": len(p)} for g, p in members.items()]
    for name in rows:
        label, unit, _ = columns[name]
        described = _numbers if _is_number(own[name], columns[name]) else _categories
        keys = {"column": name, "characteristic": f"{label} ({unit})" if unit else label}
        found += [keys | row for row in described(own[name], own["person"], members)]
    return pd.DataFrame(found)


def _is_number(values: pd.Series, column: Column) -> bool:
    """A user's column of single digits is a code or a grade, such as a centre or the mRS."""
    if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
        return False
    return column.label != values.name or not values.dropna().isin(range(10)).all()


def _numbers(values: pd.Series, people: pd.Series, members: Mapping[str, pd.Index]) -> Iterator[Row]:
    means = values.astype(float).groupby(people).mean()
    # Volumes are skewed and the NIHSS is ordinal, whatever a small sample shows.
    is_skewed = values.name == "nihss" or str(values.name).endswith("_ml") or not abs(means.skew()) <= SKEWED
    shown, tested = "median" if is_skewed else "mean", _tested(means, members, "kruskal" if is_skewed else "anova")
    for name, who in members.items():
        yield {"group": name, "shown": shown} | asdict(summarise_group(means[who])) | tested


def _categories(values: pd.Series, people: pd.Series, members: Mapping[str, pd.Index]) -> Iterator[Row]:
    first = _as_text(values, named.rows).groupby(people).first()
    tested = _tested(first.rank(method="dense").astype(float), members, "chi-squared")
    for category, (name, who) in product(filter(set(first.dropna()).__contains__, _in_order(values)), members.items()):
        count, known = int((first[who] == category).sum()), int(first[who].count())
        share = {"missing": len(who) - known, "count": count, "percent": 100 * count / known if known else nan}
        yield {"category": category, "group": name, "shown": "count", "n": known} | share | tested


def _tested(values: pd.Series, members: Mapping[str, pd.Index], test: str) -> Row:
    found = compare_groups("", {name: values[who] for name, who in members.items() if name not in _NO_GROUPS}, test)
    return {"test": TESTS[test], "p": found.p, "caution": found.caution} if len(found.groups) > 1 else {}


def _as_text(values: pd.Series, option: str) -> pd.Series:
    if values.nunique() > _MOST_CATEGORIES:
        raise InputError(
            f"{option}: {values.name} has {values.nunique()} different values, and Table 1 takes up to "
            f"{_MOST_CATEGORIES} categories. Add a coarser column to the cohort table."
        )
    return values.astype(object).map(_text, na_action="ignore").astype("string")


def _in_order(values: pd.Series) -> list[str]:
    return [_text(value) for value in sorted(values.dropna().astype(object).unique())]


def _text(value: object) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)
