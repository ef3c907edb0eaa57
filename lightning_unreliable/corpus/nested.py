"""Cells that hold a list or an object: as JSON, or as Python printed it into a CSV file."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.cells import Column, as_text, cell_text, map_distinct
from lightning_unreliable.corpus.columns import NAMES
from lightning_unreliable.corpus.context import MOST_DEPTH
from lightning_unreliable.corpus.sites import fold_name

# The keys under which an object holds its plain value. MongoDB writes $date, and WordPress rendered.
_KEYS = {
    "title": [*NAMES["title"], "main", "text", "rendered", "value"],
    "body": [*NAMES["body"], "paragraphs", "rendered", "value"],
    "site": ["name", "title", *NAMES["site"], *NAMES["url"], "href", "uri"],
    "url": [*NAMES["url"], "href"],
    "date": [*NAMES["date"], "$numberLong", "iso", "value"],
    "label": [*NAMES["label"], "name", "value"],
}
# A headline can start with [1], so in a text more must follow the bracket.
_OPENS, _OPENS_IN_TEXT = r"^[\[{]", r"""^(\[\s*(["'{\]]|null,|None,)|\{\s*["'}])"""
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_LIST_OF_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING.pattern})[\s,]*+)*+\]")
_MOST_PYTHON_CHARACTERS = 1 << 20  # its syntax tree is a hundred times the size


def plain(text: pa.Array, role: str) -> tuple[pa.Array, str | None]:
    """The cells with paragraphs joined and objects unwrapped, and a cell that has no evident value, if any.

    >>> plain(pa.array(["{'id': None, 'name': 'Quill'}", "[Otter] Daily"]), "site")[0].to_pylist()
    ['Quill', '[Otter] Daily']
    """
    is_text = role in ("title", "body")
    is_nested = pc.match_substring_regex(text, _OPENS_IN_TEXT if is_text else _OPENS)
    if role not in _KEYS or not is_nested.true_count:
        return text, None
    unclear = []

    def unwrap(cell: str) -> str:
        if (parsed := _parse(cell)) is None:
            return cell
        if (value := _value(parsed, role, MOST_DEPTH)) is None:
            unclear.append(cell)
        return cell if value is None else value

    result = pc.replace_with_mask(text, is_nested, as_text(map_distinct(text.filter(is_nested), unwrap)))
    # Among plain texts, a stray object is what a scraper found on the page.
    is_stray = is_text and is_nested.true_count < pc.not_equal(text, "").true_count
    return result, unclear[0] if unclear and not is_stray else None


def field(column: Column, keys: Sequence[str]) -> pa.Array:
    """What each object holds under `keys`, as in source.name. A plain cell is its own value."""

    def inside(cell: str) -> str:
        if not isinstance(value := _parse(cell), dict):
            return cell
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return cell_text(value)

    return map_distinct(as_text(column), inside)


def _parse(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError, RecursionError:
        pass
    try:
        if _LIST_OF_STRINGS.fullmatch(cell):  # NumPy prints no commas, and Python would glue the strings
            return list(map(ast.literal_eval, _STRING.findall(cell)))
        return ast.literal_eval(cell) if len(cell) < _MOST_PYTHON_CHARACTERS else None
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None


def _value(parsed: Any, role: str, depth: int) -> str | None:
    if not depth:
        return None
    if isinstance(parsed, dict):
        by_key = {fold_name(str(key)): value for key, value in parsed.items()}
        found = [_value(by_key[key], role, depth - 1) for key in map(fold_name, _KEYS[role]) if key in by_key]
        return next(filter(None, found), "" if "" in found or not any(parsed.values()) else None)
    if not isinstance(parsed, list):
        return cell_text(parsed).encode(errors="replace").decode()
    values = [_value(item, role, depth - 1) for item in parsed]
    if values and all(value is None for value in values):
        return None
    pieces = [value for value in values if value is not None]  # an image among paragraphs has no text
    if role in ("title", "body"):
        return "\n".join(pieces)
    return None if len(set(pieces)) > 1 else "".join(pieces[:1])
