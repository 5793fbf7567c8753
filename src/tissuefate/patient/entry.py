"""What a cohort's table says of one scan."""

from dataclasses import dataclass, field
from typing import Any

CLINICAL = ("age", "sex", "nihss", "onset_minutes")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A row of the cohort table, without its paths.

    ``preparation`` is a hash of how the patient is to be prepared, and ``inputs`` one of their files' sizes and dates.
    ``extra`` holds the columns that no analysis needs. They may identify people, so they go only where asked for.
    ``repairs`` is a hash of those that were kept at review, and ``stale_repairs`` names any made on another scan.
    """

    id: str
    person: str
    group: str | None = None
    why_no_group: str | None = None
    excluded: str | None = None
    clinical: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    preparation: str = ""
    inputs: str = ""
    repairs: str = ""
    stale_repairs: list[str] = field(default_factory=list)
