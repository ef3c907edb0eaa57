"""CSV and TSV. DuckDB finds the separator and the quoting from the whole file."""

import re
from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from lightning_unreliable.corpus.context import BATCH_ROWS, FIELD_BYTES, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.formats import grid
from lightning_unreliable.corpus.formats.text import as_utf8, cause, parser, pattern
from lightning_unreliable.errors import InputError

# Every line is a row of text: none is a comment or skipped, and no value stands for null. So a null is a
# cell that its row lacks.
_SETTINGS = (
    "header = false, comment = '', null_padding = true, nullstr = chr(1) || chr(2), parallel = false, "
    f"hive_partitioning = false, max_line_size = {2 * FIELD_BYTES}, buffer_size = {2 * FIELD_BYTES + 1}"
)
_SNIFFING = f"{_SETTINGS}, all_varchar = true, sample_size = -1"
_READING = f"{_SETTINGS}, auto_detect = false, skip = 0, sep = ?, quote = ?, escape = ?, columns = ?"


def read(file: File, wanted: grid.Wanted, reading: Reading) -> Iterator[pa.Table]:
    header, width, number = None, 0, 0
    for rows in _rows(file, wanted, reading):
        if not number:
            top = list(zip(*rows.slice(0, grid.TOP_ROWS).to_pydict().values(), strict=True))
            at = wanted.header_row(top)
            header, number = (None, 0) if at is None else (top[at], at + 1)
            width = max(sum(cell is not None for cell in row) for row in ([header] if header else top))
            rows = rows.slice(number)
        filled = grid.holds_values(rows, header)
        _check_width(file, rows, filled.to_numpy(), width, number)
        number += rows.num_rows
        yield rows.select(range(width)).filter(filled).rename_columns(grid.column_names(header, width))


def _rows(file: File, wanted: grid.Wanted, reading: Reading) -> Iterator[pa.Table]:
    with as_utf8(file, reading, any_line_ends=False) as path, parser() as database:
        with path.open(encoding="utf-8") as text:
            first, second = text.readline(200), text.readline(200)
        # Under a header of one name, a comma or a semicolon is part of a headline.
        separators = (
            ", sep = chr(31)"
            if re.fullmatch(r'[\w "]+\n', first) and wanted.score([first]) and second.strip()
            else ""
        )
        try:
            sniffed = f"select Delimiter, Quote, Escape, Columns from sniff_csv(?, {_SNIFFING}{separators})"
            [(separator, quote, escape, columns)] = database.execute(sniffed, [pattern(path)]).fetchall()
            # Headlines are full of apostrophes, so only a double quote counts as quoting.
            quote, escape = ('"', "\\" if escape == "\\" else '"') if quote == '"' else ("", "")
            types = {column["name"]: "VARCHAR" for column in columns}
            relation = database.sql(
                f"from read_csv(?, {_READING})", params=[pattern(path), separator, quote, escape, types]
            )
            for batch in relation.to_arrow_reader(BATCH_ROWS):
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
        stray = any(cell.startswith('"') for cell in cells)
        remedy = (
            "The quotes here do not pair up, or those of another row. Look for a cell that starts with a quote "
            "and does not end with it"
            if stray
            else "Put double quotes around a cell that holds a separator or a line break"
        )
        raise InputError(
            f"{file.name}, row {before + at + 1:,} (it starts {cells[0][:40]!r}): {width} cells were expected, "
            f"not {len(cells)}. {remedy}, or save the table again."
        )
