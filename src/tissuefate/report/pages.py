"""Filling in the templates, and the one way in which every page writes a number."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ..base.spelling import named
from .charts import growth_chart, scan_charts
from .slices import COLOURS, NOT_MEASURED

_NONE = "–"
_CODE, _HYPHENATED_ID = re.compile(r"`([^`]+)`"), re.compile(r"(?<![\w-])(?=[\w-]*\d)\w+(?:-\w+)+")


def render(template: str, **values: Any) -> str:
    """Every value is escaped, so users' text stays text."""
    return _environment().get_template(template).render(**values)


def is_known(value: Any) -> bool:
    return value is not None and value == value


def number(value: float | None, decimals: int = 1) -> str:
    if value is None or not is_known(value):
        return _NONE
    return f"{round(value, decimals) + 0:.{decimals}f}".replace("-", "−")


def p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else number(p, 3)


def ml(volume: float | None) -> str:
    """In whole millilitres, but a small lesion never reads as none."""
    if volume is None:
        return "unknown"
    return ("< 1" if 0 < volume < 1 else number(volume, 0)) + " mL"


def _unbroken_ml(volume: float | None) -> Markup:
    return escape(ml(volume)).replace(" ", Markup("&nbsp;"))


def _prose(text: str) -> Markup:
    """A message as the terminal prints it, for a page: backticks mark code, and an ID doesn't break at its hyphens."""
    safe = _HYPHENATED_ID.sub(r'<span class="id">\g<0></span>', str(escape(text)))
    return Markup(_CODE.sub(r"<code>\1</code>", safe))


@cache
def _environment() -> jinja2.Environment:
    # Every run compiles its templates anew, and the optimiser costs more than it saves.
    options: Any = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "optimized": False}
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True, **options)
    environment.policies["json.dumps_kwargs"] = {"sort_keys": False}
    environment.filters["prose"] = _prose
    environment.globals |= {call.__name__: call for call in (growth_chart, scan_charts, is_known, number, p_value)}
    environment.globals |= {"ml": _unbroken_ml, "named": named, "palette": COLOURS, "not_measured": NOT_MEASURED}
    environment.globals["version"] = version("tissuefate")
    return environment
