"""The summary.json that goes with every result folder."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..base.notes import Notes

FORMAT = 1


def summary_of(fields: Mapping[str, object], settings: Mapping[str, object], notes: Notes) -> dict[str, Any]:
    """As strict JSON would read back: a value that wasn't measured must be None, not NaN."""
    versions = {name: version(name) for name in ("tissuefate", "numpy", "scipy", "numba")}
    summary = {
        "format": FORMAT,
        "use": "For research only; not a medical device.",
        "quality": notes.quality,
        **fields,
        "reasons": notes.reasons,
        "notes": [note.text for note in notes.remarks],
        "methods": " ".join(notes.methods),
        "settings": settings,
        "versions": {"python": platform.python_version(), **versions},
    }
    return json.loads(json.dumps(summary, allow_nan=False))


def write_summary(folder: Path, fields: Mapping[str, object], settings: Mapping[str, object], notes: Notes) -> None:
    (folder / "summary.json").write_text(json.dumps(summary_of(fields, settings, notes), indent=2) + "\n")
