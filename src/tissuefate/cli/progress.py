"""A progress bar over patients, with the time left."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta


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
