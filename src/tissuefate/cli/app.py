"""The ``tissuefate`` program: lists the commands, and turns a refusal into one message and status 2."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from ..base.errors import InputError
from ..base.spelling import as_option, spelt_by
from . import compare, evolution, models, node, scans, studies
from .options import with_shared_options


def _group(about: str, *commands: Callable[..., None]) -> typer.Typer:
    """Each command has its function's name, and its docstring as the help."""
    group = typer.Typer(help=about, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    for command in commands:
        group.command()(with_shared_options(command))
    return group


app = _group(
    "Perfusion maps, core and penumbra from CT and MR stroke imaging. For research; not a medical device.",
    *(scans.demo, scans.inspect, scans.perfusion, scans.diffusion, scans.register, scans.infarct, scans.score),
    *(node.receive, studies.simulate, studies.prepare, studies.review, studies.prune, studies.table, studies.export),
    *(models.train, models.predict, models.evaluate, evolution.evolution),
)
_COMPARISONS = compare.thresholds, compare.maps, compare.probability_maps, compare.classifiers
app.add_typer(_group("Compare maps, methods or models on a study.", *_COMPARISONS), name="compare")
_ENCODING = evolution.train, evolution.segment
app.add_typer(_group("Train a network on raw CT perfusion, or segment with one.", *_ENCODING), name="encoder")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("tissuefate", version("tissuefate"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Importing the libraries makes many objects and no garbage, and searching them takes a tenth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with spelt_by(as_option):
            app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
