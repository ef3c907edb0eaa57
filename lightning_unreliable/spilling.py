"""Matrices with a row for each article. They are made a block at a time, and large ones are kept on disk."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np
from scipy import sparse

from lightning_unreliable.storage import cache_folder, writing

IN_MEMORY_BYTES = 128 << 20
BLOCK_VALUES = 1 << 22


class Spool:
    """An array that grows at its end. Once it is large it moves to a nameless file in the cache.

    >>> spool = Spool()
    >>> spool.add(np.array([1, 2])), spool.add(np.array([3]))
    (None, None)
    >>> spool.array().tolist()
    [1, 2, 3]
    """

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None

    def add(self, block: np.ndarray) -> None:
        """All blocks need the same type, and the same shape but for their length."""
        self._blocks.append(block)
        self._bytes += block.nbytes
        self._type, self._row = block.dtype, block.shape[1:]
        if self._bytes > IN_MEMORY_BYTES:
            folder = cache_folder("scratch")
            with writing(folder / "A temporary file"):
                self._file = self._file or tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                self._file.writelines(np.ascontiguousarray(each).data for each in self._blocks)
                self._file.flush()
            self._blocks = []

    def array(self) -> np.ndarray:
        """The whole array, which can be changed in place. The spool is then used up."""
        if self._file is None:
            return self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        with self._file:
            return np.asarray(np.memmap(self._file, self._type, "r+")).reshape(-1, *self._row)


def stacked(blocks: Iterable[sparse.csr_array]) -> sparse.csr_array:
    """`sparse.vstack` through spools. It is as wide as its widest block."""
    values, columns, sizes, width = Spool(), Spool(), [], 0
    for block in blocks:
        values.add(block.data)
        columns.add(block.indices.astype(np.int32, copy=False))
        sizes.append(np.diff(block.indptr))
        width = max(width, block.shape[1])
    starts = np.concatenate([[0], *sizes]).cumsum()
    if starts[-1] < 2**31:  # SciPy would widen the columns to match
        starts = starts.astype(np.int32)
    return sparse.csr_array((values.array(), columns.array(), starts), (len(starts) - 1, width))


def row_blocks(matrix: Any, rows: np.ndarray | None = None) -> Iterator[Any]:
    """A dense or sparse matrix, or some of its rows, in blocks that take little memory. There is at least one."""
    count = matrix.shape[0] if rows is None else len(rows)
    step = math.ceil(BLOCK_VALUES * max(matrix.shape[0], 1) / max(matrix.size, 1))
    for start in range(0, max(count, 1), step):
        yield matrix[start : start + step] if rows is None else matrix[rows[start : start + step]]


def mapped(
    function: Callable[[sparse.csr_array], sparse.csr_array], matrix: sparse.csr_array
) -> sparse.csr_array:
    """`function(matrix)`, for a function that treats each row on its own."""
    return function(matrix) if matrix.size <= BLOCK_VALUES else stacked(map(function, row_blocks(matrix)))
