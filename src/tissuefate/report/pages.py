"""Filling in the templates."""

from functools import cache
from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    """Every value is escaped, so users' text stays text."""
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
