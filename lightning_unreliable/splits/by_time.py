"""The strategies that hold later days out."""

import datetime
from collections.abc import Sequence

import numpy as np

from lightning_unreliable.errors import InputError
from lightning_unreliable.splits.articles import NONE, SEEN, TEST, TRAIN, VAL, Articles
from lightning_unreliable.splits.assignment import MIN_CLASS_ARTICLES, Assignment
from lightning_unreliable.splits.by_site import SEEN_SIZE, SITE_SHARES, draw_seen, require_outlets
from lightning_unreliable.splits.dealing import deal_parts
from lightning_unreliable.splits.options import flag

_CANDIDATE_DAYS = 1000
_DAY = np.timedelta64(1, "D")
_GAP = "in the gap before a cut"


def time_split(
    articles: Articles,
    rng: np.random.Generator,
    *,
    balance: bool = True,
    shares: Sequence[float] = (0.8, 0.1, 0.1),
    val_from: str | None = None,
    test_from: str | None = None,
    gap_days: int = 0,
    min_class_articles: int = MIN_CLASS_ARTICLES,
) -> Assignment:
    """Train on the earliest days, validate on the next and test on the latest (section 4.3)."""
    assignment = _dated(articles, rng)
    days = [np.sort(articles.day[members]) for members in assignment.by_class(TRAIN)]
    candidates = _candidate_days(days)
    starts = [
        candidates if given is None else np.array([_day(name, given)])
        for name, given in (("val_from", val_from), ("test_from", test_from))
    ]
    if val_from and test_from and starts[0] >= starts[1]:
        raise InputError(f"{flag('val_from', val_from)} must be earlier than test_from, {test_from}.")
    val_day, test_day = _nearest_cuts(
        days, starts[0], starts[1], gap_days, shares, balance, min_class_articles
    )

    for part, cut in ((VAL, val_day), (TEST, test_day)):
        assignment.move(articles.day >= cut, part)
        assignment.leave_out((articles.day >= cut - gap_days * _DAY) & (articles.day < cut), _GAP)
    assignment.details = {"val_from": str(val_day), "test_from": str(test_day)}
    remedy = (
        f"Val starts on {val_day} and test on {test_day}; {_periods(articles)}. Move them with val_from "
        f"and {flag('test_from')}{_shorten(gap_days)}, or use the site strategy."
    )
    return assignment.finish(balance=balance, remove_copies=True, least=min_class_articles, remedy=remedy)


def site_time_split(
    articles: Articles,
    rng: np.random.Generator,
    *,
    balance: bool = True,
    shares: Sequence[float] = SITE_SHARES,
    cut_date: str | None = None,
    gap_days: int = 0,
    seen_size: int = SEEN_SIZE,
    min_class_articles: int = MIN_CLASS_ARTICLES,
) -> Assignment:
    """Train on some sites before a cut, and evaluate on others after it.

    Seen is drawn from the training sites after the cut. It costs train nothing, and differs from test in
    its sites alone.
    """
    require_outlets(articles)
    assignment = _dated(articles, rng)
    assignment.leave_out(articles.site == NONE, "no site")
    cut = (
        _median_day(articles.day[assignment.part != NONE]) if cut_date is None else _day("cut_date", cut_date)
    )
    early, late = articles.day < cut - gap_days * _DAY, articles.day >= cut
    assignment.leave_out(~early & ~late, _GAP)

    before, after, least = articles.count_by_outlet(early), articles.count_by_outlet(late), min_class_articles
    needs = [(TRAIN, before, least), (VAL, after, least), (TEST, after, least)]
    if seen_size:
        needs.append((TRAIN, after * before.any(axis=1, keepdims=True), least))
    site_part = deal_parts(before + after, shares, needs, rng)[articles.outlet]
    for part in (VAL, TEST):
        assignment.move(site_part == part, part)
    assignment.leave_out((site_part != TRAIN) & early, "from a held-out site, before the cut")
    unused = (site_part == TRAIN) & late
    if seen_size:
        assignment.move(unused & (before.sum(axis=1) > 0)[articles.outlet], SEEN)
        unused &= ~draw_seen(assignment, SEEN, seen_size, balance, most=1)
    assignment.leave_out(unused, "from a training site, after the cut")

    assignment.details = {"cut_date": str(cut)}
    remedy = (
        f"The cut is on {cut}; {_periods(articles)}. Move it with {flag('cut_date')}"
        f"{_shorten(gap_days)}, or use the site strategy."
    )
    return assignment.finish(balance=balance, remove_copies=True, least=least, remedy=remedy)


