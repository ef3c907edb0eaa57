"""Means over seeds, and their differences, with intervals that allow for sites recurring across seeds.

Five seeds on 55 sites are not five samples: they score the same sites again. The variance here is clustered
two ways (Cameron, Gelbach and Miller): by site, plus what seeds vary beyond their sites, which is the effect
of the training set and of training itself. Sites count as drawn within their label, as a split deals them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import stats

from lightning_unreliable.analysis.intervals import CONFIDENCE
from lightning_unreliable.analysis.metrics import correct
from lightning_unreliable.analysis.predictions import labelled

_Z = float(stats.norm.ppf((1 + CONFIDENCE) / 2))


@dataclass(frozen=True)
class Estimate:
    mean: float
    sd: float | None
    """Between the seeds, if there are several."""
    low: float | None
    high: float | None
    """The 95% interval of the mean, if there are several sites."""
    seeds: int
    sites: int


def tally(predictions: Mapping[int, pa.Table]) -> pd.DataFrame:
    """From each seed's predictions, or site votes, the `trials` and `hits` of each seed, site and label."""
    frames = []
    for seed, table in predictions.items():
        table = labelled(table)
        site = table["site"].to_pandas()
        if table["site"].null_count:  # such an article stands for itself
            site = site.fillna("article " + table["id"].to_pandas())
        rows = pd.DataFrame({"seed": seed, "site": site, "label": table["label"], "hit": correct(table)})
        frames.append(rows.groupby(["seed", "site", "label"])["hit"].agg(trials="size", hits="sum"))
    return pd.concat(frames).reset_index()


def seed_means(scores: pd.DataFrame) -> pd.Series:
    """Each seed's accuracy in a `tally`."""
    sums = scores.groupby("seed")[["hits", "trials"]].sum()
    return sums["hits"] / sums["trials"]


def mean_accuracy(scores: pd.DataFrame) -> Estimate:
    """The mean over seeds of the accuracy in a `tally`."""
    return _estimate(seed_means(scores), _influence(scores), lowest=0)


def mean_site_accuracy(scores: pd.DataFrame) -> Estimate:
    """The same for a `tally` of site votes, which are few and can all be right.

    The interval is Wilson's, on the number of independent sites that the variance is worth (Korn and Graubard).
    """
    means, influence = seed_means(scores), _influence(scores.assign(label=""))
    share, sites, variance = float(means.mean()), scores["site"].nunique(), _variance(means, influence)[0]
    trials = min(sites, share * (1 - share) / variance) if variance > 1e-12 else sites
    reach = _Z * np.sqrt(share * (1 - share) * trials + _Z**2 / 4)
    low, high = ((share * trials + _Z**2 / 2 + sign * reach) / (trials + _Z**2) for sign in (-1, 1))
    return Estimate(share, _sd(means), float(max(low, 0)), float(min(high, 1)), len(means), sites)


def paired_difference(first: pd.DataFrame, second: pd.DataFrame) -> Estimate | None:
    """The accuracy of one `tally` less that of another, over the seeds that both have.

    What they share, a hard site or a lucky seed, cancels. They need not hold the same articles.
    """
    if not (seeds := set(first["seed"]) & set(second["seed"])):
        return None
    first, second = (scores[scores["seed"].isin(seeds)] for scores in (first, second))
    ours, theirs = _influence(first), _influence(second)
    theirs["pull"] *= -1
    return _estimate(seed_means(first) - seed_means(second), pd.concat([ours, theirs]), lowest=-1)


def paired_site_difference(first: pd.DataFrame, second: pd.DataFrame) -> Estimate | None:
    """The same for site votes. Two models that agree on a few sites can still differ on the next one."""
    found = paired_difference(first.assign(label=""), second.assign(label=""))
    if found is None or found.low is None or found.high is None:
        return found
    least = _Z**2 / (found.sites + _Z**2)  # Wilson's bound on a share that was 0 in so many trials
    low, high = min(found.low, found.mean - least), max(found.high, found.mean + least)
    return replace(found, low=max(low, -1), high=min(high, 1))


def _influence(scores: pd.DataFrame) -> pd.DataFrame:
    """Each row's `weight` in the mean, and its `pull`: that weight times its distance from its seed and label."""
    trials = scores["trials"]
    weight = trials / trials.groupby(scores["seed"]).transform("sum") / scores["seed"].nunique()
    strata = [scores["seed"], scores["label"]]
    if scores.groupby(["seed", "label"]).size().min() == 1:  # a label's only site would seem not to vary
        strata = strata[:1]
    share = trials / trials.groupby(strata).transform("sum")
    accuracy = scores["hits"] / trials
    residual = accuracy - (share * accuracy).groupby(strata).transform("sum")
    # A site draws the mean towards itself, the more so the larger it is. This undoes that (Bell and McCaffrey).
    kept = 1 - 2 * share + (share**2).groupby(strata).transform("sum")
    return scores[["seed", "site"]].assign(
        weight=weight, pull=weight * residual / kept.clip(lower=1e-9) ** 0.5
    )


def _variance(by_seed: pd.Series, influence: pd.DataFrame) -> tuple[float, float]:
    """The variance of the mean, and its degrees of freedom (Satterthwaite)."""
    sites = influence.groupby("site")[["pull", "weight"]].sum()
    of_sites = (sites["pull"] ** 2).sum()
    # Kish's effective number of sites: a few large ones count as few.
    site_freedom = max(sites["weight"].sum() ** 2 / (sites["weight"] ** 2).sum() - 1, 1)
    # The seeds would differ this much anyway, since each scores other sites.
    expected = (influence.groupby(["seed", "site"])["pull"].sum() ** 2).sum()
    of_seeds = max(by_seed.var() / len(by_seed) - expected, 0) if len(by_seed) > 1 else 0
    variance = float(of_sites + of_seeds)
    spread = of_sites**2 / site_freedom + of_seeds**2 / max(len(by_seed) - 1, 1)
    return variance, float(variance**2 / spread) if spread else 1.0


def _estimate(by_seed: pd.Series, influence: pd.DataFrame, lowest: float) -> Estimate:
    mean, sites = float(by_seed.mean()), influence["site"].nunique()
    if influence.groupby("seed")["site"].nunique().min() < 2:
        return Estimate(mean, _sd(by_seed), None, None, len(by_seed), sites)
    variance, freedom = _variance(by_seed, influence)
    reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(variance))
    return Estimate(mean, _sd(by_seed), max(mean - reach, lowest), min(mean + reach, 1), len(by_seed), sites)


def _sd(by_seed: pd.Series) -> float | None:
    return float(by_seed.std()) if len(by_seed) > 1 else None
