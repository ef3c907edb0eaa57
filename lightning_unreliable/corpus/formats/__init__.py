"""One module a file format. Each reader yields a file's rows as Arrow tables with the file's own columns."""

from collections.abc import Generator
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import File, unreadable
from lightning_unreliable.corpus.formats.grid import Wanted
from lightning_unreliable.errors import InputError

__all__ = ["READERS", "SUPPORTED", "Wanted", "first_bytes", "is_table", "read_file"]

# suffix: the module here that has `read(file, wanted, reading)`, imported only when it is needed
READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq", ".arrow"), "arrow"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "sqlite"),
}
# In a folder these are often notes or vectors.
_ONLY_IF_NAMED = {".txt": "delimited", ".feather": "arrow"}
SUPPORTED = "CSV, TSV, JSON, JSON Lines, Parquet, Arrow, Excel or SQLite"


def is_table(file: File) -> bool:
    """Whether to read this file. In a folder, a README or an image is passed over."""
    return file.named or file.suffix in READERS


def read_file(file: File, wanted: Wanted, reading: Reading) -> Generator[pa.Table]:
    module = (READERS | _ONLY_IF_NAMED).get(file.suffix)
    if module is None:
        raise InputError(
            f"{file.name}: the ending of its name is that of no known table. Save it as {SUPPORTED}, "
            "with the usual ending."
        )
    start = first_bytes(file)
    if not start:
        raise InputError(f"{file.name} is empty. Export or download it again, or remove it.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{file.name} is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.")
    yield from import_module(f"{__name__}.{module}").read(file, wanted, reading)


def first_bytes(file: File, size: int = 64) -> bytes:
    try:
        with Path(file.path).open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise unreadable(file.name, error) from error
