"""How a command that wrote results ends."""

import typer

from ..base.notes import Notes


def finish(notes: Notes) -> None:
    """Print the notes and the verdict, and exit with status 3 if quality control failed."""
    for note in notes.remarks:
        print(f"{'Note' if note.quality == 'ok' else note.quality.capitalize()}: {note.text}")
    print(f"Quality: {notes.quality}")
    if notes.quality == "failed":
        raise typer.Exit(3)
