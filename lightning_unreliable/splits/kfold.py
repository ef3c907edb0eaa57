"""The folds of `site_fold` as a scikit-learn splitter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets

from lightning_unreliable.corpus.outlets import Choices, group_outlets
from lightning_unreliable.corpus.sites import site_of
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits.dealing import deal_folds
from lightning_unreliable.terminal import counted


class SiteKFold(BaseCrossValidator):
    """Cross-validation in which no outlet is both trained and tested on. `groups` are site names or URLs.

    Outlets are dealt within their label, evening out the articles. It reads no text, so copies stay.

    Args:
        n_splits: The number of folds, from 2 to the number of outlets.
        random_state: The seed of the deal.
        outlets: Joins or parts outlets, as the reading option of that name does.

    >>> urls = ["https://bbc.com/a", "https://www.bbc.co.uk/b", "CNN", "edition.cnn.com", "quill.org", "otter.net"]
    >>> labels = [0, 0, 0, 0, 1, 1]
    >>> [test.tolist() for train, test in SiteKFold(2).split(urls, labels, groups=urls)]
    [[2, 3, 5], [0, 1, 4]]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, random_state: int | None = 0, *, outlets: Choices | None = None):
        if not isinstance(n_splits, int | np.integer) or n_splits < 2:
            raise InputError(f"n_splits must be a whole number from 2, not {n_splits!r}.")
        self.n_splits = n_splits
        self.random_state = random_state
        self.outlets = outlets

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The training rows and the test rows of each fold."""
        if groups is None:
            raise InputError("SiteKFold needs each article's site name or URL: pass them as groups.")
        check_consistent_length(X, y, groups)
        names, outlet = np.unique(self._outlets_of(groups), return_inverse=True)
        if self.n_splits > len(names):
            raise InputError(
                f"groups has {counted(len(names), 'outlet')}, too few for {self.n_splits:,} folds. Lower n_splits."
            )
        label = np.zeros(len(outlet), int)
        if y is not None:
            check_classification_targets(y)
            label = np.unique(y, return_inverse=True)[1].reshape(len(outlet))
        counts = np.zeros((len(names), label.max() + 1), int)
        np.add.at(counts, (outlet, label), 1)
        folds = deal_folds(counts, self.n_splits, np.random.default_rng(self.random_state))[outlet]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def _outlets_of(self, groups: Any) -> np.ndarray:
        codes, values = pd.factorize(np.asarray(groups, object).ravel(), use_na_sentinel=False)
        sites = [site_of(str(value)) for value in values]
        if unknown := [code for code, site in enumerate(sites) if site is None]:
            raise InputError(
                f"{np.isin(codes, unknown).sum():,} of the groups name no site, such as {values[unknown[0]]!r}. "
                "Those articles could be from any outlet: give them a site, or leave them out."
            )
        outlets = group_outlets(filter(None, sites), choices=self.outlets)
        return np.array([outlets[site] for site in sites if site], object)[codes]
