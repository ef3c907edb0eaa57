"""A corpus in the cache is two Arrow files, row for row: its text, and its other columns."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import xxhash

from lightning_unreliable.storage import cache_folder, cached_table, write_cached, writing


def cached_corpus(
    key: object, write: Callable[[Path, Path, Path], None]
) -> tuple[tuple[Path, Path], dict[str, Any]]:
    """The two files for `key`, and what `write(text, facts, scratch)` stored in the second one's metadata."""
    folder = cache_folder("corpora") / xxhash.xxh3_128_hexdigest(ascii((_reader(), key)).encode())
    files = folder / "text.arrow", folder / "facts.arrow"

    def build(missing: Path, draft: Path) -> None:
        """One pass makes both files, whichever was missing or damaged."""
        # The lock on `missing` makes this folder ours, with whatever a killed process left in it.
        with _temporary(missing.with_suffix(".scratch")) as scratch:
            write(scratch / files[0].name, scratch / files[1].name, scratch)
            (scratch / missing.name).replace(draft)
            for file in set(files) - {missing}:
                write_cached(file, (scratch / file.name).replace)

    _, facts = (cached_table(file, partial(build, file)) for file in files)
    return files, json.loads(facts.schema.metadata[b"corpus"])


def scratch_folder() -> AbstractContextManager[Path]:
    """In the cache, which has room for an unpacked corpus where the system's temporary folder may not."""
    return _temporary(cache_folder("scratch") / uuid.uuid4().hex)


@contextmanager
def _temporary(folder: Path) -> Iterator[Path]:
    shutil.rmtree(folder, ignore_errors=True)
    with writing(folder):
        folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _reader() -> str:
    """A digest of this package's code, which serves as the format version: no other release reads the files."""
    return xxhash.xxh3_128_hexdigest(
        b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
    )
