"""One part of a corpus: its articles, and the batches that are made from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch.utils.data import Dataset

from lightning_unreliable.analysis.predictions import NONE, site_codes
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.datamodules.batches import Batch
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.debias import DebiasOptions, training_weights
from lightning_unreliable.splits import Split
from lightning_unreliable.tables import take_rows

if TYPE_CHECKING:
    import datasets

Collate = Callable[[list[dict[str, Any]]], Any]
_COLUMNS = ("id", "title", "body", "site", "date")


@dataclass
class Order:
    """What one batch is to hold."""

    rows: np.ndarray
    scale: float = 1.0
    """Multiplies the articles' weights. It is 0 for a batch that only keeps an idle process in step."""


class Part(Dataset):
    """The dataset of a loader. An index gives one article, and an `Order` a whole batch.

    It is no dataclass, so Lightning does not look inside it when it moves a batch to a device.
    """

    def __init__(
        self,
        name: str,
        corpus: Corpus,
        classes: list[str],
        split: Split | None = None,
        tokens: CorpusTokens | None = None,
        collate_fn: Collate | None = None,
        batch_size: int = 32,
    ) -> None:
        self.name, self.corpus, self.classes, self.split = name, corpus, classes, split
        self.tokens, self.collate_fn = tokens, collate_fn
        self.batch_size = batch_size
        """How many articles one process scores at once."""
        self.rows = split.parts[name] if split else np.arange(len(corpus))

        # These have an entry for every row of the corpus.
        self.labels = _label_codes(corpus, classes, split)
        self.sites = site_codes(corpus.table["site"])[1]
        self.weights = np.ones(len(corpus))
        if split and name == "train":
            self.weights[self.rows] = training_weights(corpus, split, DebiasOptions())

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, order: Order | int) -> Any:
        if not isinstance(order, Order):
            return self._articles(Order(self.rows[[order]]))[0]
        if self.collate_fn:
            return self.collate_fn(self._articles(order))
        rows = order.rows
        return Batch(
            **self._cells(["id"] if self.tokens else ["id", "title", "body"], rows),
            label=torch.as_tensor(self.labels[rows]),
            site=torch.as_tensor(self.sites[rows]),
            weight=torch.as_tensor(self.weights[rows] * order.scale, dtype=torch.float32),
            part=self.name,
            tokens=self.tokens.take(rows) if self.tokens else None,
            spare=not order.scale,
            rows=rows,
        )

    def __deepcopy__(self, memo: dict) -> Part:
        return self  # it never changes, and a copy of a batch should not copy a corpus

    def sibling(self, name: str) -> Part:
        """Another part of the same split, whose batches are made the same way."""
        return Part(
            name, self.corpus, self.classes, self.split, self.tokens, self.collate_fn, self.batch_size
        )

    def table(self, columns: Sequence[str] = ("id", "site", "date")) -> pa.Table:
        """Those columns of the articles, and each one's label by name."""
        labels = self.labels[self.rows]
        names = pa.array(self.classes, pa.string()).take(pa.array(labels, mask=labels == NONE))
        return take_rows(self.corpus.table.select(columns), self.rows).append_column("label", names)

    @cached_property
    def site_by_id(self) -> dict[str, str | None]:
        table = self.table(["id", "site"])
        return dict(zip(table["id"].to_pylist(), table["site"].to_pylist(), strict=True))

    @cached_property
    def has_bodies(self) -> bool:
        """Whether any article of the corpus has a body."""
        return bool(pc.max(pc.binary_length(self.corpus.table["body"])).as_py())

    @cached_property
    def lengths(self) -> np.ndarray:
        """How long each article of the corpus is: in tokens, or without a tokenizer in bytes."""
        if self.tokens:
            return self.tokens.lengths
        return pc.add(*(pc.binary_length(self.corpus.table[name]) for name in ("title", "body"))).to_numpy()

    def to_dataset(self) -> "datasets.Dataset":
        """The articles as a `datasets.Dataset`, whose text stays memory-mapped."""
        import datasets

        table = self.corpus.table.select(_COLUMNS)
        table = table.append_column("label", [self.labels]).append_column("weight", [self.weights])
        features = datasets.Features.from_arrow_schema(table.schema)
        features["label"] = datasets.ClassLabel(names=self.classes)
        # Given no fingerprint, `datasets` would hash all of the text.
        identity = [self.corpus.fingerprint, self.split and self.split.digest, self.classes, table["id"]]
        fingerprint = datasets.fingerprint.Hasher.hash(identity)
        info = datasets.DatasetInfo(features=features)
        return datasets.Dataset(table, info, fingerprint=fingerprint).select(self.rows)

    def _cells(self, columns: Sequence[str], rows: np.ndarray) -> dict[str, Any]:
        table = self.corpus.table
        return {name: [table[name][row].as_py() for row in rows] for name in columns}

    def _articles(self, order: Order) -> list[dict[str, Any]]:
        columns = self._cells(_COLUMNS, order.rows)
        columns["label"] = self.labels[order.rows].tolist()
        columns["weight"] = (self.weights[order.rows] * order.scale).tolist()
        return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def class_by_label(labels: Sequence[str], classes: Sequence[str]) -> dict[str, str | None]:
    """The class that each label names, in any letter case, or None.

    >>> class_by_label(["Fake", "satire"], ["fake", "true"])
    {'Fake': 'fake', 'satire': None}
    """
    folded = {name.casefold(): name for name in classes}
    return {label: label if label in classes else folded.get(label.casefold()) for label in labels}


def _label_codes(corpus: Corpus, classes: list[str], split: Split | None) -> np.ndarray:
    """Each article's class index. Scoring only the classes that match would mislead, so then there are none."""
    matches = class_by_label(corpus.classes, classes)
    if None in matches.values():
        return np.full(len(corpus), NONE)
    labels = pa.array(split.labels, pa.string()) if split else corpus.table["label"]
    indices = pa.array([classes.index(name) for name in matches.values() if name], pa.int64())
    codes = indices.take(pc.index_in(labels, pa.array(corpus.classes, pa.string())))
    return np.array(codes.fill_null(NONE))