def _shorten(gap_days: int) -> str:
    return f", shorten {flag('gap_days')}" if gap_days else ""


def _dated(articles: Articles, rng: np.random.Generator) -> Assignment:
    articles.corpus.require_dates()
    assignment = Assignment(articles, rng)
    assignment.leave_out(np.isnat(articles.day), "no date")
    return assignment


def _day(name: str, text: str) -> np.datetime64:
    try:
        return np.datetime64(datetime.date.fromisoformat(text), "D")
    except ValueError as error:
        raise InputError(f"{flag(name, text)} is not a date. Write it as YYYY-MM-DD.") from error


def _median_day(days: np.ndarray) -> np.datetime64:
    """The day before which the share of the articles is nearest to a half."""
    if not len(days):
        raise InputError("No article has both a site and a date. Use the site or the time strategy.")
    distinct, counts = np.unique(days, return_counts=True)
    return distinct[np.abs(counts.cumsum() - counts - len(days) / 2).argmin()]


def _candidate_days(days: list[np.ndarray]) -> np.ndarray:
    """Every day with an article, or on a long corpus the quantiles of each class, to bound the search."""
    distinct = np.unique(np.concatenate(days))
    if len(distinct) <= _CANDIDATE_DAYS:
        return distinct
    steps = max(_CANDIDATE_DAYS // len(days), 1)
    return np.unique(np.concatenate([d[np.arange(steps) * len(d) // steps] for d in days if len(d)]))


def _nearest_cuts(
    days: list[np.ndarray],
    val_days: np.ndarray,
    test_days: np.ndarray,
    gap: int,
    shares: Sequence[float],
    balance: bool,
    least: int,
) -> tuple[np.datetime64, np.datetime64]:
    """The first days of val and test that come nearest to the shares, counted after balancing.

    Cuts that leave every part `least` articles of each class win over those that do not.
    """
    val_from, test_from = val_days[:, None], test_days[None, :]
    grid = (3, len(val_days), len(test_days))
    rarest, total = np.full(grid, np.inf), np.zeros(grid)
    for class_days in days:
        before = class_days.searchsorted
        val = np.maximum(before(test_from - gap * _DAY) - before(val_from), 0)
        for part, size in enumerate(
            (before(val_from - gap * _DAY), val, len(class_days) - before(test_from))
        ):
            np.minimum(rarest[part], size, out=rarest[part])
            total[part] += size
    sizes = rarest if balance else total
    miss = np.abs(sizes / np.maximum(sizes.sum(axis=0), 1) - np.reshape(shares, (3, 1, 1))).sum(axis=0)
    shortfall = np.maximum(least - rarest.min(axis=0), 0)
    row, column = np.unravel_index((miss + 3 * shortfall).argmin(), miss.shape)  # a miss is at most 2
    return val_days[row], test_days[column]


def _periods(articles: Articles) -> str:
    dated = ~np.isnat(articles.day)
    periods = []
    for label, name in enumerate(articles.classes):
        days = articles.day[dated & (articles.label == label)]
        periods.append(
            f"'{name}' runs from {days.min()} to {days.max()}" if len(days) else f"'{name}' is undated"
        )
    return ", ".join(periods)
