"""The paper's bag-of-words model (section 4.1)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.model_selection import StratifiedGroupKFold

from lightning_unreliable.probes.counts import WordCounts
from lightning_unreliable.probes.regression import fit_regression, held_out_logits
from lightning_unreliable.probes.tfidf import Tfidf

CANDIDATE_CS = (1.0, 10.0, 100.0)
TUNING_FOLDS = 3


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
    ) -> LogisticProbe:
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
    if min(len(np.unique(groups[codes == code])) for code in np.unique(codes)) < TUNING_FOLDS:
        return CANDIDATE_CS[len(CANDIDATE_CS) // 2]
    folds = np.empty(len(codes), int)
    for fold, (_, held) in enumerate(StratifiedGroupKFold(TUNING_FOLDS).split(codes, codes, groups)):
        folds[held] = fold
    logs = log_softmax(held_out_logits(features, codes, weights, CANDIDATE_CS, folds), axis=2)
    return CANDIDATE_CS[(logs[:, np.arange(len(codes)), codes] @ weights).argmax()]
