"""L2 logistic regression on a sparse matrix.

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
TOLERANCE = 1e-4


def fit_regression(
    features: sparse.csr_array, targets: np.ndarray, weights: np.ndarray, c: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit softmax(features @ coefficients + intercepts) to the one-hot `targets`.

    Returns the coefficients, with a row a feature and a column a class, and the intercepts.
    """
    classes = targets.shape[1]
    # Two classes have one free score, their difference. Of more, the scores sum to 0 at every step, and an
    # orthonormal basis of that space changes neither the penalty nor the path of L-BFGS.
    basis = np.array([[-0.5, 0.5]]) if classes == 2 else helmert(classes)
    by_columns = features if classes == 2 else features.tocsc()
    shares, penalty = (weights / weights.sum())[:, None], 1 / (c * weights.sum())
    gradient = np.zeros((features.shape[1] + 1, len(basis)))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        free = flat.reshape(gradient.shape)
        coefficients, intercepts = free[:-1], free[-1]
        logs = log_softmax((by_columns @ coefficients + intercepts) @ basis, axis=1)
        errors = (shares * (np.exp(logs) - targets)) @ basis.T
        gradient[:-1] = features.T @ errors + penalty * coefficients
        gradient[-1] = errors.sum(axis=0)
        value = penalty / 2 * np.vdot(coefficients, coefficients) - np.vdot(shares * targets, logs)
        return float(value), gradient.flatten()

    def stop_if_converged(_: np.ndarray) -> None:
        if np.abs(gradient if classes == 2 else gradient @ basis).max() <= TOLERANCE:
            raise StopIteration

    options = {"maxiter": MAX_ITERATIONS, "maxls": 50, "gtol": 0, "ftol": 64 * np.finfo(float).eps}
    start = np.zeros(gradient.size)
    found = minimize(loss, start, method="L-BFGS-B", jac=True, callback=stop_if_converged, options=options)
    solution = found.x.reshape(gradient.shape) @ basis
    return solution[:-1], solution[-1]
