"""The strategy that holds whole sites out."""

from collections.abc import Sequence

import numpy as np

from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits.articles import NONE, SEEN, TEST, TRAIN, VAL, Articles
from lightning_unreliable.splits.assignment import MIN_CLASS_ARTICLES, Assignment
from lightning_unreliable.splits.dealing import deal_parts
from lightning_unreliable.splits.options import flag
from lightning_unreliable.terminal import some

SITE_SHARES = (0.5, 0.25, 0.25)
SEEN_SIZE = 1000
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
    """Deal the outlets within each label (section 4.2), and keep back a few articles of the training sites."""
    require_outlets(articles)
    assignment = Assignment(articles, rng)
    assignment.leave_out(articles.site == NONE, "no site")
    counts = articles.count_by_outlet()
    least = min_class_articles
    for_train = least / _MOST_KEPT_BACK if seen_size else least
    needs = [(TRAIN, counts, for_train), (VAL, counts, least), (TEST, counts, least)]
    site_part = deal_parts(counts, shares, needs, rng)[articles.outlet]
    for part in (VAL, TEST):
        assignment.move(site_part == part, part)
    if seen_size:
        assignment.move(draw_seen(assignment, TRAIN, seen_size, balance, _MOST_KEPT_BACK), SEEN)
    remedy = f"Add sites, or give that part more of them with {flag('shares')}."
    return assignment.finish(balance=balance, remove_copies=True, least=least, remedy=remedy)


def require_outlets(articles: Articles, least: int = 3, why: str = "one a part") -> None:
    articles.require_sites()
    for label, counts in zip(articles.classes, articles.count_by_outlet().T, strict=True):
        outlets = [articles.outlet_names[outlet] for outlet in np.flatnonzero(counts)]
        if len(outlets) < least:
            grouped = len(articles.outlet_names) < len(articles.site_names)
            raise InputError(
                f"{articles.corpus.name}: too few sites. The '{label}' articles come from {len(outlets)} "
                f"({some(outlets) or 'none has a site'}), and this strategy needs {least} for each class, {why}. "
                + (f"Sites of one outlet count once; {option('outlets')} parts them. " if grouped else "")
                + f"Check that {option('columns.site')} names the outlet, leave the class out with "
                f"{option('label_map')}, or use the time or random strategy."
            )


def draw_seen(assignment: Assignment, source: int, size: int, balance: bool, most: float) -> np.ndarray:
    """Add the seen part, and draw one share of each class of `source`, for at most `size` after balancing."""
    assignment.parts.append(SEEN)
    sizes = assignment.sizes(source)
    pool = max(sizes.min() * len(sizes) if balance else sizes.sum(), 1)
    return assignment.sample(source, sizes * min(size, round(most * pool)) // pool)
