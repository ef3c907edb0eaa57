"""Files that are written whole or not at all: results with a format version, and the cache with checksums."""

import atexit
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from filelock import FileLock

from lightning_unreliable.errors import InputError

VERSION_KEY = "format_version"

CHECKSUM_BYTES = 16
ALWAYS_CHECKED_BYTES = 256 << 20
# Beside each cached file. Its time says when the file was last used, and its text when it was last checked.
USED = ".used"
JOBS, GATE = ".jobs", "gate"


def cache_root() -> Path:
    root = os.environ.get("LIGHTNING_UNRELIABLE_CACHE") or platformdirs.user_cache_dir("lightning_unreliable")
    return Path(root).absolute()


def cache_folder(kind: str) -> Path:
    """The folder for one kind of derived file. Deleting it loses nothing but time."""
    with suppress(OSError):
        _announce_job(cache_root(), os.getpid())
    return cache_root() / kind


def cache_gate() -> FileLock:
    """Held while the cache is pruned, and while a file is marked as in use, so that the two never cross."""
    return FileLock(cache_root() / JOBS / GATE)


@cache
def _announce_job(root: Path, process: int) -> FileLock:
    """Hold a lock for as long as this process lives. Pruning keeps all that was used since it was taken."""
    lock = FileLock(root / JOBS / f"{uuid.uuid4().hex}.lock", thread_local=False)
    with cache_gate():
        lock.acquire()
    atexit.register(Path(lock.lock_file).unlink, missing_ok=True)
    return lock


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Make the folder that holds `target`, and turn a failure to write there into a clear error."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"{target} could not be written: {error.strerror or error}. "
            "Free some disk space, or choose a folder that you can write to."
        ) from error


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target` for a file or folder, and rename it to `target` if the block succeeds."""
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    with writing(target):
        try:
            yield draft
            draft.replace(target)
        finally:
            if draft.is_dir():
                shutil.rmtree(draft)
            draft.unlink(missing_ok=True)


def cached_table(path: Path, build: Callable[[Path], None]) -> pa.Table:
    """Memory-map the Arrow stream at `path`. `build(draft)` writes it first if it is missing or damaged.

    Processes that share the cache wait for the one that builds.
    """
    if (table := open_cached(path)) is not None:
        return table
    with writing(path), FileLock(path.with_suffix(".lock")):
        if (table := open_cached(path)) is not None:
            return table
        write_cached(path, build)
    return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()


def write_cached(path: Path, build: Callable[[Path], object]) -> None:
    """Let `build(draft)` write an Arrow stream, and store it at `path` with a checksum after its end."""
    with writing(path):
        with replacing(path) as draft:
            build(draft)
            checksum = _checksum(draft, draft.stat().st_size)
            with draft.open("ab") as out:
                out.write(checksum)
        path.with_suffix(USED).write_text(_state(path))


def open_cached(path: Path) -> pa.Table | None:
    """Memory-map what `write_cached` stored, or give None if it is missing or any byte has changed.

    A large file is checked once a day, and whenever it has been written to, so that reopening stays cheap.
    """
    mark_used(path)
    used = path.with_suffix(USED)
    try:
        state, source = _state(path), pa.memory_map(str(path))
        size = source.size() - CHECKSUM_BYTES
        if size < ALWAYS_CHECKED_BYTES or not used.exists() or used.read_bytes() != state.encode():
            if size < 0 or _checksum(path, size) != source.read_at(CHECKSUM_BYTES, size):
                return None
            with suppress(OSError):
                used.write_text(state)
        return pa.ipc.open_stream(source).read_all()
    except OSError, pa.ArrowException:
        return None


def mark_used(path: Path) -> None:
    """Keep pruning off a cached file or folder while this process runs. Call it before opening one."""
    with suppress(OSError), cache_gate():  # a cache that cannot be written to still serves
        path.with_suffix(USED).touch()


def _state(path: Path) -> str:
    status = path.stat()
    return f"{date.today()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _checksum(path: Path, size: int) -> bytes:
    digest = xxhash.xxh3_128()
    with path.open("rb") as stream:
        for start in range(0, size, 1 << 20):
            digest.update(stream.read(min(1 << 20, size - start)))
    return digest.digest()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_parquet(path: Path, table: pa.Table) -> None:
    with replacing(path) as draft:
        pq.write_table(table, draft)


def check_version(path: Path, found: object, supported: int) -> None:
    """Refuse a stored file that has no format version, or one from a later release."""
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so lightning_unreliable did not write it.")
    if found > supported:
        raise InputError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            "Upgrade lightning_unreliable to open it."
        )


def read_json(path: Path, supported: int) -> dict[str, Any]:
    """Read a JSON file that this package wrote with a format version of at most `supported`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from error
    check_version(path, content.get(VERSION_KEY) if isinstance(content, dict) else None, supported)
    return content
