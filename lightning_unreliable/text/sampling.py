"""Samples of articles that depend on their ids alone, not on the order of the rows."""

from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.identity import shuffled_rows

# How many articles the detectors read of one site, and of all sites to compare it with.
SITE_SAMPLE = 200
REFERENCE_SAMPLE = 1000


def site_samples(articles: pa.Table, size: int, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Up to `size` random rows of each site, among `rows` if given. The largest site comes first."""
    order = shuffled_rows(articles)
    if rows is not None:
        order = order[np.isin(order, rows)]
    table = pa.table({"site": articles["site"].take(order), "row": order}).filter(pc.field("site").is_valid())
    sites = table.group_by("site", use_threads=False).aggregate([("row", "list"), ("row", "count")])
    sites = sites.sort_by([("row_count", "descending"), ("site", "ascending")])
    return {
        site.as_py(): own.values[:size].to_numpy()
        for site, own in zip(sites["site"], sites["row_list"], strict=True)
    }


def across_sites(samples: dict[str, np.ndarray], size: int) -> np.ndarray:
    """`size` of the sampled rows, taken from each site in turn."""
    turns = zip_longest(*(rows[:size] for rows in samples.values()))
    return np.array([row for turn in turns for row in turn if row is not None][:size], np.int64)
