"""Ids and the fingerprint. Both follow from what the articles are, never from where they stand."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lightning_unreliable.corpus.cells import Column, whole
from lightning_unreliable.corpus.context import BATCH_ROWS


def digests(*columns: Column) -> np.ndarray:
    """A 64-bit digest of each row of `columns`."""
    result = np.zeros(len(columns[0]), np.uint64)
    for start in range(0, len(result), 8 * BATCH_ROWS):
        rows = slice(start, start + 8 * BATCH_ROWS)
        running = result[rows].tolist()
        for column in columns:  # each cell is hashed with the digest so far as its seed
            cells = column[rows].cast(pa.string()).fill_null("").cast(pa.binary()).to_pylist()
            running = list(map(xxhash.xxh3_64_intdigest, cells, running))
        result[rows] = running
    return result


def fingerprint(*columns: Column) -> str:
    return xxhash.xxh3_128_hexdigest(np.sort(digests(*columns)).astype("<u8").tobytes())


def unique_ids(rows: pa.Table) -> tuple[pa.Array, int]:
    """An id for each row, and how many of the given ids were not unique.

    A given id is kept if no other row has it. Otherwise the id is the digest of the text, site and date,
    which relabelling leaves alone. Rows that are equal in all of those are numbered.
    """
    given = whole(rows["id"])
    codes = given.dictionary_encode().indices.to_numpy()
    blank = pc.equal(given, "").to_numpy(zero_copy_only=False)
    replace = blank | (np.bincount(codes)[codes] > 1)
    if not replace.any():
        return given, 0
    rest = rows.filter(replace)
    content = digests(rest["text"], rest["site"], rest["date"])
    order = np.lexsort((digests(rest["id"], rest["label"], rest["part"]), content))
    taken = set(given.filter(~replace).to_pylist())
    numbers: Counter[str] = Counter()
    made = np.empty(len(rest), object)
    for at in order:
        stem = name = f"{content[at]:016x}"
        while name in taken:
            numbers[stem] += 1
            name = f"{stem}-{numbers[stem] + 1}"
        taken.add(name)
        made[at] = name
    return pc.replace_with_mask(given, pa.array(replace), pa.array(made, pa.string())), int(
        (replace & ~blank).sum()
    )


def repeated_sources(rows: pa.Table) -> np.ndarray:
    """The sources whose every row is also in a larger or earlier one, as in a table saved in two formats."""
    source = rows["source"].to_numpy()
    sizes = np.bincount(source)
    if np.count_nonzero(sizes) < 2:
        return np.array([], int)
    content = digests(*(rows[name] for name in ("text", "id", "site", "date", "label", "part")))
    order = np.lexsort((source, -sizes[source]))
    _, first = np.unique(content[order], return_index=True)
    return np.setdiff1d(np.flatnonzero(sizes), source[order[first]])
