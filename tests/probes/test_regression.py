import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from lightning_unreliable import read_corpus
from lightning_unreliable.probes import regression
from lightning_unreliable.probes.counts import count_words
from lightning_unreliable.probes.regression import TOLERANCE, fit_regression, held_out_logits
from lightning_unreliable.probes.tfidf import Tfidf


def problem(seed):
    """Features far from zero, with rare classes, uneven weights and any strength of signal and penalty."""
    rng = np.random.default_rng(seed)
    classes, width = rng.choice([2, 2, 3, 12]), rng.choice([3, 40, 300])
    codes = np.concatenate([np.arange(classes), rng.choice(classes, 200, p=rng.dirichlet([0.4] * classes))])
    signal = rng.normal(size=(classes, width))[codes] * rng.choice([0, 0.3, 5])
    features = (signal + rng.normal(2, size=signal.shape)) / np.sqrt(width)
    if seed % 2:
        features = sparse.csr_array(features * (rng.random(features.shape) < 0.3))
    return features, codes, rng.lognormal(size=len(codes)), 10 ** rng.uniform(-4, 2)


def penalised_loss(scores, squared_norm, codes, weights, c):
    return squared_norm / (2 * c) - weights @ log_softmax(scores, axis=1)[np.arange(len(codes)), codes]


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("seed", range(24))
def test_the_loss_is_at_scikit_learns_minimum(seed, warm):
    features, codes, weights, c = problem(seed)
    targets = np.eye(codes.max() + 1)[codes]
    exact = LogisticRegression(alpha=1 / c, solver="newton-cg", tol=1e-10, max_iter=1000)
    exact.fit(features, codes, weights)
    least = penalised_loss(exact.predict_log_proba(features), (exact.coef_**2).sum(), codes, weights, c)

    start = fit_regression(features, targets, weights, c / 10) if warm else None
    coefficients, intercepts = fit_regression(features, targets, weights, c, start=start)
    # Of two classes, scikit-learn penalises the difference of the scores.
    norm = (coefficients**2).sum() * (2 if targets.shape[1] == 2 else 1)
    found = penalised_loss(features @ coefficients + intercepts, norm, codes, weights, c)
    assert found == pytest.approx(least, rel=5 * TOLERANCE)


def test_on_tfidf_it_needs_fewer_steps_than_scikit_learn(monkeypatch):
    table = read_corpus("demo").table
    counts, codes = count_words(table, "pair"), np.unique(table["site"], return_inverse=True)[1] % 3
    features, steps = Tfidf.fit(counts).transform(counts), []
    monkeypatch.setattr(regression, "log_softmax", lambda *a, **k: steps.append(1) or log_softmax(*a, **k))
    fit_regression(features, np.eye(3)[codes], np.ones(len(codes)), 10)
    theirs = LogisticRegression(alpha=0.1, tol=1e-5, max_iter=1000).fit(features, codes)
    assert len(steps) < 0.75 * theirs.n_iter_[0]


def test_held_out_logits_do_not_depend_on_the_labels_of_their_own_fold():
    rng, folds = np.random.default_rng(0), np.arange(90) % 3
    features, codes = rng.normal(size=(90, 30)), np.arange(90) % 2
    shuffled = codes.copy()
    shuffled[folds == 0] = rng.permutation(codes[folds == 0])
    before, after = (
        held_out_logits(features, own, np.ones(90), [0.1, 1], folds) for own in (codes, shuffled)
    )
    np.testing.assert_array_equal(before[:, folds == 0], after[:, folds == 0])
    assert not np.allclose(before[:, folds != 0], after[:, folds != 0])
