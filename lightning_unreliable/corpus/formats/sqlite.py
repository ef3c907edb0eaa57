"""SQLite databases."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from lightning_unreliable.corpus.context import BATCH_ROWS, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.formats.grid import Wanted, choose_table
from lightning_unreliable.errors import InputError


def read(file: File, wanted: Wanted, reading: Reading) -> Iterator[pa.Table]:
    # Immutable, SQLite makes no files beside the input, but it would miss the rows in a write-ahead log.
    mode = "mode=ro" if Path(f"{file.path}-wal").exists() else "immutable=1"
    try:
        connection = sqlite3.connect(f"{Path(file.path).as_uri()}?{mode}", uri=True, check_same_thread=False)
        with closing(connection) as database:
            listing = "select name from sqlite_master where type = 'table' and name not glob 'sqlite_*'"
            tables = {
                table: [
                    name for (name,) in database.execute("select name from pragma_table_info(?)", [table])
                ]
                for (table,) in database.execute(listing).fetchall()
            }
            table = choose_table(file, list(tables), lambda name: wanted.fits(tables[name]), reading)
            # As bytes, since a column that is not used may hold images.
            columns = ", ".join(f"cast({_quoted(name)} as text)" for name in tables[table])
            database.text_factory = bytes
            cursor = database.execute(f"select {columns} from {_quoted(table)}")
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield pa.table(
                    [pa.array(cells, pa.binary()) for cells in zip(*rows, strict=True)], tables[table]
                )
    except sqlite3.Error as error:
        raise InputError(
            f"{file.name} cannot be read as SQLite: {error}. Download or export it again."
        ) from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
