"""Intervals from resampling sites. A site's articles are right or wrong together, so it is the unit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from lightning_unreliable.analysis.predictions import NONE, class_codes, classes_of, cross_count, site_codes

ROUGH_BELOW_SITES = 10
"""With fewer sites, an interval holds less often than it claims."""
CONFIDENCE = 0.95
_RESAMPLES = 2000
_MOST_UNITS = 500


class SiteResamples:
    """Seeded resamples of the sites of labelled articles, as weights for any sum over those articles.

    Sites are drawn within their most common label, as a split deals them, and each label keeps its number of
    articles, as in a balanced part. An article without a site is drawn by itself.
    """

    def __init__(self, predictions: pa.Table, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        gold, classes = class_codes(predictions, "label"), len(classes_of(predictions))
        names, unit = site_codes(predictions["site"])
        lone = np.flatnonzero(unit == NONE)
        unit[lone[pc.sort_indices(predictions["id"].take(lone))]] = len(names) + np.arange(len(lone))
        units = len(names) + len(lone)
        counts = cross_count(unit, gold, (units, classes))
        if units > _MOST_UNITS:
            # Random bundles of sites vary as the sites do, and bound the cost.
            rank = np.lexsort((rng.random(units), counts.argmax(axis=1))).argsort()
            unit, units = rank[unit] * _MOST_UNITS // units, _MOST_UNITS
            counts = cross_count(unit, gold, (units, classes))
        sizes, label = counts.sum(axis=1), counts.argmax(axis=1)
        strata = [np.flatnonzero(label == each) for each in np.unique(label)]
        if min(map(len, strata)) == 1:  # a label's only site would be in every resample
            strata = [np.arange(units)]

        self.unit = unit
        self.weights = np.ones((_RESAMPLES if units > 1 else 0, units))
        # Degrees of freedom, from Kish's effective number of sites: a few large ones count as few.
        self.freedom = max(sizes.sum() ** 2 / (sizes @ sizes) - 1, 1)
        for members in strata if units > 1 else ():
            # Drawing n - 1 of n gives the right variance on few sites (Rao and Wu).
            n = len(members)
            resample = np.arange(_RESAMPLES).repeat(n - 1)
            drawn = cross_count(resample, rng.integers(n, size=len(resample)), (_RESAMPLES, n))
            self.weights[:, members] = drawn * (sizes[members].sum() / (drawn @ sizes[members]))[:, None]

    def __bool__(self) -> bool:
        """Whether there is more than one site to draw from."""
        return bool(len(self.weights))

    def sums(self, group: np.ndarray, groups: int, values: np.ndarray | None = None) -> np.ndarray:
        """The articles' `values` (1 by default) summed by group, with a row for each resample."""
        return self.weights @ cross_count(self.unit, group, (self.weights.shape[1], groups), values)

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of the articles' `values` in each resample."""
        return self.sums(np.zeros_like(self.unit), 1, values)[:, 0] / len(values)


def percentile_interval(
    name: str, estimate: float, resampled: np.ndarray, freedom: float
) -> dict[str, float]:
    """NAME_low and NAME_high, from percentiles that Student's t widens for few sites (Hesterberg)."""
    resampled = resampled[np.isfinite(resampled)]
    if not len(resampled):
        return {}
    tail = special.ndtr(special.stdtrit(freedom, (1 - CONFIDENCE) / 2))
    low, high = np.quantile(resampled, [tail, 1 - tail]).tolist()
    return {f"{name}_low": min(low, estimate), f"{name}_high": max(high, estimate)}
