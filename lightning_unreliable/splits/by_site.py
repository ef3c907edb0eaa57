"""The strategy that holds whole sites out."""

from collections.abc import Sequence

import numpy as np

from lightning_unreliable.errors import InputError
from lightning_unreliable.splits.articles import NONE, SEEN, TEST, TRAIN, VAL, Articles
from lightning_unreliable.splits.assignment import MIN_CLASS_ARTICLES, Assignment
from lightning_unreliable.splits.options import flag
from lightning_unreliable.terminal import some

SITE_SHARES = (0.5, 0.25, 0.25)
SEEN_SIZE = 1000
_DEALS = 300
_MOST_KEPT_BACK = 0.2
"""The share of the training sites' articles that seen may take: about 130 articles on ReCOVery."""


def site_split(
    articles: Articles,
    rng: np.random.Generator,
    *,
    balance: bool = True,
    shares: Sequence[float] = SITE_SHARES,
    seen_size: int = SEEN_SIZE,
    min_class_articles: int = MIN_CLASS_ARTICLES,
) -> Assignment:
    """Deal the sites within each label (section 4.2), and keep back a few articles of the training sites."""
    require_three_sites(articles)
    assignment = Assignment(articles, rng)
    assignment.leave_out(articles.site == NONE, "no site")
    counts = articles.count_by_site()
    least = min_class_articles
    for_train = least / _MOST_KEPT_BACK if seen_size else least
    needs = [(TRAIN, counts, for_train), (VAL, counts, least), (TEST, counts, least)]
    site_part = deal_sites(counts, shares, needs, rng)[articles.site]
    for part in (VAL, TEST):
        assignment.move(site_part == part, part)
    if seen_size:
        assignment.move(draw_seen(assignment, TRAIN, seen_size, balance, _MOST_KEPT_BACK), SEEN)
    remedy = f"Add sites, or give that part more of them with {flag('shares')}."
    return assignment.finish(balance=balance, remove_copies=True, least=least, remedy=remedy)


def require_three_sites(articles: Articles) -> None:
    articles.require_sites()
    for label, counts in zip(articles.classes, articles.count_by_site().T, strict=True):
        sites = [articles.site_names[site] for site in np.flatnonzero(counts)]
        if len(sites) < 3:
            raise InputError(
                f"{articles.corpus.name}: too few sites. The '{label}' articles come from {len(sites)} "
                f"({some(sites) or 'none has a site'}), and a split by site needs 3 for each class, one a "
                "part. Check that --data.columns.site names the outlet, leave the class out with "
                "--data.label_map, or use the time or random strategy."
            )


def deal_sites(
    counts: np.ndarray,
    shares: Sequence[float],
    needs: Sequence[tuple[int, np.ndarray, float]],
    rng: np.random.Generator,
) -> np.ndarray:
    """The part of each site: the first random deal that meets every need, else the one that comes nearest.

    Optimising any further would pin the large sites to train in every seed.

    Args:
        counts: Articles by site and class. Sites are dealt within their most common class.
        shares: The share of the sites for each part.
        needs: (part, the articles that it can use by site and class, the fewest it needs of a class).
            It also needs 10% of each class, or less if its share of the sites is under a quarter.
    """
    majority = np.where(counts.any(axis=1), counts.argmax(axis=1), NONE)
    strata = [np.flatnonzero(majority == label) for label in np.unique(majority)]
    best_score, best = (False, -1.0), np.empty(0, np.int8)
    for _ in range(_DEALS):
        deal = np.empty(len(counts), np.int8)
        for sites in strata:
            deal[rng.permutation(sites)] = np.arange(len(shares)).repeat(_apportion(len(sites), shares, rng))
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


def _apportion(sites: int, shares: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """How many sites each part gets: one at least where there are enough, and rounded in no part's favour."""
    ends = (np.cumsum(shares)[:-1] / sum(shares) * sites + rng.random()).astype(int)
    sizes = np.diff([0, *ends, sites])
    while sizes.min() == 0 and sizes.max() > 1:
        sizes[[sizes.argmin(), sizes.argmax()]] += 1, -1
    return sizes


def draw_seen(assignment: Assignment, source: int, size: int, balance: bool, most: float) -> np.ndarray:
    """Add the seen part, and draw one share of each class of `source`, for at most `size` after balancing."""
    assignment.parts.append(SEEN)
    sizes = assignment.sizes(source)
    pool = max(sizes.min() * len(sizes) if balance else sizes.sum(), 1)
    return assignment.sample(source, sizes * min(size, round(most * pool)) // pool)
