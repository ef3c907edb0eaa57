"""What the formats of text share: decoding, and DuckDB as their parser."""

import codecs
import glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import chardet
import duckdb

from lightning_unreliable.corpus.context import FIELD_BYTES, Reading
from lightning_unreliable.corpus.files import File, unreadable
from lightning_unreliable.errors import InputError, option

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
SAMPLE_BYTES = 1 << 18


@contextmanager
def as_utf8(file: File, reading: Reading, *, any_line_ends: bool) -> Iterator[Path]:
    """A scratch copy of the text in UTF-8 with line feeds, or the file itself if any line ends will do."""
    encoding = _encoding(file, reading)
    if encoding == "utf-8" and any_line_ends:
        yield Path(file.path)
        return
    copy = reading.scratch_file()
    try:
        with (
            Path(file.path).open(encoding=encoding) as text,
            copy.open("w", encoding="utf-8", newline="") as out,
        ):
            shutil.copyfileobj(text, out, 1 << 20)
    except UnicodeError as error:
        raise _undecodable(file, encoding, error) from error
    yield copy
    copy.unlink()


def read_text(file: File, reading: Reading) -> str:
    """The whole of a file that holds one field."""
    try:
        if Path(file.path).stat().st_size > FIELD_BYTES:
            raise InputError(
                f"{file.name} is over the limit of {FIELD_BYTES >> 20} MB for one field. Shorten or remove it."
            )
        encoding = _encoding(file, reading)
        return Path(file.path).read_text(encoding=encoding)
    except OSError as error:
        raise unreadable(file.name, error) from error
    except UnicodeError as error:
        raise _undecodable(file, encoding, error) from error


def first_line(file: File, reading: Reading) -> str:
    try:
        with Path(file.path).open(encoding=_encoding(file, reading), errors="replace") as text:
            return text.read(1 << 16).lstrip().partition("\n")[0]
    except OSError as error:
        raise unreadable(file.name, error) from error


def _undecodable(file: File, encoding: str, error: UnicodeError) -> InputError:
    return InputError(
        f"{file.name} is not valid {encoding} text throughout: {error.args[-1]}. "
        f"Name its encoding with {option('encoding')}, or save it as UTF-8."
    )


def _encoding(file: File, reading: Reading) -> str:
    if reading.options.encoding:
        name = codecs.lookup(reading.options.encoding).name
        return "utf-8-sig" if name == "utf-8" else name
    with Path(file.path).open("rb") as stream:
        # ASCII reads the same in every candidate, so the sample is the first block that is more than that.
        blocks = iter(partial(stream.read, SAMPLE_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), None)
    if sample is None:
        return "utf-8"
    found = chardet.detect(sample, include_encodings=ENCODINGS, max_bytes=SAMPLE_BYTES)["encoding"]
    if found is None:
        raise InputError(
            f"{file.name} does not look like text. Give it the ending of its real format, or name its "
            f"encoding with {option('encoding')}."
        )
    name = codecs.lookup(found).name
    if name == "cp1252":
        reading.note(
            "text that is not Unicode was read as Windows-1252; --data.encoding names another encoding"
        )
    return name


def pattern(path: Path) -> str:
    """DuckDB takes every path for a glob."""
    return glob.escape(str(path))


def parser() -> duckdb.DuckDBPyConnection:
    return _database(os.getpid()).cursor()


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """One for each process, as a connection does not survive a fork. It never installs an extension."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "600MB",  # below its limit, DuckDB keeps all that it has read of a CSV file
            "threads": 1,
            "temp_directory": "",
        }
    )


def cause(error: Exception) -> str:
    """The first line of DuckDB's message, without the path that it was given."""
    line = str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")
    return re.sub(r' (?:in |while reading )?file ".*?"', "", line).rstrip(". ")
