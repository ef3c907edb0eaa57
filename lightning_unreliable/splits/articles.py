"""What a strategy may know of a corpus."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus import PARTS, Corpus
from lightning_unreliable.corpus.cells import Column
from lightning_unreliable.corpus.outlets import outlet_column
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.text.copies import copy_groups

TRAIN, VAL, TEST, SEEN = map(PARTS.index, ("train", "val", "test", "seen"))
NONE = -1
"""The code of a missing site or part."""


def codes(column: Column, names: list[str] | tuple[str, ...]) -> np.ndarray:
    """The position in `names` of each value, or NONE."""
    return pc.index_in(column, pa.array(names, column.type)).fill_null(NONE).to_numpy()


class Articles:
    """The columns of a corpus as arrays of codes.

    They are in the order of the ids, so nothing computed from them depends on the order of files or rows.
    """

    def __init__(self, corpus: Corpus, copy_threshold: float) -> None:
        table = corpus.table
        self.corpus = corpus
        self.copy_threshold = copy_threshold
        self.classes = list(corpus.classes)
        self.site_names = sorted(pc.unique(table["site"]).drop_null().to_pylist())
        self.rows = pc.sort_indices(table["id"]).to_numpy().astype(np.int64)
        self.label = codes(table["label"], self.classes)[self.rows]
        self.site = codes(table["site"], self.site_names)[self.rows]
        self.outlet_of = corpus.outlets
        self.outlet_names = sorted({self.outlet_of[site] for site in self.site_names})
        self.outlet = codes(outlet_column(table["site"], self.outlet_of), self.outlet_names)[self.rows]
        self.day = table["date"].to_numpy().astype("datetime64[D]")[self.rows]
        self.warned: set[str] = set()
        """The strategies that were said to keep little of this corpus: once is enough for all seeds."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def copy_group(self) -> np.ndarray:
        return copy_groups(self.corpus, self.copy_threshold)[self.rows]

    @cached_property
    def has_copy(self) -> np.ndarray:
        _, group, sizes = np.unique(self.copy_group, return_inverse=True, return_counts=True)
        return sizes[group] > 1

    def require_sites(self) -> None:
        if not self.site_names:
            raise InputError(
                f"{self.corpus.name}: no article has a site, and this strategy needs sites. Name the column "
                f"of outlets or URLs with {option('columns.site')}, or use the random strategy."
            )

    def count_by_outlet(self, where: np.ndarray | bool = True) -> np.ndarray:
        """How many of the articles in `where` have each class, with a row for each outlet."""
        where = (self.outlet != NONE) & where
        outlets, classes = len(self.outlet_names), len(self.classes)
        cells = self.outlet[where].astype(np.int64) * classes + self.label[where]
        return np.bincount(cells, minlength=outlets * classes).reshape(outlets, classes)
