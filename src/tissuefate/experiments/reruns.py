"""An analysis that nothing has changed since its last run gives that run's files and results again."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from ..base.notes import Note, Notes
from ..base.sharing import replacing
from ..base.spelling import named
from ..base.summaries import summary_of
from ..patient.integrity import UNREADABLE, digest
from ..study import Study
from .results import Results

_RESULTS = ".results.json"


def run_once(
    run: Callable[[], Results],
    study: Study,
    folder: Path,
    name: str,
    settings: dict[str, Any],
    reads: Iterable[Path | None],
) -> Results:
    """What ``run`` gives, with the files that it writes into ``folder``. The study keeps the last run of each ``name``.

    ``run`` may depend on the study's conventional reading, on the ``settings`` and on the folders that it ``reads``.
    """
    everyone = [(one.entry, one.stored, one.stored and one.stored.stamp) for one in (*study, *study.left_out)]
    reasons = [(out.status, out.reason) for out in study.left_out]
    # The summary holds the libraries' versions, and notes spell settings as their caller does.
    context = summary_of({}, settings, Notes()), named.group, [place and _file_stamps(place) for place in reads]
    key = digest([everyone, reasons, study.settings, study.notes, context]).encode()
    path = study.folder / "cache" / f".{name}.zip"
    with suppress(*UNREADABLE), ZipFile(path) as archive:
        if archive.comment == key and archive.testzip() is None:
            saved = json.loads(archive.read(_RESULTS))
            archive.extractall(folder, set(archive.namelist()) - {_RESULTS})
            tables = {name: pd.DataFrame(columns).astype(types) for name, (columns, types) in saved["tables"].items()}
            notes = Notes([Note(*note) for note in saved["remarks"]], saved["methods"])
            study = study.conventional().without(lambda patient: saved["left_out"].get(patient.id))
            return Results(study, tables, notes, saved["headline"], settings)
    found = run()
    saved = {
        "tables": {name: (one.to_dict("list"), one.dtypes.astype(str).to_dict()) for name, one in found.tables.items()},
        "remarks": list(map(astuple, found.notes.remarks)),
        "methods": found.notes.methods,
        "left_out": {out.id: out.reason for out in found.study.left_out},
        "headline": found.headline,
    }
    # A study that can't be written to keeps nothing.
    with suppress(OSError), replacing(path) as partial, ZipFile(partial, "w") as archive:
        archive.comment = key
        archive.writestr(_RESULTS, json.dumps(saved))
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder))
    return Results(found.study, found.tables, found.notes, found.headline, settings)


def _file_stamps(folder: Path) -> list[Any]:
    """What the file system shows of every file there. Writing or replacing one changes it."""
    files = [Path(place, name) for place, _, names in os.walk(folder, followlinks=True) for name in names]
    facts = {str(file): file.stat() for file in sorted(files) if file.exists()}
    return [
        str(folder.resolve()),
        {name: (one.st_size, one.st_mtime_ns, one.st_ctime_ns) for name, one in facts.items()},
    ]
