"""The summary.json that goes with every result folder."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from ..base.notes import Notes

FORMAT = 1


def write_summary(folder: Path, fields: Mapping[str, object], settings: Mapping[str, object], notes: Notes) -> None:
    """Write strict JSON: a value that wasn't measured must be None, not NaN."""
    summary = {
        "format": FORMAT,
        "use": "For research only; not a medical device.",
        "quality": notes.quality,
        **fields,
        "reasons": [note.text for note in notes.remarks if note.quality != "ok"],
        "notes": [note.text for note in notes.remarks],
        "methods": " ".join(notes.methods),
        "settings": settings,
        "versions": {name: version(name) for name in ("tissuefate", "numpy", "scipy", "numba")},
    }
    (folder / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
