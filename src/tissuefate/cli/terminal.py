"""What the commands print: progress, verdicts and who waits for review."""

import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from typer import Exit, echo, secho

import tissuefate as tf

from ..base.notes import Notes


def stage_printer() -> Callable[[str], None]:
    """Print each stage as it starts, with the seconds so far."""
    start = time.perf_counter()
    return lambda stage: secho(f"{time.perf_counter() - start:5.1f} s  {stage}", dim=True, err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Give the ``progress`` argument of a workflow. A log file gets up to 100 plain lines instead of a bar."""
    start = time.monotonic()

    def left(done: int, total: int) -> str:
        seconds = round((time.monotonic() - start) * (total - done) / max(done, 1))
        return f"{done} of {total}" + (f", {timedelta(seconds=seconds)} left" if 0 < done < total else "")

    def log(done: int, total: int) -> None:
        if done == total or done % -(-total // 100) == 0:
            print(f"{label}: {left(done, total)}", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield log
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    with Progress(label, BarColumn(), TimeElapsedColumn(), "{task.description}", console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, description=left(done, total), visible=True
        )


def conclude(notes: Notes, look_at: Path) -> None:
    """Print the verdict, the notes and the file to look at. Exit with status 3 if quality control failed."""
    secho(f"Quality: {notes.quality}", fg={"ok": "green", "review": "yellow", "failed": "red"}[notes.quality])
    for note in notes.remarks:
        echo(f"  - {note.text}")
    echo(look_at.resolve())
    if notes.quality == "failed":
        raise Exit(3)


def say_who_waits(study: "tf.Study") -> None:
    if count := len(study.waiting):
        secho(
            f"{count} {'patient is' if count == 1 else 'patients are'} waiting for review, and left out of analyses. "
            f"Accept them in `tissuefate review {shlex.quote(str(study.folder))}`, "
            "or take them all into an analysis, as in `tissuefate evaluate --include-review`.",
            fg="yellow",
        )
