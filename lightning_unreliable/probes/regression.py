"""L2 logistic regression on a sparse or dense matrix, which it does not copy if that is large.

It minimises the loss of scikit-learn's `LogisticRegression`, in about a third of the steps on TF-IDF, because it
works on centred features. Otherwise their common direction and the intercept pull against each other at every step.
A step also costs less with several classes: softmax needs only one score fewer than there are classes, and SciPy's
products with several vectors are twice as fast by columns as by rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_softmax

MAX_ITERATIONS = 1000
TOLERANCE, TUNING_TOLERANCE = 1e-5, 1e-3
"""By about what share the loss may exceed its minimum: in a final fit, and in one that only chooses a setting."""
TUNING_ARTICLES = 30_000
"""The most articles of a fit that only serves to choose a setting."""
COPIED_VALUES = 30_000_000
"""Up to this size, a sparse matrix is copied into the faster layout."""

Linear = tuple[np.ndarray, np.ndarray]
"""Coefficients, with a row a feature and a column a class, and intercepts."""


def tuning_sample(rows: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of one fit in a search, and their weights. Of too many `rows`, a random sample of each class.

    Each class keeps the weight that it has among all articles, since holding out a large site must change neither
    the classes' shares nor the strength of the penalty.
    """
    totals, rng = np.bincount(codes, weights), np.random.default_rng(0)
    if len(rows) > TUNING_ARTICLES:
        by_class = (rng.permutation(rows[codes[rows] == code]) for code in range(len(totals)))
        rows = np.sort(np.concatenate([own[: TUNING_ARTICLES // len(totals)] for own in by_class]))
    return rows, weights[rows] * totals[codes[rows]] / np.bincount(codes[rows], weights[rows])[codes[rows]]


def product(features: sparse.csr_array | np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`features @ factors`, which would first widen all float32 features to the factors' type."""
    return features @ factors.astype(features.dtype, copy=False)


def fit_regression(
    features: sparse.csr_array | np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    c: float,
    tolerance: float = TOLERANCE,
    start: Linear | None = None,
) -> Linear:
    """Fit softmax(features @ coefficients + intercepts) to the one-hot `targets`, from zero or from `start`."""
    classes = targets.shape[1]
    # Two classes have one free score, their difference. Of more, the scores sum to 0 at every step, and an
    # orthonormal basis of that space leaves the penalty as it is.
    basis = np.array([[-0.5, 0.5]]) if classes == 2 else helmert(classes)
    copied = classes > 2 and isinstance(features, sparse.csr_array) and features.size <= COPIED_VALUES
    by_columns = sparse.csc_array(features) if copied else features
    shares, penalty = (weights / weights.sum())[:, None], 1 / (c * weights.sum())
    means = product(features.T, shares)[:, 0]
    # In this unit, the loss curves more along the intercepts than the penalty, unless a class is very rare.
    unit = np.sqrt(25 * classes * penalty)
    gradient = np.zeros((features.shape[1] + 1, len(basis)))

    def unpack(flat: np.ndarray) -> Linear:
        free = flat.reshape(gradient.shape)
        return free[:-1], unit * free[-1] - means @ free[:-1]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients, intercepts = unpack(flat)
        logs = log_softmax((product(by_columns, coefficients) + intercepts) @ basis, axis=1)
        errors = (shares * (np.exp(logs) - targets)) @ basis.T
        total = errors.sum(axis=0)
        gradient[:-1] = product(features.T, errors) + penalty * coefficients - np.outer(means, total)
        gradient[-1] = unit * total
        value = penalty / 2 * np.vdot(coefficients, coefficients) - np.vdot(shares * targets, logs)
        return float(value), gradient.flatten()

    def stop_if_converged(intermediate_result: OptimizeResult) -> None:
        # A loss that curves at least as much as the penalty can fall no further than this.
        if np.vdot(gradient, gradient) / (2 * penalty) <= tolerance * intermediate_result.fun:
            raise StopIteration

    first = np.zeros(gradient.shape)
    if start is not None:
        first = np.vstack([start[0], (start[1] + means @ start[0]) / unit]) @ np.linalg.pinv(basis)
    options = {"maxiter": MAX_ITERATIONS, "maxls": 50, "gtol": 0, "ftol": 64 * np.finfo(float).eps}
    found = minimize(
        loss, first.ravel(), method="L-BFGS-B", jac=True, callback=stop_if_converged, options=options
    )
    coefficients, intercepts = unpack(found.x)
    return coefficients @ basis, intercepts @ basis


def held_out_logits(
    features: sparse.csr_array | np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    choices: Sequence[float],
    folds: np.ndarray,
) -> np.ndarray:
    """For each C among the rising `choices`, each row's logits from a fit on the other folds."""
    targets = np.eye(codes.max() + 1)[codes]
    logits = np.zeros((len(choices), *targets.shape))
    for fold in np.unique(folds):
        held = folds == fold
        sample, own = tuning_sample(np.flatnonzero(~held), codes, weights)
        fitted_on, fitted = features[sample], None
        for index, c in enumerate(choices):
            fitted = fit_regression(fitted_on, targets[sample], own, c, TUNING_TOLERANCE, start=fitted)
            logits[index, held] = product(features, fitted[0])[held] + fitted[1]
    return logits
