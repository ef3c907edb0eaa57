"""The paper's bag-of-words model (section 4.1)."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import normalize

from lightning_unreliable.errors import InputError
from lightning_unreliable.probes.counts import WordCounts, in_vocabulary
from lightning_unreliable.probes.regression import fit_regression

CANDIDATE_CS = (1.0, 10.0, 100.0)
TUNING_FOLDS = 3


@dataclass(frozen=True)
class Tfidf:
    """scikit-learn's default TF-IDF, with its vocabulary and IDF from the training articles alone."""

    vocabulary: pa.Array
    idf: np.ndarray
    sublinear_tf: bool = False

    @classmethod
    def fit(cls, counts: WordCounts, sublinear_tf: bool = False) -> "Tfidf":
        holders = np.bincount(counts.matrix.indices, minlength=len(counts.vocabulary))
        if not holders.any():
            raise InputError(
                "The training articles hold no word of two letters or more. "
                "Name the columns of text with --data.columns.title and --data.columns.body."
            )
        idf = np.log((1 + counts.matrix.shape[0]) / (1 + holders[holders > 0])) + 1
        return cls(counts.vocabulary.filter(holders > 0), idf, sublinear_tf)

    def transform(self, counts: WordCounts) -> sparse.csr_array:
        known = in_vocabulary(counts, self.vocabulary)
        frequency = 1 + np.log(known.data) if self.sublinear_tf else known.data
        weighted = (frequency * self.idf[known.indices], known.indices, known.indptr)
        return normalize(sparse.csr_array(weighted, known.shape), copy=False)


@dataclass(frozen=True)
class LogisticProbe:
    """TF-IDF and L2 logistic regression. It scores the counts of any corpus, not only its own."""

    classes: list[str]
    tfidf: Tfidf
    coefficients: np.ndarray
    """A row for each word of `tfidf.vocabulary`, and a column for each class."""
    intercepts: np.ndarray
    c: float

    @classmethod
    def fit(
        cls,
        counts: WordCounts,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        c: float | None = 1.0,
        sublinear_tf: bool = False,
        groups: np.ndarray | None = None,
    ) -> "LogisticProbe":
        """Fit on the training articles. The options are scikit-learn's `sample_weight`, `C` and `sublinear_tf`.

        If `c` is None, it is chosen on held-out `groups`, or without them on held-out articles.
        """
        classes, codes = np.unique(labels, return_inverse=True)
        tfidf = Tfidf.fit(counts, sublinear_tf)
        features = tfidf.transform(counts)
        weights = np.ones(len(labels)) if weights is None else weights
        c = c or choose_c(features, codes, weights, np.arange(len(labels)) if groups is None else groups)
        targets = np.eye(len(classes))[codes]
        return cls(classes.tolist(), tfidf, *fit_regression(features, targets, weights, c), c)

    def probabilities(self, counts: WordCounts) -> np.ndarray:
        """A row for each article, and a column for each of `classes`."""
        return softmax(self.tfidf.transform(counts) @ self.coefficients + self.intercepts, axis=1)


def choose_c(features: sparse.csr_array, codes: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """The candidate with the least weighted log loss on groups that it was not fitted on.

    On a few dozen sites, accuracy is too coarse to rank the candidates.
    """
    totals, losses = np.bincount(codes, weights), np.zeros(len(CANDIDATE_CS))
    if min(len(np.unique(groups[codes == code])) for code in range(len(totals))) < TUNING_FOLDS:
        return CANDIDATE_CS[len(CANDIDATE_CS) // 2]
    targets = np.eye(len(totals))[codes]
    for kept, held in StratifiedGroupKFold(TUNING_FOLDS).split(codes, codes, groups):
        # Holding out a large site must change neither the classes' shares nor the strength of the penalty.
        own = weights[kept] * totals[codes[kept]] / np.bincount(codes[kept], weights[kept])[codes[kept]]
        fitted_on, scored_on = features[kept], features[held]
        for index, c in enumerate(CANDIDATE_CS):
            coefficients, intercepts = fit_regression(fitted_on, targets[kept], own, c)
            logs = log_softmax(scored_on @ coefficients + intercepts, axis=1)
            losses[index] -= weights[held] @ (logs * targets[held]).sum(axis=1)
    return CANDIDATE_CS[losses.argmin()]
