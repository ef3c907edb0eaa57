"""The probes. Each is fitted on a split's training part, and returns a function that scores any rows."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.tree import DecisionTreeClassifier

from lightning_unreliable.analysis import predictions_table
from lightning_unreliable.analysis.predictions import NONE, cross_count, site_codes
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.corpus.outlets import outlet_column
from lightning_unreliable.debias import (
    DebiasOptions,
    find_house_styles,
    training_weights,
    without_house_style,
)
from lightning_unreliable.errors import InputError
from lightning_unreliable.probes.counts import Input, WordCounts, count_words
from lightning_unreliable.probes.logistic import LogisticProbe
from lightning_unreliable.splits import Split

Scorer = Callable[[np.ndarray], np.ndarray]
"""From rows of the corpus to their probabilities, with a column for each of the split's classes."""
Portable = Callable[["Probes", np.ndarray], np.ndarray]
"""The same for rows of any corpus."""

TUNED = {"sublinear_tf": True, "c": None, "site_balance": 0.5, "balance_classes": True}
"""The options that make the paper's probe a baseline worth beating."""


@dataclass(kw_only=True)
class ProbeOptions(DebiasOptions):
    """The options of TF-IDF with logistic regression. The defaults are the paper's."""

    input: Input = "title"
    """Whether it reads titles, or titles and bodies."""
    c: float | None = 1.0
    """The inverse strength of the L2 penalty. null chooses it on held-out training sites."""
    sublinear_tf: bool = False
    """Count a word that occurs n times as 1 + log(n)."""
    balance_classes: bool = False
    """Weigh the classes equally, as site_fold always does."""

    def __post_init__(self) -> None:
        self.check_debiasing()
        positive = self.c is None or (isinstance(self.c, int | float) and self.c > 0)
        if self.input not in get_args(Input) or not positive:
            raise InputError(
                f"input must be title or pair, and c above 0 or null. They are {self.input} and {self.c}."
            )
        if not isinstance(self.sublinear_tf, bool) or not isinstance(self.balance_classes, bool):
            raise InputError("sublinear_tf and balance_classes must be true or false.")


class Probes:
    """Fits probes on splits of one corpus, whose words it counts only once.

    >>> from lightning_unreliable.corpus import read_corpus
    >>> from lightning_unreliable.splits import split_corpus
    >>> corpus = read_corpus("demo")
    >>> probes, split = Probes(corpus), split_corpus(corpus, "site")
    >>> len(probes.predict(probes.logistic(split, "title"), split, "test")) == len(split.parts["test"])
    True
    """

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self._counts: dict[Input, WordCounts] = {}
        self._counting = threading.Lock()

    def counts(self, input: Input) -> WordCounts:
        with self._counting:  # or each thread of a grid would count for itself
            if input not in self._counts:
                self._counts[input] = count_words(self.corpus.table, input)
        return self._counts[input]

    def predict(self, scorer: Scorer, split: Split, part: str) -> pa.Table:
        """The predictions table of one part."""
        articles = split.table(self.corpus, part, ["id", "site", "date", "label"])
        probabilities = scorer(split.parts[part])
        return predictions_table(articles, probabilities, split.manifest["classes"], self.corpus.outlets)

    def predict_parts(self, scorer: Scorer, split: Split) -> dict[str, pa.Table]:
        """The predictions of every part but train."""
        return {part: self.predict(scorer, split, part) for part in split.parts if part != "train"}

    def logistic(self, split: Split, input: Input = "title", **options: Any) -> Scorer:
        """TF-IDF and logistic regression, with any `ProbeOptions`."""
        return partial(self.fit_logistic(split, ProbeOptions(input=input, **options)), self)

    def fit_logistic(self, split: Split, options: ProbeOptions) -> Portable:
        styles = json.dumps(find_house_styles(self.corpus, split)) if options.remove_house_style else None

        def as_read(other: Probes) -> Probes:
            return _without_house_style(other, styles) if styles else other

        own, train = as_read(self), split.parts["train"]
        labels, weights = split.labels[train], training_weights(own.corpus, split, options)
        if options.balance_classes:
            codes = _training_labels(split)
            weights = weights * (len(codes) / (codes.max() + 1) / np.bincount(codes, weights))[codes]
        outlets = site_codes(outlet_column(self.corpus.table["site"], self.corpus.outlets))[1][train]
        groups = np.where(outlets == NONE, NONE - train, outlets)  # an article without a site stands alone
        counts = own.counts(options.input)[train]
        probe = LogisticProbe.fit(counts, labels, weights, options.c, options.sublinear_tf, groups)
        return lambda other, rows: probe.probabilities(as_read(other).counts(options.input)[rows])

    def majority(self, split: Split) -> Scorer:
        """The classes' shares in training, whatever the article."""
        sizes = _class_sizes(split)
        return lambda rows: np.tile(sizes / sizes.sum(), (len(rows), 1))

    def site_lookup(self, split: Split) -> Scorer:
        """The classes' shares among the training articles of the same site; for a new site, among all."""
        names, sites = site_codes(self.corpus.table["site"])
        sites = sites + 1  # 0 is no site
        labels = _training_labels(split)
        counts = cross_count(sites[split.parts["train"]], labels, (len(names) + 1, labels.max() + 1))
        counts[0] = 0
        counts[~counts.any(axis=1)] = _class_sizes(split)
        shares = counts / counts.sum(axis=1, keepdims=True)
        return lambda rows: shares[sites[rows]]

    def date(self, split: Split) -> Scorer:
        """A small tree on the date alone. To lack a date is a clue like any other."""
        return self._tree(split, [self.corpus.table["date"].cast(pa.int32())])

    def length(self, split: Split) -> Scorer:
        """A small tree on the lengths of title and body alone."""
        return self._tree(split, [pc.binary_length(self.corpus.table[name]) for name in ("title", "body")])

    def _tree(self, split: Split, columns: list[pa.ChunkedArray]) -> Scorer:
        features = np.column_stack([column.to_numpy() for column in columns])
        tree = DecisionTreeClassifier(
            max_leaf_nodes=32, min_samples_leaf=10, class_weight="balanced", random_state=0
        )
        tree.fit(features[split.parts["train"]], _training_labels(split))
        return lambda rows: tree.predict_proba(features[rows])


@lru_cache(maxsize=4)  # so that the cleaned words are counted once for all the parts and models of a split
def _without_house_style(probes: Probes, styles: str) -> Probes:
    return Probes(without_house_style(probes.corpus, json.loads(styles)))


def _training_labels(split: Split) -> np.ndarray:
    return np.searchsorted(split.manifest["classes"], split.labels[split.parts["train"]].astype(str))


def _class_sizes(split: Split) -> np.ndarray:
    """Folds share the corpus's majority. With one each, they would score below chance when pooled."""
    if split.manifest["strategy"] == "site_fold":
        return np.unique(split.labels.astype(str), return_counts=True)[1]
    return np.bincount(_training_labels(split))
