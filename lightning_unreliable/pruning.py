"""What the cache holds, and deleting from it while other jobs use it."""

import re
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

from filelock import FileLock, Timeout

from lightning_unreliable.storage import JOBS, cache_gate, cache_root, writing

KINDS = {
    "corpora": "corpora that were read",
    "tokens": "tokenised articles",
    "vectors": "vectors of frozen encoders",
    "copies": "groups of copied articles",
    "house_style": "house styles, and text without them",
    "tables": "articles that were given in memory",
    "hub": "lists of Hub datasets' files",
    "scratch": "temporary files",
}
# Every entry is named by a digest. Anything else is the user's, as the cache can be put in any folder.
_OURS = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Entry:
    """One cached file or folder, with its lock and its mark of use."""

    kind: str
    paths: list[Path]
    size: int
    used: float
    """When it was last written or opened."""


def entries() -> list[Entry]:
    """All that the cache holds, the longest unused first."""
    groups = defaultdict(list)
    for kind in KINDS:
        for path in (cache_root() / kind).glob("*"):
            if _OURS.search(path.name) and not path.is_symlink():
                groups[kind, path.name if path.is_dir() else path.stem].append(path)
    found = []
    for (kind, _), paths in groups.items():
        size, used = 0, 0.0
        for path in (inner for outer in paths for inner in (outer, *outer.rglob("*"))):
            with suppress(FileNotFoundError):  # a running job's draft
                status = path.lstat()
                size, used = size + status.st_size, max(used, status.st_mtime)
        found.append(Entry(kind, paths, size, used or inf))
    return sorted(found, key=lambda entry: entry.used)


def prune(days: float = inf, size: float = inf) -> tuple[list[Entry], list[Entry]]:
    """Delete what has not been used for `days`, and then the longest unused until `size` bytes are left.

    Returns what was deleted, and what was spared only because a running job may need it.
    """
    deleted: list[Entry] = []
    spared: list[Entry] = []
    with writing(cache_root() / JOBS), cache_gate():
        busy_since, present = _oldest_job(), entries()
        left = sum(entry.size for entry in present)
        for entry in present:
            if left <= size and entry.used >= time.time() - days * 86_400:
                continue
            if entry.used >= busy_since:
                spared.append(entry)
                continue
            for path in entry.paths:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            deleted.append(entry)
            left -= entry.size
    return deleted, spared


def _oldest_job() -> float:
    """When the oldest running job began to use the cache. The locks of jobs that were killed are removed."""
    since = inf
    for path in (cache_root() / JOBS).glob("*.lock"):
        with suppress(FileNotFoundError):  # it has just ended
            began = path.stat().st_mtime
            try:
                with FileLock(path, blocking=False):
                    pass
                path.unlink()
            except Timeout, PermissionError:
                since = min(since, began)
    return since
