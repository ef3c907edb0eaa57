"""CSV and TSV. DuckDB parses them from the header down, and finds their quoting from the whole file."""

import re
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from lightning_unreliable.corpus.context import BATCH_ROWS, FIELD_BYTES, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.formats import grid
from lightning_unreliable.corpus.formats.text import as_utf8, cause, parser, pattern
from lightning_unreliable.errors import InputError

SEPARATORS = "\t;,|"
# No line is a comment and no value stands for null, so a null is a cell that its row lacks. Without a given
# `skip`, DuckDB passes over rows until they are consistent, which the paragraphs of a body can be.
_SETTINGS = (
    "header = false, comment = '', skip = ?, null_padding = true, nullstr = chr(1) || chr(2), parallel = false, "
    f"hive_partitioning = false, max_line_size = {2 * FIELD_BYTES}, buffer_size = {2 * FIELD_BYTES + 1}"
)
_SNIFFING = f"{_SETTINGS}, all_varchar = true, sample_size = -1"
_READING = f"{_SETTINGS}, auto_detect = false, sep = ?, quote = ?, escape = ?, columns = ?"


def read(file: File, wanted: grid.Wanted, reading: Reading) -> Iterator[pa.Table]:
    with as_utf8(file, reading, any_line_ends=False) as path:
        with path.open(encoding="utf-8") as text:
            lines = [text.readline(1 << 20) for _ in range(grid.TOP_ROWS)]
        at = wanted.header_row([re.split(f"[{SEPARATORS}]", line) for line in lines])
        if any(line.strip() for line in lines[: at or 0]):
            reading.note(
                f"{file.basename}: the header is line {(at or 0) + 1}, and what is above it was not read"
            )
        header, width, number = None, 0, at or 0
        for rows in _rows(file, path, number, None if at is None else lines[at]):
            if not width:
                first = list(rows.slice(0, 1).to_pylist()[0].values())
                width = sum(cell is not None for cell in first)
                if at is not None:
                    header, rows, number = first, rows.slice(1), number + 1
            filled = grid.holds_values(rows, header)
            _check_width(file, rows, filled.to_numpy(), width, number)
            number += rows.num_rows
            yield rows.select(range(width)).filter(filled).rename_columns(grid.column_names(header, width))


def _rows(file: File, path: Path, skip: int, header: str | None) -> Iterator[pa.Table]:
    # The header shows the separator, which the commas of long texts hide. A header of one name has none.
    given = [max("\x1f" + SEPARATORS, key=header.count)] if header else []
    settings = _SNIFFING + ", sep = ?" * len(given)
    with parser() as database:
        try:
            sniffing = f"select Delimiter, Quote, Escape, Columns from sniff_csv(?, {settings})"
            [(separator, quote, escape, columns)] = database.execute(
                sniffing, [pattern(path), skip, *given]
            ).fetchall()
            # Headlines are full of apostrophes, so only a double quote counts as quoting.
            quote, escape = ('"', "\\" if escape == "\\" else '"') if quote == '"' else ("", "")
            values = [
                pattern(path),
                skip,
                separator,
                quote,
                escape,
                {column["name"]: "VARCHAR" for column in columns},
            ]
            for batch in database.sql(f"from read_csv(?, {_READING})", params=values).to_arrow_reader(
                BATCH_ROWS
            ):
                yield pa.table(batch)
        except (duckdb.Error, OSError) as error:
            raise InputError(
                f"{file.name} cannot be read as CSV or TSV: {cause(error)}. Look for a quote that is never closed, "
                f"or a field over the limit of {FIELD_BYTES >> 20} MB, or save the table again."
            ) from error


def _check_width(file: File, rows: pa.Table, filled: np.ndarray, width: int, before: int) -> None:
    """Refuse a row whose cells would land in the wrong columns."""
    ragged = filled & rows[width - 1].is_null().to_numpy()
    if rows.num_columns > width:
        ragged |= grid.holds_values(rows.select(range(width, rows.num_columns)), None).to_numpy()
    if ragged.any():
        at = int(ragged.argmax())
        cells = [cell for cell in rows.slice(at, 1).to_pylist()[0].values() if cell is not None]
        remedy = (
            "The quotes here do not pair up, or those of another row. Look for a cell that starts with a quote "
            "and does not end with it"
            if any(cell.startswith('"') for cell in cells)
            else "Put double quotes around a cell that holds a separator or a line break"
        )
        raise InputError(
            f"{file.name}, row {before + at + 1:,} (it starts {cells[0][:40]!r}): {width} cells were expected, "
            f"not {len(cells)}. {remedy}, or save the table again."
        )
