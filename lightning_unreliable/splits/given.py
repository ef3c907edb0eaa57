"""The strategy that takes a split as it is."""

import numpy as np

from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits.articles import NONE, PARTS, SEEN, TEST, TRAIN, VAL, Articles, codes
from lightning_unreliable.splits.assignment import Assignment
from lightning_unreliable.splits.dealing import deal_parts
from lightning_unreliable.splits.options import flag
from lightning_unreliable.terminal import some

_VAL_SHARE = 0.1


def given_split(
    articles: Articles,
    rng: np.random.Generator,
    *,
    balance: bool = False,
    val_share: float | None = None,
    min_class_articles: int = 1,
) -> Assignment:
    """Take the parts that came with the corpus, with whatever overlap they have.

    Checkpoints must not be chosen on test, so a missing val part is drawn from train.
    """
    if balance:
        raise InputError(f"The given strategy leaves its parts unchanged. Remove {flag('balance', True)}.")
    table = articles.corpus.table
    given = codes(table["part"], PARTS)[articles.rows] if "part" in table.column_names else np.empty(0)
    found = [part for part in range(len(PARTS)) if part in given]
    if TRAIN not in found or TEST not in found:
        raise InputError(
            f"{articles.corpus.name}: the given strategy needs a train and a test part, and the corpus has "
            f"{some(PARTS[part] for part in found) or 'no parts'}. Name the column of parts with "
            f"{option('columns.part')}, or give a folder with files named train and test. Without a val part, "
            "one is drawn from train."
        )
    assignment = Assignment(articles, rng)
    assignment.leave_out(given == NONE, "in no given part")
    assignment.parts = found
    for part in found:
        assignment.move(given == part, part)

    if VAL in found and val_share is not None:
        raise InputError(f"{articles.corpus.name} has a val part already. Remove {flag('val_share')}.")
    if VAL not in found and val_share != 0:
        _draw_val(assignment, val_share or _VAL_SHARE, min_class_articles)
    remedy = "Put more of that class into the part, or let another strategy split the corpus."
    return assignment.finish(balance=False, remove_copies=False, least=min_class_articles, remedy=remedy)


def _draw_val(assignment: Assignment, share: float, least: int) -> None:
    """Make val resemble test: whole outlets where most of test comes from unseen ones, else articles."""
    articles, train = assignment.articles, assignment.part == TRAIN
    counts = articles.count_by_outlet(train)
    test_outlets = articles.outlet[assignment.part == TEST]
    unseen = np.isin(test_outlets, np.flatnonzero(~counts.any(axis=1)))
    # A seen part needs every training site to stay in train.
    by_site = unseen.mean() > 0.5 and (counts > 0).sum(axis=0).min() >= 2 and SEEN not in assignment.parts
    if by_site:
        needs = [(TRAIN, counts, least), (VAL, counts, least)]
        site_part = deal_parts(counts, (1 - share, share), needs, assignment.rng)
        drawn = train & np.isin(articles.outlet, np.flatnonzero(site_part == VAL))
    else:
        drawn = assignment.sample(TRAIN, np.ceil(assignment.sizes(TRAIN) * share).astype(int))
    assignment.move(drawn, VAL)
    assignment.parts.insert(VAL, VAL)
    assignment.details = {"val_drawn_from_train": "by site" if by_site else "by article"}
