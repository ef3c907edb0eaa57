"""The paper's bag-of-words model (section 4.1)."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from lightning_unreliable.errors import InputError
from lightning_unreliable.probes.counts import WordCounts, in_vocabulary
from lightning_unreliable.probes.regression import fit_regression


@dataclass(frozen=True)
class Tfidf:
    """scikit-learn's default TF-IDF, with its vocabulary and IDF from the training articles alone."""

    vocabulary: pa.Array
    idf: np.ndarray

    @classmethod
    def fit(cls, counts: WordCounts) -> "Tfidf":
        holders = np.bincount(counts.matrix.indices, minlength=len(counts.vocabulary))
        if not holders.any():
            raise InputError(
                "The training articles hold no word of two letters or more. "
                "Name the columns of text with --data.columns.title and --data.columns.body."
            )
        idf = np.log((1 + counts.matrix.shape[0]) / (1 + holders[holders > 0])) + 1
        return cls(counts.vocabulary.filter(holders > 0), idf)

    def transform(self, counts: WordCounts) -> sparse.csr_array:
        known = in_vocabulary(counts, self.vocabulary)
        weighted = (known.data * self.idf[known.indices], known.indices, known.indptr)
        return normalize(sparse.csr_array(weighted, known.shape), copy=False)


@dataclass(frozen=True)
class LogisticProbe:
    """TF-IDF and L2 logistic regression. It scores the counts of any corpus, not only its own."""

    classes: list[str]
    tfidf: Tfidf
    coefficients: np.ndarray
    """A row for each word of `tfidf.vocabulary`, and a column for each class."""
    intercepts: np.ndarray

    @classmethod
    def fit(
        cls, counts: WordCounts, labels: np.ndarray, weights: np.ndarray | None = None, c: float = 1.0
    ) -> "LogisticProbe":
        """Fit on the training articles. `weights` and `c` are scikit-learn's `sample_weight` and `C`."""
        classes, codes = np.unique(labels, return_inverse=True)
        tfidf = Tfidf.fit(counts)
        targets = np.eye(len(classes))[codes]
        weights = np.ones(len(labels)) if weights is None else weights
        return cls(classes.tolist(), tfidf, *fit_regression(tfidf.transform(counts), targets, weights, c))

    def probabilities(self, counts: WordCounts) -> np.ndarray:
        """A row for each article, and a column for each of `classes`."""
        return softmax(self.tfidf.transform(counts) @ self.coefficients + self.intercepts, axis=1)
