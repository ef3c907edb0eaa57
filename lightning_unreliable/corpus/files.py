"""The files that a path, folder or glob stands for, and whether they have changed."""

import atexit
import glob
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TextIO

import xxhash

from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import cache_folder, writing

# Up to this size in all, the files' content is hashed besides their times.
HASHED_BYTES = 64 << 20
STDIN, STDIN_NAME = "-", "standard input"
# How its first bytes show the format of standard input. Anything else is a table of text, or plain text.
_STARTS = {rb"PAR1": ".parquet", rb"ARROW1": ".arrow", rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': ".json"}


class File(NamedTuple):
    """A file to read. Plain strings, because a corpus can be a million files."""

    path: str
    """Where its bytes are: in the scratch folder, if it was unpacked."""
    name: str
    """What the user calls it, as in news.zip/train.csv. An empty folder's name ends in a slash."""
    named: bool = False
    """Whether the user gave this very file, and not a folder or glob that holds it."""
    part: str | None = None
    """The part that a dataset's card puts it in."""

    @property
    def basename(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        _, dot, ending = self.basename.rpartition(".")
        return f".{ending.lower()}" if dot else ""


def is_clutter(basename: str) -> bool:
    """Whether an operating system or an editor left this in a folder."""
    return basename.startswith((".", "~$")) or basename == "__MACOSX"


def find_files(paths: Sequence[str]) -> list[File]:
    """Every file under `paths`, once each and in order of name."""
    found: dict[str, File] = {}
    for given in paths:
        path = Path(given).expanduser()
        exists = bool(given) and os.path.exists(path)  # noqa: PTH110 - Path.exists raises on a long name
        matches = [path] if exists else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not given or not matches:
            raise InputError(
                f"{given or 'The path'}: there is no such file or folder. Check the path, which is relative "
                f"to {Path.cwd()}, or give demo for the built-in corpus."
            )
        for match in matches:
            real, name = str(match.resolve()), Path(os.path.abspath(match)).as_posix()  # noqa: PTH100
            for file in _walk(real, name, set()) if match.is_dir() else [File(real, name, exists)]:
                found.setdefault(file.path, file)
    return sorted(found.values(), key=lambda file: file.name)


def standard_input() -> File:
    return _spooled(sys.stdin)


@cache
def _spooled(stream: TextIO) -> File:
    """A copy that lasts as long as the process, since a stream can be read only once."""
    path = cache_folder("scratch") / uuid.uuid4().hex
    atexit.register(path.unlink, missing_ok=True)
    with writing(path), path.open("w+b") as copy:
        shutil.copyfileobj(stream.buffer, copy)
        copy.seek(0)
        start = copy.read(1024)
    if not start:
        raise InputError(
            "Standard input is empty. Pipe in the text of an article or a table, or give a path."
        )
    suffix = next((suffix for pattern, suffix in _STARTS.items() if re.match(pattern, start)), ".txt")
    return File(str(path), STDIN_NAME + suffix, named=True)


def _walk(path: str, name: str, visited: set[str]) -> Iterator[File]:
    """Follow links, as data folders on clusters are full of them, but never in a circle."""
    if path in visited:
        return
    visited.add(path)
    try:
        entries = [entry for entry in os.scandir(path) if not is_clutter(entry.name)]
    except OSError as error:
        raise unreadable(name, error) from error
    if not entries:
        yield File(path, f"{name}/")
    for entry in entries:
        real = os.path.realpath(entry) if entry.is_symlink() else entry.path
        if entry.is_dir():
            yield from _walk(real, f"{name}/{entry.name}", visited)
        else:
            yield File(real, f"{name}/{entry.name}")


def stamp(files: Iterable[File]) -> str:
    """A digest that changes whenever one of `files` does, without reading a large corpus.

    A program can put a file's modification time back, but not its change time. Small files can be
    rewritten within one tick of that clock, so their content counts too.
    """
    digest, budget = xxhash.xxh3_128(), HASHED_BYTES
    for file in files:
        digest.update(ascii(file.name).encode())
        # SQLite keeps recent rows in a second file.
        for path in (file.path, f"{file.path}-wal") if file.named else (file.path,):
            try:
                status = os.stat(path)  # noqa: PTH116
                digest.update(b"%d %d %d;" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
                if status.st_size and (budget := budget - status.st_size) >= 0:
                    digest.update(Path(path).read_bytes())
            except OSError:  # reported by the reader, if the file is needed
                continue
    return digest.hexdigest()


def unreadable(name: str, error: OSError) -> InputError:
    return InputError(
        f"{name} cannot be opened: {error.strerror or error}. Check the file and its permissions."
    )
