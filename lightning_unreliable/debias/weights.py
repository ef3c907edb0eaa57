"""Weights for training articles. Those for sites and n-grams average 1 in each class."""

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import xlogy
from sklearn.feature_extraction.text import CountVectorizer

from lightning_unreliable.analysis.predictions import NONE, site_codes
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.debias.options import DebiasOptions
from lightning_unreliable.splits import Split
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.words import normal_words

# On the mean square of the added weights. Without it, one rare counterexample would get any weight.
NGRAM_PENALTY = 0.05


def training_weights(corpus: Corpus, split: Split, options: DebiasOptions) -> np.ndarray:
    """A weight for each article of `split.parts["train"]`, from that part alone.

    `site_fold` subsamples nothing, so there the weights also make the classes count equally.
    """
    train = take_rows(corpus.table.select(["title", "site"]), split.parts["train"])
    labels = np.unique(split.labels[split.parts["train"]], return_inverse=True)[1]
    weights = site_weights(train["site"], labels, options.site_balance)
    sizes = np.bincount(labels)
    by_class = (sizes.mean() / sizes)[labels] if split.manifest["strategy"] == "site_fold" else 1.0
    if options.giveaway_ngrams:
        titles = train["title"].to_pylist()
        weights = _mean_one(
            ngram_weights(titles, labels, options.giveaway_ngrams, weights * by_class), labels
        )
    return weights * by_class


def site_weights(sites: pa.ChunkedArray, labels: np.ndarray, strength: float) -> np.ndarray:
    """size ** -strength, for the size of an article's site. An article without a site gets its class's mean.

    >>> site_weights(pa.chunked_array([["a", "a", "a", "b", None]]), np.zeros(5, int), 1).round(2).tolist()
    [0.67, 0.67, 0.67, 2.0, 1.0]
    """
    codes, weights = site_codes(sites)[1], np.ones(len(labels))
    known = codes != NONE
    weights[known] = _mean_one(np.bincount(codes[known])[codes[known]] ** -float(strength), labels[known])
    return weights


def ngram_weights(titles: list[str], labels: np.ndarray, count: int, weights: np.ndarray) -> np.ndarray:
    """Multiply `weights` by 1 + a, so that the n-grams that give a class away no longer do.

    After Schuster et al. (2019): of words and word pairs, take the `count` with the highest local mutual
    information with each class. An n-gram's bias is the largest share that a class has of the weight of its
    titles. The a >= 0 minimise the mean bias, plus a penalty.
    """
    classes = np.eye(labels.max() + 1)[labels]
    holders = _giveaways(titles, classes * weights[:, None], count)
    if not holders.shape[1]:
        return weights

    def loss(added: np.ndarray) -> tuple[float, np.ndarray]:
        mass = holders.T @ (classes * (weights * (1 + added))[:, None])
        total = mass.sum(axis=1, keepdims=True)
        bias = mass.max(axis=1, keepdims=True) / total
        slopes = (np.eye(mass.shape[1])[mass.argmax(axis=1)] - bias) / total
        # Scaled by the number of articles, so that the optimiser's tolerances hold at any size.
        scale = len(labels) / len(bias)
        gradient = scale * ((holders @ slopes) * classes).sum(axis=1) + 2 * NGRAM_PENALTY * added
        return scale * bias.sum() + NGRAM_PENALTY * weights @ added**2, weights * gradient

    found = minimize(loss, np.zeros(len(labels)), jac=True, bounds=[(0, None)] * len(labels))
    return _mean_one(weights * (1 + found.x), labels)


def _giveaways(titles: list[str], classes: np.ndarray, count: int) -> sparse.csr_array:
    """Which titles hold each chosen n-gram. LMI(w, c) = p(w, c) log(p(c | w) / p(c))."""
    if not any(map(normal_words, titles)):
        return sparse.csr_array((len(titles), 0))
    vectoriser = CountVectorizer(tokenizer=normal_words, token_pattern=None, ngram_range=(1, 2), binary=True)
    holders = sparse.csr_array(vectoriser.fit_transform(titles))
    joint = holders.T @ classes
    expected = np.outer(joint.sum(axis=1), classes.sum(axis=0) / classes.sum())
    best = np.argsort(-xlogy(joint, joint / expected), axis=0, kind="stable")[:count]
    return holders[:, np.unique(best)]


def _mean_one(weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return weights * np.bincount(labels)[labels] / np.bincount(labels, weights)[labels]
