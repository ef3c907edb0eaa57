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
# A last row of our own. DuckDB drops all that follows an unclosed quote without a word, and then this is missing.
_END = "\x03end"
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
        with path.open("a", encoding="utf-8") as text:  # it is our own copy
            text.write(f"\n{_END}\n")
        at = wanted.header_row([re.split(f"[{SEPARATORS}]", line) for line in lines])
        if any(line.strip() for line in lines[: at or 0]):
            reading.note(
                f"{file.basename}: the header is line {(at or 0) + 1}, and what is above it was not read"
            )
        header, width, number = None, 0, at or 0
        ended = False
        for rows in _rows(file, path, number, None if at is None else lines[at]):
            if ended := rows[0][-1].as_py() == _END:
                rows = rows.slice(0, len(rows) - 1)
            if not rows:
                continue
            if not width:
                first = list(rows.slice(0, 1).to_pylist()[0].values())
                width = sum(cell is not None for cell in first)
                if at is not None:
                    header, rows, number = first, rows.slice(1), number + 1
            filled = grid.holds_values(rows, header)
            _check_width(file, rows, filled.to_numpy(), width, number)
            number += rows.num_rows
            yield rows.select(range(width)).filter(filled).rename_columns(grid.column_names(header, width))
        if not ended:
            raise InputError(
                f"{file.name}, row {number + 1:,}: a quote opens and is never closed. Close it, or if the file was "
                "cut short, download it again."
            )


def _rows(file: File, path: Path, skip: int, header: str | None) -> Iterator[pa.Table]:
    with parser() as database:
        try:
            separator, quote, escape, width = _dialect(database, path, skip, header)
            values = [
                pattern(path),
                skip,
                separator,
                quote,
                escape,
                {f"c{at}": "VARCHAR" for at in range(width)},
            ]
            for batch in database.sql(f"from read_csv(?, {_READING})", params=values).to_arrow_reader(
                BATCH_ROWS
            ):
                yield pa.table(batch)
        except (duckdb.Error, OSError) as error:
            row = re.match(r"CSV Error on Line: (\d+)", cause(error))
            raise InputError(
                f"{file.name}{f', row {row[1]}' if row else ''}: it cannot be read as CSV or TSV. Look for a quote "
                "that is not closed at the end of its cell, a separator outside quotes, or a field over the limit "
                f"of {FIELD_BYTES >> 20} MB, or save the table again."
            ) from error


def _dialect(
    database: duckdb.DuckDBPyConnection, path: Path, skip: int, header: str | None
) -> tuple[str, str, str, int]:
    """The separator, quote, escape and number of columns."""
    # The header shows the separator, which the commas of long texts hide. A header of one name has none.
    given = [max("\x1f" + SEPARATORS, key=header.count)] if header else []
    query = f"select Delimiter, Quote, Escape, len(Columns) from sniff_csv(?, {_SNIFFING}{', sep = ?' * len(given)})"
    try:
        [(separator, quote, escape, width)] = database.execute(
            query, [pattern(path), skip, *given]
        ).fetchall()
    except duckdb.InvalidInputException:
        if not header:
            raise
        # Nothing fits, and reading will name the faulty row.
        return given[0], '"', '"', header.count(given[0]) + 2
    if quote != '"':  # headlines are full of apostrophes, which never count as quoting
        return separator, "", "", width
    return separator, quote, "\\" if escape == "\\" else quote, width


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
