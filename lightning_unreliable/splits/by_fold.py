"""The strategy that is one fold of a cross-validation over outlets."""

from typing import Literal

import numpy as np

from lightning_unreliable.errors import InputError
from lightning_unreliable.splits.articles import NONE, SEEN, TEST, TRAIN, VAL, Articles
from lightning_unreliable.splits.assignment import COPY_OF, MIN_CLASS_ARTICLES, Assignment
from lightning_unreliable.splits.by_site import SEEN_SIZE, require_outlets
from lightning_unreliable.splits.dealing import deal_folds, hold_out
from lightning_unreliable.splits.options import flag
from lightning_unreliable.terminal import counted

FOLDS = 5
_SEEN_SHARE = 0.05


def site_fold_split(
    articles: Articles,
    rng: np.random.Generator,
    *,
    folds: int = FOLDS,
    fold: int | Literal["all"] = 0,
    val_share: float = 0.1,
    seen_size: int = SEEN_SIZE,
    min_class_articles: int = MIN_CLASS_ARTICLES,
) -> Assignment:
    """Test on every article of one fold's outlets, and train on the other folds."""
    own_fold = article_folds(articles, folds, rng)
    # Drawn whatever the options are, so that the folds of one seed agree on which of them keeps an article back.
    ticket = rng.random(len(articles))
    assignment = Assignment(articles, rng)
    assignment.leave_out(articles.site == NONE, "no site")
    assignment.parts = [TRAIN]

    if fold != "all":
        assignment.parts.append(TEST)
        assignment.move(own_fold == fold, TEST)
        assignment.leave_out(assignment.shared(articles.copy_group, TRAIN, TEST), COPY_OF[TEST])
    remedy = f"Add sites, or train on more of them with a higher {flag('folds')}."
    assignment.require(TRAIN, min_class_articles, remedy)
    if val_share:
        _draw_val(
            assignment, val_share, min_class_articles, rng.spawn(folds + 1)[-1 if fold == "all" else fold]
        )
    if seen_size and fold != "all":
        # An article's ticket names at most one of the other folds, so the seen parts can be pooled.
        turn = (fold - own_fold - 1) % folds
        _draw_seen(assignment, ticket // min(_SEEN_SHARE, 1 / (folds - 1)) == turn, seen_size)
    return assignment


def article_folds(articles: Articles, folds: int, rng: np.random.Generator) -> np.ndarray:
    """The fold of each article, or NONE if it has no site."""
    require_outlets(articles, 2, "one to train on while another is tested")
    if folds > (outlets := len(articles.outlet_names)):
        raise InputError(
            f"{articles.corpus.name} has {counted(outlets, 'outlet')}, too few for {folds:,} folds. "
            f"For one outlet a fold, give {flag('folds', outlets)}."
        )
    dealt = deal_folds(articles.count_by_outlet(), folds, rng)
    return np.where(articles.outlet == NONE, NONE, dealt[articles.outlet])


def _draw_val(assignment: Assignment, share: float, least: int, rng: np.random.Generator) -> None:
    articles = assignment.articles
    # Copies would leave val again, so an outlet that only reprints others is no use there.
    train = assignment.part == TRAIN
    held = hold_out(
        articles.count_by_outlet(train),
        articles.count_by_outlet(train & ~articles.has_copy),
        share,
        least,
        rng,
    )
    assignment.parts.insert(VAL, VAL)
    assignment.move(train & held[articles.outlet], VAL)
    assignment.leave_out(assignment.shared(articles.copy_group, VAL), COPY_OF[TRAIN])
    remedy = (
        "Val is whole outlets taken out of train, and there are too few for both. Add sites, change "
        f"{flag('val_share')}, or set it to 0 for a model that chooses nothing on val."
    )
    for part in (TRAIN, VAL):
        assignment.require(part, least, remedy)


def _draw_seen(assignment: Assignment, candidates: np.ndarray, size: int) -> None:
    """Keep back articles that have no copy and whose site stays in train, so that none need be left out."""
    articles, train = assignment.articles, assignment.part == TRAIN
    drawn = train & candidates & ~articles.has_copy
    drawn &= np.isin(articles.site, articles.site[train & ~drawn])
    if drawn.any():
        assignment.parts.append(SEEN)
        assignment.part[assignment.rng.permutation(np.flatnonzero(drawn))[:size]] = SEEN
