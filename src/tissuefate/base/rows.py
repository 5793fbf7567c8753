"""Results as rows of a table."""

from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]


def rows_by(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    """The rows with each value of a column, in the order first met."""
    parts: dict[Any, list[Row]] = {}
    for row in rows:
        parts.setdefault(row[column], []).append(row)
    return parts
