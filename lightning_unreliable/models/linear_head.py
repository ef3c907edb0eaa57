"""Logistic regression on an encoder's vectors and on TF-IDF, with what is left open chosen on held-out outlets."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize
from xxhash import xxh3_64_intdigest

from lightning_unreliable.analysis.predictions import NONE, cross_count
from lightning_unreliable.probes.counts import Input, count_words
from lightning_unreliable.probes.regression import fit_regression
from lightning_unreliable.splits.dealing import deal_folds

FOLDS = 3
# Candidates for C times the number of articles, the strongest penalty first. More articles of the same sites
# teach little about new sites, so the penalty must not fade as they are added.
CANDIDATES = 1.0, 3.0, 10.0
TFIDF_C = 10.0
BUCKETS = 2**18
"""Words are hashed, so that a checkpoint holds none."""
MAX_ITERATIONS = 1000

Linear = tuple[np.ndarray, np.ndarray]
"""Coefficients, with a row a feature and a column a class, and intercepts."""


@dataclass
class Head:
    """The logits are vectors @ weight + tfidf(counts, idf) @ word_weight + bias."""

    weight: np.ndarray
    bias: np.ndarray
    word_weight: np.ndarray
    idf: np.ndarray
    held_out: np.ndarray | None
    """Each training article's logits from a head that was fitted without its outlet, if there are enough outlets."""


def hashed_counts(articles: pa.Table, input: Input) -> sparse.csr_array:
    """The word counts that the TF-IDF baseline uses, with a column for each hash."""
    counts = count_words(articles, input)
    words, matrix = counts.vocabulary.cast(pa.binary()).to_pylist(), counts.matrix
    buckets = np.array([xxh3_64_intdigest(word) % BUCKETS for word in words], np.int32)
    hashed = sparse.csr_array((matrix.data, buckets[matrix.indices], matrix.indptr), (len(articles), BUCKETS))
    hashed.sum_duplicates()
    return hashed


def tfidf(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    """scikit-learn's TF-IDF with `sublinear_tf`."""
    values = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(sparse.csr_array((values, counts.indices, counts.indptr), counts.shape), copy=False)


def fit_head(
    vectors: np.ndarray,
    labels: np.ndarray,
    outlets: np.ndarray,
    weights: np.ndarray,
    counts: sparse.csr_array | None,
    c: float | None,
) -> Head:
    """Fit on the training articles. `vectors` is standardised in place, and `labels` and `outlets` are codes.

    With `counts`, a second regression is fitted on TF-IDF. Each gets the share of the logits that does best on
    held-out outlets, so a weak encoder cannot drag the head below TF-IDF.
    """
    scaler = StandardScaler(copy=False)
    vectors = scaler.fit_transform(vectors)
    choices = [c] if c else [strength / len(labels) for strength in CANDIDATES]
    words, idf = None, np.zeros(BUCKETS)
    if counts is not None and counts.nnz:
        holders = np.bincount(counts.indices, minlength=BUCKETS)
        idf, used = (
            np.where(holders, 1 + np.log((1 + len(labels)) / (1 + holders)), 0),
            np.flatnonzero(holders),
        )
        words = tfidf(counts, idf)[:, used]

    chosen, shares, held_out = len(choices) // 2, np.ones(2), None
    if (folds := _folds(labels, outlets)) is not None:
        by_vectors, by_words = _held_out_logits(vectors, words, labels, weights, choices, folds)
        chosen = int(np.argmin([_best_shares(logits[None], labels, weights)[1] for logits in by_vectors]))
        held_out = by_vectors[chosen]
        if words is not None:
            shares = _best_shares(np.stack([held_out, by_words]), labels, weights)[0]
            held_out = shares[0] * held_out + shares[1] * by_words

    model = LogisticRegression(C=choices[chosen], max_iter=MAX_ITERATIONS).fit(vectors, labels, weights)
    coefficients, intercepts = _linear(model)
    weight = shares[0] * coefficients / scaler.scale_[:, None]
    head = Head(
        weight,
        shares[0] * intercepts - scaler.mean_ @ weight,
        np.zeros((BUCKETS, len(intercepts))),
        idf,
        held_out,
    )
    if words is not None:
        coefficients, intercepts = _fit_words(words, labels, weights)
        head.word_weight[used] = shares[1] * coefficients
        head.bias += shares[1] * intercepts
    return head


def _folds(labels: np.ndarray, outlets: np.ndarray) -> np.ndarray | None:
    """Each article's fold, or None if holding one out would leave a class without articles."""
    alone = np.where(outlets == NONE, -1 - np.arange(len(outlets)), outlets)
    names, groups = np.unique(alone, return_inverse=True)
    counts = cross_count(groups, labels, (len(names), labels.max() + 1))
    folds = deal_folds(counts, FOLDS, np.random.default_rng(0))[groups]
    in_folds = cross_count(folds, labels, (FOLDS, counts.shape[1]))
    return folds if in_folds.any(axis=1).all() and (in_folds < in_folds.sum(axis=0)).all() else None


def _held_out_logits(
    vectors: np.ndarray,
    words: sparse.csr_array | None,
    labels: np.ndarray,
    weights: np.ndarray,
    choices: list[float],
    folds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Those from the vectors under each choice of C, and those from the words."""
    totals = np.bincount(labels, weights)
    by_vectors, by_words = (
        np.zeros((len(choices), len(labels), len(totals))),
        np.zeros((len(labels), len(totals))),
    )
    for fold in range(FOLDS):
        kept, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        # Holding out a large site must change neither the classes' shares nor the strength of the penalty.
        own = weights[kept] * (totals / np.bincount(labels[kept], weights[kept]))[labels[kept]]
        model = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True, tol=1e-3)
        fitted_on, scored_on = vectors[kept], vectors[held]
        for index, c in enumerate(choices):
            coefficients, intercepts = _linear(model.set_params(C=c).fit(fitted_on, labels[kept], own))
            by_vectors[index, held] = scored_on @ coefficients + intercepts
        if words is not None:
            coefficients, intercepts = _fit_words(words[kept], labels[kept], own)
            by_words[held] = words[held] @ coefficients + intercepts
    return by_vectors, by_words


def _best_shares(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The factor for each table of logits that gives their sum the least log loss, and that loss."""
    targets, weights = np.eye(logits.shape[2])[labels], weights[:, None] / weights.sum()

    def loss(shares: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(shares, logits, 1), axis=1)
        return -np.vdot(weights * targets, logs), np.tensordot(logits, weights * (np.exp(logs) - targets))

    # At 0 a head that is no use would give every class the same score, and at infinity it would be certain.
    found = minimize(loss, np.ones(len(logits)), jac=True, bounds=[(0.01, 10)] * len(logits))
    return found.x, found.fun


def _fit_words(words: sparse.csr_array, labels: np.ndarray, weights: np.ndarray) -> Linear:
    return fit_regression(words, np.eye(labels.max() + 1)[labels], weights, TFIDF_C)


def _linear(model: LogisticRegression) -> Linear:
    if len(model.coef_) == 1:  # two classes have one score, their difference
        return model.coef_.T * [-0.5, 0.5], model.intercept_ * [-0.5, 0.5]
    return model.coef_.T, model.intercept_
