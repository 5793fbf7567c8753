"""Messages about one scan, reworded for a cohort."""

import re
from collections.abc import Mapping
from pathlib import Path

# Such a message names options. In a cohort, these columns mend one patient without touching the rest.
_COLUMNS = {name: name for name in ("series", "aif", "side", "dwi", "adc", "modality")} | {
    "frame-interval": "frame_interval",
    "brain-mask": "brain",
    "b-values": "b_values",
}


def with_columns(text: str) -> str:
    named = [f"`{column}`" for option, column in _COLUMNS.items() if re.search(rf"--{option}\b(?!-)", text)]
    return f"{text} (In the table: {' or '.join(named)}.)" if named and "(In the table" not in text else text


def without_paths(text: str, files: Mapping[str, Path]) -> str:
    """A path may name the patient, so each file goes by its column."""
    for column, path in sorted(files.items(), key=lambda item: -len(str(item[1]))):
        # What follows a folder, up to the colon, is a file in it; a file with another ending is a sidecar.
        stem = re.escape(str(path.with_name(path.name.partition(".")[0] or path.name)))
        text = re.sub(rf"{re.escape(str(path))}(?:[/\\][^:\n]*(?=:))?|{stem}\.[\w.]*\w", f"<{column}>", text)
    for column, path in files.items():
        text = text.replace(path.name, f"<{column}>") if path.suffix else text
    return re.sub(r"If you mean .*, give that file itself\.", "Give the image file inside it.", text)
