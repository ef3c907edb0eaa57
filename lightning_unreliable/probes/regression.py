"""L2 logistic regression on a sparse or dense matrix, which it does not copy if that is large.

It takes the same L-BFGS steps from the same start as scikit-learn's `LogisticRegression`, and stops by the
same rule, so the two agree. A step costs half as much with several classes, where nearly all of an audit's
time goes: softmax needs only one score fewer than there are classes, and SciPy's products with several
vectors are twice as fast by columns as by rows.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.special import log_softmax

MAX_ITERATIONS = 1000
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
    tolerance: float = 1e-4,
    start: Linear | None = None,
) -> Linear:
    """Fit softmax(features @ coefficients + intercepts) to the one-hot `targets`, from zero or from `start`."""
    classes = targets.shape[1]
    # Two classes have one free score, their difference. Of more, the scores sum to 0 at every step, and an
    # orthonormal basis of that space changes neither the penalty nor the path of L-BFGS.
    basis = np.array([[-0.5, 0.5]]) if classes == 2 else helmert(classes)
    copied = classes > 2 and isinstance(features, sparse.csr_array) and features.size <= COPIED_VALUES
    by_columns = sparse.csc_array(features) if copied else features
    shares, penalty = (weights / weights.sum())[:, None], 1 / (c * weights.sum())
    gradient = np.zeros((features.shape[1] + 1, len(basis)))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        free = flat.reshape(gradient.shape)
        coefficients, intercepts = free[:-1], free[-1]
        logs = log_softmax((product(by_columns, coefficients) + intercepts) @ basis, axis=1)
        errors = (shares * (np.exp(logs) - targets)) @ basis.T
        gradient[:-1] = product(features.T, errors) + penalty * coefficients
        gradient[-1] = errors.sum(axis=0)
        value = penalty / 2 * np.vdot(coefficients, coefficients) - np.vdot(shares * targets, logs)
        return float(value), gradient.flatten()

    def stop_if_converged(_: np.ndarray) -> None:
        if np.abs(gradient if classes == 2 else gradient @ basis).max() <= tolerance:
            raise StopIteration

    options = {"maxiter": MAX_ITERATIONS, "maxls": 50, "gtol": 0, "ftol": 64 * np.finfo(float).eps}
    first = np.zeros(gradient.size) if start is None else (np.vstack(start) @ np.linalg.pinv(basis)).ravel()
    found = minimize(loss, first, method="L-BFGS-B", jac=True, callback=stop_if_converged, options=options)
    solution = found.x.reshape(gradient.shape) @ basis
    return solution[:-1], solution[-1]
