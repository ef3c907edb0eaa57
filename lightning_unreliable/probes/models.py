"""The probes. Each is fitted on a split's training part, and returns a function that scores any rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.tree import DecisionTreeClassifier

from lightning_unreliable.analysis import predictions_table
from lightning_unreliable.analysis.predictions import cross_count, site_codes
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.probes.counts import Input, WordCounts, count_words
from lightning_unreliable.probes.logistic import LogisticProbe
from lightning_unreliable.splits import Split

Scorer = Callable[[np.ndarray], np.ndarray]
"""From rows of the corpus to their probabilities, with a column for each of the split's classes."""


class Probes:
    """Fits probes on splits of one corpus, whose words it counts only once.

    >>> from lightning_unreliable.corpus import read_corpus
    >>> from lightning_unreliable.splits import split_corpus
    >>> corpus = read_corpus("demo")
    >>> probes, split = Probes(corpus), split_corpus(corpus, "site")
    >>> probes.predict(probes.logistic(split, "title"), split, "test").column_names
    ['id', 'site', 'date', 'label', 'prediction', 'probabilities']
    """

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.counts: Callable[[Input], WordCounts] = cache(lambda input: count_words(corpus.table, input))

    def predict(self, scorer: Scorer, split: Split, part: str) -> pa.Table:
        """The predictions table of one part."""
        articles = split.table(self.corpus, part, ["id", "site", "date", "label"])
        return predictions_table(articles, scorer(split.parts[part]), split.manifest["classes"])

    def logistic(
        self, split: Split, input: Input, weights: np.ndarray | None = None, c: float = 1.0
    ) -> Scorer:
        """The paper's probe. `weights` has one for each article of `split.parts["train"]`."""
        counts, train = self.counts(input), split.parts["train"]
        probe = LogisticProbe.fit(counts[train], split.labels[train], weights, c)
        return lambda rows: probe.probabilities(counts[rows])

    def majority(self, split: Split) -> Scorer:
        """The classes' shares in training, whatever the article."""
        labels = _training_labels(split)
        shares = np.bincount(labels) / len(labels)
        return lambda rows: np.tile(shares, (len(rows), 1))

    def site_lookup(self, split: Split) -> Scorer:
        """The classes' shares among the training articles of the same site; for a new site, among all."""
        names, sites = site_codes(self.corpus.table["site"])
        sites = sites + 1  # 0 is no site
        labels = _training_labels(split)
        counts = cross_count(sites[split.parts["train"]], labels, (len(names) + 1, labels.max() + 1))
        counts[0] = 0
        counts[~counts.any(axis=1)] = np.bincount(labels)
        shares = counts / counts.sum(axis=1, keepdims=True)
        return lambda rows: shares[sites[rows]]

    def date(self, split: Split) -> Scorer:
        """A small tree on the date alone. To lack a date is a clue like any other."""
        return _tree(split, [self.corpus.table["date"].cast(pa.int32())])

    def length(self, split: Split) -> Scorer:
        """A small tree on the lengths of title and body alone."""
        return _tree(split, [pc.binary_length(self.corpus.table[name]) for name in ("title", "body")])


def _training_labels(split: Split) -> np.ndarray:
    return np.searchsorted(split.manifest["classes"], split.labels[split.parts["train"]].astype(str))


def _tree(split: Split, columns: list[pa.ChunkedArray]) -> Scorer:
    features = np.column_stack([column.to_numpy() for column in columns])
    tree = DecisionTreeClassifier(max_leaf_nodes=32, min_samples_leaf=10, random_state=0)
    tree.fit(features[split.parts["train"]], _training_labels(split))
    return lambda rows: tree.predict_proba(features[rows])
