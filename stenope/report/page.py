"""Self-contained HTML pages: one file, with no link to anything outside it."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from stenope._version import __version__
from stenope.formats.files import write_text
from stenope.report.terms import TERMS

_TEMPLATES = Path(__file__).with_name("templates")


def number(value: Any, digits: int = 3) -> str:
    """Return a number to ``digits`` significant digits, several joined, or a dash for none."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return ", ".join(number(item, digits) for item in value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:.{digits}g}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["num"] = number
    environment.globals |= {"terms": TERMS, "text_of": _text_of}
    return environment


def _text_of(name: str) -> Markup:
    """Return a script or style sheet to the letter: the console allows a script by its digest."""
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))


def write_page(
    path: Path, template: str, *, title: str, subtitle: str = "", **context: Any
) -> None:
    """Write the page that a template gives. Every value is escaped unless it is ``Markup``."""
    page = _environment().get_template(template)
    write_text(path, page.render(title=title, subtitle=subtitle, version=__version__, **context))
