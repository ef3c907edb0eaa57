"""Vectors on disk, found by the tokens that they were made from."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from lightning_unreliable.storage import replacing

SAVE_EVERY_SECONDS = 30


class VectorCache:
    """A folder of Arrow files, each written once under a name of its own, so processes share it without locks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[Path, np.ndarray] = {}
        self._places: dict[bytes, tuple[Path, int]] = {}
        self._unsaved: dict[bytes, np.ndarray] = {}
        self._saved_at = time.monotonic()
        self.refresh()

    def __contains__(self, key: bytes) -> bool:
        return key in self._places or key in self._unsaved

    def __getitem__(self, key: bytes) -> np.ndarray:
        if key in self._unsaved:
            return self._unsaved[key]
        path, row = self._places[key]
        return self._files[path][row]

    def add(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        self._unsaved.update(zip(keys, vectors, strict=True))
        if time.monotonic() - self._saved_at >= SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            vectors = np.stack(list(self._unsaved.values()))
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            batch = pa.record_batch({"key": pa.array(self._unsaved, pa.binary()), "vector": column})
            path = self.folder / f"{uuid.uuid4().hex}.arrow"
            with replacing(path) as draft, pa.ipc.new_file(str(draft), batch.schema) as writer:
                writer.write_batch(batch)
            self._unsaved = {}
            self.refresh()
        self._saved_at = time.monotonic()

    def refresh(self) -> None:
        """Map the files that have appeared. A damaged one is passed over, so its vectors are made again."""
        for path in sorted(set(self.folder.glob("[!.]*.arrow")) - self._files.keys()):
            try:
                batch = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
            except (OSError, pa.ArrowException):
                continue
            self._files[path] = batch["vector"].flatten().to_numpy().reshape(len(batch), -1)
            self._places.update((key, (path, row)) for row, key in enumerate(batch["key"].to_pylist()))
