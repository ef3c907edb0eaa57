"""A finished split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.splits.manifest import summarise
from lightning_unreliable.tables import take_rows

COLUMNS = ("id", "title", "body", "site", "date", "label")
_BLOCK_BYTES = 256 << 20


@dataclass(frozen=True, eq=False)
class Split:
    parts: dict[str, np.ndarray]
    """Each part's rows of `corpus.articles`, in the order of their ids."""

    labels: np.ndarray
    """The class name of every row of the corpus. Under random_label these are not the gold ones."""

    manifest: dict[str, Any]

    @property
    def digest(self) -> str:
        """Identifies the corpus, and the part and label of each of its articles."""
        return self.manifest["digest"]

    def table(self, corpus: Corpus, part: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A part's articles, with the split's labels."""
        return pa.concat_tables(self.blocks(corpus, part, columns))

    def blocks(self, corpus: Corpus, part: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The same a block at a time, for a part that is larger than memory."""
        source = corpus.table.select(columns or COLUMNS).replace_schema_metadata()
        step = max(_BLOCK_BYTES * len(source) // max(source.nbytes, 1), 1)
        for first in range(0, len(self.parts[part]), step):
            rows = self.parts[part][first : first + step]
            block = take_rows(source, rows)
            if (column := block.schema.get_field_index("label")) >= 0:
                block = block.set_column(column, "label", pa.array(self.labels[rows], pa.string()))
            yield block

    def summary(self) -> str:
        return summarise(self.manifest)
