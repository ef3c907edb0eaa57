"""The options of the split strategies."""

from dataclasses import dataclass
from typing import Literal


@dataclass(kw_only=True, eq=False)
class SplitOptions:
    """How a corpus is split. An option left at null takes the strategy's own default."""

    balance: bool | None = None
    """Subsample each part to equal classes. True unless the strategy is given. Not for site_fold."""

    shares: list[float] | None = None
    """The shares of train, val and test: [0.8, 0.1, 0.1] of the articles for random, random_label and time,
    and [0.5, 0.25, 0.25] of the sites for site and site_time."""

    folds: int | None = None
    """For site_fold: how many folds the outlets are dealt into, 5 unless set."""

    fold: int | Literal["all"] | None = None
    """For site_fold: the fold that is tested, from 0, and 0 unless set. all trains on every site, with no test."""

    seen_size: int | None = None
    """For site, site_time and site_fold: the most articles in the seen part, 1000 unless set. 0 keeps none back."""

    val_from: str | None = None
    """For time: the first day of val, as YYYY-MM-DD. Found from the shares unless set."""

    test_from: str | None = None
    """For time: the first day of test, as YYYY-MM-DD. Found from the shares unless set."""

    cut_date: str | None = None
    """For site_time: the first day of val, test and seen, as YYYY-MM-DD. The median date unless set."""

    gap_days: int | None = None
    """For time and site_time: how many days before each cut are left out, 0 unless set."""

    val_share: float | None = None
    """For site_fold, and given without a val part: the share of train that becomes val, 0.1 unless set.
    0 gives no val part."""

    copy_threshold: float | None = None
    """The share of word trigrams from which two texts are copies, 0.8 unless set. 1 means equal text."""

    min_class_articles: int | None = None
    """A part with fewer articles of a class is an error. 5 unless set, and 1 for given."""


def flag(name: str, value: object = None) -> str:
    """Name an option for an error message, as Python, `fit`, `split` and `audit` spell it.

    >>> flag("balance", False)
    'balance=False (--data.balance; in split and audit: --balance)'
    """
    return f"{name}{'' if value is None else f'={value}'} (--data.{name}; in split and audit: --{name})"
