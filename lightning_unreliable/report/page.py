"""Templates to HTML."""

from numbers import Integral, Real
from typing import Any

import jinja2
from markupsafe import Markup

from lightning_unreliable import __version__
from lightning_unreliable.terminal import printable


def render(template: str, **context: Any) -> str:
    """Fill a template, named by its path in this package.

    A template extends `report/page.html` and imports the tables and charts of `report/parts.html`. Every
    value is escaped, and the page forbids scripts and requests, so text from a corpus stays text.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lightning_unreliable", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"cell": cell, "percent": percent}
    environment.globals |= {"version": __version__}
    return environment.get_template(template).render(context)


def percent(share: float, digits: int = 0) -> str:
    return f"{share:.{digits}%}"


def cell(value: object) -> str | Markup:
    """A table's cell. A float is a share.

    >>> [cell(value) for value in (12000, 0.25, 0.004, "text", None)]
    ['12,000', '25%', '0.4%', 'text', '-']
    """
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return percent(float(value), 1 if 0 < float(value) < 0.1 else 0)
    return "-" if value is None else value if isinstance(value, Markup) else str(value)
