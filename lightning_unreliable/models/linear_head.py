"""Logistic regression on an encoder's vectors and on TF-IDF, with what is left open chosen on held-out outlets."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.preprocessing import StandardScaler
from xxhash import xxh3_64_intdigest

from lightning_unreliable.analysis.predictions import NONE, cross_count
from lightning_unreliable.probes.counts import Input, count_words
from lightning_unreliable.probes.regression import fit_regression, held_out_logits
from lightning_unreliable.probes.tfidf import inverse_frequencies, tfidf
from lightning_unreliable.spilling import mapped, row_blocks
from lightning_unreliable.splits.dealing import deal_folds

FOLDS = 3
# Candidates for C times the number of articles, the strongest penalty first. More articles of the same sites
# teach little about new sites, so the penalty must not fade as they are added.
CANDIDATES = 1.0, 3.0, 10.0
TFIDF_C = 10.0
BUCKETS = 2**18
"""Words are hashed, so that a checkpoint holds none."""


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
    words = counts.vocabulary.cast(pa.binary()).to_pylist()
    buckets = np.array([xxh3_64_intdigest(word) % BUCKETS for word in words], np.int32)

    def hashed(block: sparse.csr_array) -> sparse.csr_array:
        block = sparse.csr_array(
            (block.data, buckets[block.indices], block.indptr), (block.shape[0], BUCKETS)
        )
        block.sum_duplicates()
        return block

    return mapped(hashed, counts.matrix)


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
    for block in row_blocks(vectors):
        scaler.partial_fit(block)
    for block in row_blocks(vectors):
        block[:] = scaler.transform(block)
    choices = [c] if c else [strength / len(labels) for strength in CANDIDATES]
    targets = np.eye(labels.max() + 1)[labels]
    words, idf = None, np.zeros(BUCKETS)
    if counts is not None and counts.nnz:
        idf = inverse_frequencies(counts)
        used = np.flatnonzero(idf)
        words = mapped(lambda block: tfidf(block, idf)[:, used], counts)

    chosen, shares, held_out = len(choices) // 2, np.ones(2), None
    if (folds := _folds(labels, outlets)) is not None:
        by_vectors = held_out_logits(vectors, labels, weights, choices, folds)
        chosen = int(np.argmin([_best_shares(logits[None], labels, weights)[1] for logits in by_vectors]))
        held_out = by_vectors[chosen]
        if words is not None:
            (by_words,) = held_out_logits(words, labels, weights, [TFIDF_C], folds)
            shares = _best_shares(np.stack([held_out, by_words]), labels, weights)[0]
            held_out = shares[0] * held_out + shares[1] * by_words

    coefficients, intercepts = fit_regression(vectors, targets, weights, choices[chosen])
    weight = shares[0] * coefficients / scaler.scale_[:, None]
    head = Head(
        weight,
        shares[0] * intercepts - scaler.mean_ @ weight,
        np.zeros((BUCKETS, len(intercepts))),
        idf,
        held_out,
    )
    if words is not None:
        coefficients, intercepts = fit_regression(words, targets, weights, TFIDF_C)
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


def _best_shares(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The factor for each table of logits that gives their sum the least log loss, and that loss."""
    targets, weights = np.eye(logits.shape[2])[labels], weights[:, None] / weights.sum()

    def loss(shares: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(shares, logits, 1), axis=1)
        return -np.vdot(weights * targets, logs), np.tensordot(logits, weights * (np.exp(logs) - targets))

    # At 0 a head that is no use would give every class the same score, and at infinity it would be certain.
    found = minimize(loss, np.ones(len(logits)), jac=True, bounds=[(0.01, 10)] * len(logits))
    return found.x, found.fun
