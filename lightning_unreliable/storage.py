"""Files that are written whole or not at all, and that carry a format version."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from lightning_unreliable.errors import InputError

VERSION_KEY = "format_version"


def cache_folder(kind: str) -> Path:
    """The folder for one kind of derived file. Deleting it loses nothing but time."""
    root = os.environ.get("LIGHTNING_UNRELIABLE_CACHE") or platformdirs.user_cache_dir("lightning_unreliable")
    return Path(root) / kind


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
    if (table := _mapped(path)) is not None:
        return table
    with writing(path), FileLock(path.with_suffix(".lock")):
        if (table := _mapped(path)) is not None:
            return table
        with replacing(path) as draft:
            build(draft)
    return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()


def _mapped(path: Path) -> pa.Table | None:
    try:
        source = pa.memory_map(str(path))
        # A stream that was cut between two batches reads without an error, but lacks the end marker.
        if source.read_at(8, max(source.size() - 8, 0)) != b"\xff\xff\xff\xff\0\0\0\0":
            return None
        return pa.ipc.open_stream(source).read_all()
    except (OSError, pa.ArrowException):
        return None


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
