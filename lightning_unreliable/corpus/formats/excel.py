"""Workbooks of Excel and LibreOffice."""

import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from lightning_unreliable.corpus.archives import Allowance
from lightning_unreliable.corpus.cells import cell_text
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.formats import grid
from lightning_unreliable.corpus.formats.arrow import batches
from lightning_unreliable.errors import InputError


def read(file: File, wanted: grid.Wanted, reading: Reading) -> Iterator[pa.Table]:
    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                Allowance(file).check(sum(info.file_size for info in archive.infolist()))
        with Path(file.path).open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)

        @cache
        def cells(sheet: str) -> list[list[str]]:
            values = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            return [list(map(cell_text, row)) for row in values]

        def fits(sheet: str) -> bool:
            return any(map(wanted.fits, cells(sheet)[: grid.TOP_ROWS]))

        rows = cells(grid.choose_table(file, workbook.sheet_names, fits, reading))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file.name} cannot be read as a workbook: {error}. Save it again as .xlsx, without a password."
        ) from error
    at = wanted.header_row(rows[: grid.TOP_ROWS])
    header, rows = (None, rows) if at is None else (rows[at], rows[at + 1 :])
    if rows and rows[0]:
        table = pa.table(
            list(map(pa.array, zip(*rows, strict=True))), grid.column_names(header, len(rows[0]))
        )
        yield from batches(table.filter(grid.holds_values(table, header)))
