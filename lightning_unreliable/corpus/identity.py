"""Ids and the fingerprint. Both follow from what the articles are, never from where they stand."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lightning_unreliable.corpus.cells import Column, whole
from lightning_unreliable.corpus.context import BATCH_ROWS
from lightning_unreliable.corpus.labels import UNLABELLED_FILE


def digests(*columns: Column) -> np.ndarray:
    """A 64-bit digest of each row of `columns`."""
    result = np.zeros(len(columns[0]), np.uint64)
    for start in range(0, len(result), 8 * BATCH_ROWS):
        rows = slice(start, start + 8 * BATCH_ROWS)
        running = result[rows].tolist()
        for column in columns:  # each cell is hashed with the digest so far as its seed
            cells = column[rows].cast(pa.string()).fill_null("").cast(pa.binary()).to_pylist()
            running = list(map(xxhash.xxh3_64_intdigest, cells, running, strict=True))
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


def repeated_rows(rows: pa.Table) -> np.ndarray:
    """Whether each row is there only because the corpus was given twice.

    That is a file whose every row is also in a larger or earlier one, as when a table was saved in two
    formats, or the rows of a whole corpus that lies beside its own pieces.
    """
    source = rows["source"].to_numpy()
    sizes = np.bincount(source)
    if np.count_nonzero(sizes) < 2:
        return np.zeros(len(rows), bool)
    content = digests(*(rows[name] for name in ("text", "id", "site", "date", "label", "part")))
    order = np.lexsort((source, -sizes[source]))
    _, first = np.unique(content[order], return_index=True)
    repeated = ~np.isin(source, source[order[first]])
    return repeated | _also_in_pieces(rows, ~repeated)


def _also_in_pieces(rows: pa.Table, counts: np.ndarray) -> np.ndarray:
    """The rows of all.csv that train.csv and test.csv hold too. The pieces stay, as their names say more.

    Only the text is compared, since pieces are often numbered or labelled anew. A file that has a part is
    never the whole: test articles that are also in train.csv are a leak, which must stay in sight.
    """
    source, text = rows["source"].to_numpy(), rows["text"].to_numpy()
    counts = counts & pc.not_equal(rows["reason"].fill_null(""), UNLABELLED_FILE).to_numpy()
    sizes = np.bincount(source, counts)
    has_part = np.bincount(source, rows["part"].is_valid().to_numpy()) > 0
    in_whole = counts & (source == np.argmax(sizes * ~has_part)) & ~has_part[source]
    shared = np.bincount(source, counts & ~in_whole & np.isin(text, text[in_whole]))
    is_piece = (sizes > 0) & (shared >= 0.9 * sizes)
    covered = in_whole & np.isin(text, text[counts & is_piece[source]])
    are_pieces = is_piece.sum() > 1 or (is_piece & has_part).any()
    make_it_up = covered.sum() > in_whole.sum() / 2 and sizes[is_piece].sum() < 1.5 * in_whole.sum()
    return covered & are_pieces & make_it_up


def shuffled_rows(articles: pa.Table, seed: int = 0) -> np.ndarray:
    """All rows, in a random order that depends on their ids alone."""
    keys = (xxhash.xxh3_64_intdigest(key, seed) for key in articles["id"].cast(pa.binary()).to_pylist())
    return np.argsort(np.fromiter(keys, np.uint64, len(articles)))
