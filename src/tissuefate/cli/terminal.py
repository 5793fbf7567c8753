"""What the commands print."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import typer

from ..base.errors import InputError


def numbers(text: str | None, option: str) -> tuple[float, ...] | None:
    """An option's list of numbers, parted by commas or spaces."""
    try:
        return None if text is None else tuple(float(word) for word in text.replace(",", " ").split())
    except ValueError as error:
        raise InputError(f"{option}: {text!r} isn't a list of numbers. Part them with commas.") from error


def stage_printer() -> Callable[[str], None]:
    """Print each stage as it starts, with the seconds so far."""
    start = time.perf_counter()
    return lambda stage: typer.secho(f"{time.perf_counter() - start:5.1f} s  {stage}", dim=True, err=True)


def finish(summary: Mapping[str, Any], folder: Path) -> None:
    """Print a patient's answer and the report's path. Exit with status 3 if quality control failed."""
    if summary["quality"] != "failed":
        volumes = (f"{name} {summary[f'{name}_ml']:.0f} mL" for name in ("core", "penumbra", "hypoperfused"))
        typer.secho(f"Side: {summary['side'] or 'none'}; {', '.join(volumes)}", bold=True)
    colour = {"ok": "green", "review": "yellow", "failed": "red"}[summary["quality"]]
    typer.secho(f"Quality: {summary['quality']}", fg=colour)
    for reason in summary["reasons"]:
        typer.echo(f"  - {reason}")
    typer.echo((folder / "report.html").resolve())
    if summary["quality"] == "failed":
        raise typer.Exit(3)
