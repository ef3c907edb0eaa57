"""Vectors on disk, found by the tokens that they were made from."""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from lightning_unreliable.storage import replacing

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 30


class VectorCache:
    """A folder of files, each written once under a name of its own, so processes share it without locks.

    A file holds the first 8 bytes of each key, then a checksum of each whole key and its vector, then the float32
    vectors. A vector is checked when it is read, so opening a large cache reads little of it.
    """

    def __init__(self, folder: Path, width: int) -> None:
        self.folder, self.width = folder, width
        self._files: dict[Path, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._unsaved: dict[bytes, np.ndarray] = {}
        self._saved_at = time.monotonic()
        self._build_index()
        self.refresh()

    def get(self, keys: Sequence[bytes]) -> list[np.ndarray | None]:
        """The vector of each key, or None where it is missing or damaged."""
        wanted = _prefixes(keys)
        places = np.searchsorted(self._prefixes, wanted)
        stored = places < np.searchsorted(self._prefixes, wanted, side="right")
        return [
            self._read(key, place) if found and key not in self._unsaved else self._unsaved.get(key)
            for key, place, found in zip(keys, places.tolist(), stored.tolist(), strict=True)
        ]

    def add(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        self._unsaved.update(zip(keys, np.array(vectors, "<f4", order="C"), strict=True))
        if time.monotonic() - self._saved_at >= SAVE_EVERY_SECONDS or len(self._unsaved) >= 2**15:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            checksums = np.array([_checksum(*each) for each in self._unsaved.items()], "<u8")
            with replacing(self.folder / f"{uuid.uuid4().hex}.vectors") as draft, draft.open("wb") as file:
                for array in (_prefixes(list(self._unsaved)), checksums, *self._unsaved.values()):
                    file.write(array.data)
            self._unsaved = {}
        self._saved_at = time.monotonic()
        self.refresh()

    def refresh(self) -> None:
        """Map the files that have appeared."""
        for path in sorted(set(self.folder.glob("[!.]*.vectors")) - self._files.keys()):
            with suppress(OSError), pa.memory_map(str(path)) as file:  # another process may have deleted it
                count = file.size() // (16 + 4 * self.width)
                prefixes, checksums = np.frombuffer(file.read_buffer(16 * count), "<u8").reshape(2, count)
                vectors = np.frombuffer(file.read_buffer(4 * self.width * count), "<f4")
                self._files[path] = prefixes, checksums, vectors.reshape(count, self.width)
        if list(self._files) != self._paths:
            self._build_index()

    def _build_index(self) -> None:
        """Sorted arrays, since a dict takes ten times the memory."""
        self._paths = list(self._files)
        prefixes = [file[0] for file in self._files.values()]
        joined = np.concatenate([np.empty(0, "<u8"), *prefixes])
        order, sizes = np.argsort(joined), np.array([len(each) for each in prefixes], int)
        self._prefixes = joined[order]
        self._file_numbers = np.repeat(np.arange(len(sizes)), sizes)[order]
        self._rows = order - (sizes.cumsum() - sizes)[self._file_numbers]

    def _read(self, key: bytes, place: int) -> np.ndarray | None:
        path, row = self._paths[self._file_numbers[place]], self._rows[place]
        if path not in self._files:
            return None
        _, checksums, vectors = self._files[path]
        if _checksum(key, vectors[row]) == checksums[row]:
            return vectors[row]
        log.warning("%s is damaged, so its vectors are made again.", path)
        del self._files[path]
        with suppress(OSError):
            path.unlink()
        return None


def _prefixes(keys: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(key[:8] for key in keys), "<u8")


def _checksum(key: bytes, vector: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(key + vector.tobytes())
