"""Logistic regression on vectors, with a penalty that can be chosen on held-out sites."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from lightning_unreliable.analysis.predictions import NONE

FOLDS = 3
# Candidates for C times the number of articles, the strongest penalty first. More articles of the same sites
# teach little about new sites, so the penalty must not fade as they are added.
CANDIDATES = np.array([0.3, 1.0, 3.0, 10.0])
MAX_ITERATIONS = 1000


def fit_head(
    vectors: np.ndarray, labels: np.ndarray, sites: np.ndarray, weights: np.ndarray, c: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, a row a class, and the intercepts. `vectors` is standardised in place.

    `labels` and `sites` are codes. Without `c`, it is chosen on held-out sites.
    """
    scaler = StandardScaler(copy=False)
    scaled = scaler.fit_transform(vectors)
    c = c or _choose_strength(scaled, labels, sites, weights) / len(labels)
    model = LogisticRegression(C=c, max_iter=MAX_ITERATIONS).fit(scaled, labels, weights)
    coefficients = model.coef_ / scaler.scale_
    intercepts = model.intercept_ - coefficients @ scaler.mean_
    if len(coefficients) == 1:  # two classes have one score, their difference
        return np.r_[-coefficients, coefficients] / 2, np.r_[-intercepts, intercepts] / 2
    return coefficients, intercepts


def _choose_strength(
    vectors: np.ndarray, labels: np.ndarray, sites: np.ndarray, weights: np.ndarray
) -> float:
    """The candidate with the best weighted accuracy on training sites that it was not fitted on."""
    groups = np.where(sites == NONE, -1 - np.arange(len(sites)), sites)
    if len(np.unique(groups)) < FOLDS:
        groups = np.arange(len(sites))
    totals, right = np.bincount(labels, weights), np.zeros(len(CANDIDATES))
    for kept, held in GroupKFold(min(FOLDS, len(labels))).split(vectors, groups=groups):
        fold_totals = np.bincount(labels[kept], weights[kept], len(totals))
        if not fold_totals.all():
            continue
        # Holding out a large site must not change the classes' shares.
        own, fold = weights[kept] * (totals / fold_totals)[labels[kept]], vectors[kept]
        model = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True, tol=1e-3)
        for index, candidate in enumerate(CANDIDATES):
            model.set_params(C=candidate / len(labels)).fit(fold, labels[kept], own)
            right[index] += weights[held] @ (model.predict(vectors[held]) == labels[held])
    return CANDIDATES[right.argmax()]
