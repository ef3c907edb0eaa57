"""The strategies that deal articles: the leaky baseline, and the same on permuted labels."""

import logging
from collections.abc import Sequence

import numpy as np

from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits.articles import NONE, TEST, TRAIN, VAL, Articles
from lightning_unreliable.splits.assignment import MIN_CLASS_ARTICLES, Assignment
from lightning_unreliable.splits.options import flag

log = logging.getLogger(__name__)

_PERMUTATIONS = 2000
_NEAR_KAPPA = 0.1
"""Cohen's kappa with gold: on two equal classes, 5 points of agreement from chance."""
_USELESS_KAPPA = 0.6


def random_split(
    articles: Articles,
    rng: np.random.Generator,
    *,
    balance: bool = True,
    shares: Sequence[float] = (0.8, 0.1, 0.1),
    min_class_articles: int = MIN_CLASS_ARTICLES,
) -> Assignment:
    """Deal the articles of each class, copies and all."""
    return _deal_articles(Assignment(articles, rng), balance, shares, min_class_articles)


def random_label_split(
    articles: Articles,
    rng: np.random.Generator,
    *,
    balance: bool = True,
    shares: Sequence[float] = (0.8, 0.1, 0.1),
    min_class_articles: int = MIN_CLASS_ARTICLES,
) -> Assignment:
    """Permute the labels between outlets, then deal the articles (section 4.2)."""
    articles.require_sites()
    assignment = Assignment(articles, rng)
    assignment.leave_out(articles.site == NONE, "no site")
    site_label, assignment.details = _permute_site_labels(articles, rng)
    assignment.label = np.where(articles.site == NONE, articles.label, site_label[articles.outlet])
    return _deal_articles(assignment, balance, shares, min_class_articles)


def _deal_articles(assignment: Assignment, balance: bool, shares: Sequence[float], least: int) -> Assignment:
    sizes = assignment.sizes(TRAIN)
    val = np.rint(sizes * shares[VAL]).astype(int)
    test = np.minimum(np.rint(sizes * shares[TEST]).astype(int), sizes - val)
    assignment.move(assignment.sample(TRAIN, val), VAL)
    assignment.move(assignment.sample(TRAIN, test), TEST)
    remedy = f"Add articles, or give that part more with {flag('shares')}."
    return assignment.finish(balance=balance, remove_copies=False, least=least, remedy=remedy)


def _permute_site_labels(articles: Articles, rng: np.random.Generator) -> tuple[np.ndarray, dict]:
    """The first permutation that keeps the class shares and agrees with gold by chance, else the nearest."""
    counts = articles.count_by_outlet()
    majority = counts.argmax(axis=1)
    if missing := [name for label, name in enumerate(articles.classes) if label not in majority]:
        raise InputError(
            f"{articles.corpus.name}: no site has '{missing[0]}' as its most common label, so permuting the "
            f"sites' labels would lose that class. Merge it or leave it out with {option('label_map')}, or use "
            "the random strategy."
        )
    weights = counts / counts.sum()
    sites, site_shares, gold_shares = np.arange(len(counts)), weights.sum(axis=1), weights.sum(axis=0)
    near_share = np.minimum(0.05, gold_shares / 4)

    best = None
    for _ in range(_PERMUTATIONS):
        drawn = rng.permutation(majority)
        shares = np.bincount(drawn, site_shares)
        agreement, chance = weights[sites, drawn].sum(), shares @ gold_shares
        kappa = abs(agreement - chance) / (1 - chance)
        miss = max(kappa / _NEAR_KAPPA, (np.abs(shares - gold_shares) / near_share).max())
        if best is None or miss < best[0]:
            best = miss, kappa, drawn, shares, agreement, chance
        if miss <= 1:
            break
    assert best is not None
    miss, kappa, drawn, shares, agreement, chance = best

    found = f"agrees with the gold labels on {agreement:.0%} of the articles, where chance is {chance:.0%}"
    if kappa > _USELESS_KAPPA:
        raise InputError(
            f"{articles.corpus.name}: the best permutation of the labels of its {len(sites):,} sites "
            f"{found}, so it is no random labelling. Add sites, or use the random strategy."
        )
    if miss > 1:
        log.warning(
            "A few sites hold most of a class, so shuffling labels between sites is not a fair test here. "
            "The best shuffle %s, and moves a class share by %.0f points.",
            found,
            100 * np.abs(shares - gold_shares).max(),
        )
    label_of = dict(zip(articles.outlet_names, drawn, strict=True))
    return drawn, {
        "agreement_with_gold": round(float(agreement), 6),
        "chance_agreement": round(float(chance), 6),
        "class_shares": dict(zip(articles.classes, shares.round(6).tolist(), strict=True)),
        "gold_class_shares": dict(zip(articles.classes, gold_shares.round(6).tolist(), strict=True)),
        "site_labels": {
            site: articles.classes[label_of[articles.outlet_of[site]]] for site in articles.site_names
        },
    }
