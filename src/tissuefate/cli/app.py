"""The ``tissuefate`` program: finds the commands, and turns a refusal into one message and status 2."""

import importlib
import pkgutil
import sys

import typer

from ..base.errors import InputError
from . import commands

app = typer.Typer(
    help="Perfusion maps, core and penumbra from CT and MR stroke imaging. For research; not a medical device.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
