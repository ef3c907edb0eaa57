"""Deals outlets, given as a matrix of article counts with a row an outlet and a column a class."""

from collections.abc import Sequence

import numpy as np

from lightning_unreliable.splits.articles import NONE

_DEALS = 300
_SIZE_NOISE = 0.5


def deal_folds(counts: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """The fold of each outlet. Each in turn goes to the fold that has least of its classes.

    Taking the large ones first evens the folds out. Their sizes are blurred, or every seed would give one deal.
    """
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    order = np.argsort(-shares.sum(axis=1) * rng.lognormal(0, _SIZE_NOISE, len(counts)))
    held = np.zeros((folds, counts.shape[1]))
    dealt = np.empty(len(counts), np.int64)
    for outlet in order:
        load = held @ shares[outlet]
        # Among equals the smallest fold wins, so that none stays empty.
        lightest = np.flatnonzero(load == load.min())
        dealt[outlet] = lightest[held[lightest].sum(axis=1).argmin()]
        held[dealt[outlet]] += shares[outlet]
    return dealt


def hold_out(
    counts: np.ndarray, usable: np.ndarray, share: float, least: int, rng: np.random.Generator
) -> np.ndarray:
    """A mask of `share` of each class's outlets, with about that share of its articles.

    It is the first random draw within a factor of 1.5, else the nearest. Draws that hold `least` of the
    `usable` articles of each class, and leave as many behind, win over those that do not.
    """
    totals, strata = counts.sum(axis=0), _strata(counts)
    draws = []
    for _ in range(_DEALS):
        held = _deal(len(counts), strata, (1 - share, share), rng) == 1
        taken = held @ counts
        short = min((held @ usable).min(), (totals - taken).min()) < least
        miss = np.abs(np.log(np.maximum(taken, 0.5) / (share * totals))).max()
        if not short and miss <= np.log(1.5):
            return held
        draws.append((short, miss, held))
    return min(draws, key=lambda draw: draw[:2])[2]


def deal_parts(
    counts: np.ndarray,
    shares: Sequence[float],
    needs: Sequence[tuple[int, np.ndarray, float]],
    rng: np.random.Generator,
) -> np.ndarray:
    """The part of each outlet: the first random deal that meets every need, else the one that comes nearest.

    Optimising any further would pin the large outlets to train in every seed.

    Args:
        counts: Articles by outlet and class. Outlets are dealt within their most common class.
        shares: The share of the outlets for each part.
        needs: (part, the articles that it can use by outlet and class, the fewest it needs of a class).
            It also needs 10% of each class, or less if its share of the outlets is under a quarter.
    """
    strata = _strata(counts)
    best_score, best = (False, -1.0), np.empty(0, np.int8)
    for _ in range(_DEALS):
        deal = _deal(len(counts), strata, shares, rng)
        usable, fill = True, np.inf
        for part, available, least in needs:
            held = (deal == part) @ available
            wanted = np.maximum(min(0.1, 0.4 * shares[part]) * available.sum(axis=0), least)
            usable, fill = usable and held.min() >= least, min(fill, (held / wanted).min())
        if fill >= 1:
            return deal
        if (usable, fill) > best_score:
            best_score, best = (usable, fill), deal
    return best


def _strata(counts: np.ndarray) -> list[np.ndarray]:
    """The outlets, grouped by their most common class."""
    majority = np.where(counts.any(axis=1), counts.argmax(axis=1), NONE)
    return [np.flatnonzero(majority == label) for label in np.unique(majority)]


def _deal(
    size: int, strata: list[np.ndarray], shares: Sequence[float], rng: np.random.Generator
) -> np.ndarray:
    deal = np.empty(size, np.int8)
    for outlets in strata:
        deal[rng.permutation(outlets)] = np.arange(len(shares)).repeat(_apportion(len(outlets), shares, rng))
    return deal


def _apportion(outlets: int, shares: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """How many outlets each part gets: one at least where there are enough, and rounded in no part's favour."""
    ends = (np.cumsum(shares)[:-1] / sum(shares) * outlets + rng.random()).astype(int)
    sizes = np.diff([0, *ends, outlets])
    while sizes.min() == 0 and sizes.max() > 1:
        sizes[[sizes.argmin(), sizes.argmax()]] += 1, -1
    return sizes
