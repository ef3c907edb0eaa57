"""Rows of memory-mapped Arrow tables."""

import numpy as np
import pyarrow as pa


def take_rows(articles: pa.Table, rows: np.ndarray) -> pa.Table:
    """`articles.take(rows)`, which would first copy a whole memory-mapped table into one chunk."""
    order = np.argsort(rows, kind="stable")
    batches = articles.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    wanted = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
    taken = [
        batch.take(own - start)
        for batch, own, start in zip(batches, wanted, starts, strict=False)
        if len(own)
    ]
    return pa.Table.from_batches(taken, articles.schema).take(np.argsort(order))
