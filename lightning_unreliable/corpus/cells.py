"""Small operations on Arrow columns."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type Column = pa.Array | pa.ChunkedArray


def whole(column: Column) -> pa.Array:
    """The column in one piece. Unlike `combine_chunks`, this copies only if there are several."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_text(column: Column) -> pa.Array:
    """A column of any type as NFC text without outer spaces, and "" where it has no value."""
    values = whole(column)
    # Arrow would write 1551641244.0 as 1.551641244e+9, and has no text for lists and objects.
    if pa.types.is_floating(values.type) or pa.types.is_nested(values.type):
        values = pa.array(map(cell_text, values.to_pylist(maps_as_pydicts="lossy")), pa.string())
    text = pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))
    # Normalising is slow and nearly always changes nothing. In UTF-8, separate accents start with 0xCC.
    decomposed = pc.match_substring_regex(text.cast(pa.binary()), b"\xcc")
    if decomposed.true_count:
        text = pc.replace_with_mask(text, decomposed, pc.utf8_normalize(text.filter(decomposed), "NFC"))
    return text


def cell_text(value: object) -> str:
    """A value as a spreadsheet shows it. A list or an object becomes JSON.

    >>> [cell_text(value) for value in (1.0, 0.5, True, None, float("nan"))]
    ['1', '0.5', 'true', '', '']
    """
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_for_json)
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _for_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def map_distinct(column: Column, function: Callable[[str], str | None]) -> pa.Array:
    """Apply `function` to a column of text, calling it once for each distinct value. Nulls stay null."""
    encoded = whole(column).dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def constant(value: str | None, rows: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, pa.string()), rows)


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """`table` with these columns added or replaced."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def count(column: Column) -> dict[Any, int]:
    return {row["values"]: row["counts"] for row in column.value_counts().to_pylist()}
