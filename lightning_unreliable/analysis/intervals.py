"""95% intervals over outlets, for one table of predictions, for several seeds, and for differences.

An outlet's articles are right or wrong together, so the outlet is the unit. Near its value, every metric is a
weighted mean of one score for each article or site. Leaving an outlet out moves that mean, and the squares of
those moves add up to the variance (the cluster jackknife). Nothing is drawn at random.

Five seeds on 55 outlets are not five samples: they score the same outlets again. So the variance of a mean over
seeds is clustered two ways (Cameron, Gelbach and Miller): by outlet, plus what seeds vary beyond their outlets,
which is the effect of the training set and of training itself.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import special

CONFIDENCE = 0.95
ROUGH_BELOW_SITES = 10
"""With fewer sites, an interval holds less often than it claims."""
MARGIN = 1.2
"""The variance is taken to be this much larger than the jackknife's. The folds of a cross-validation train on each
other's outlets, so their errors go together, and a sample often lacks the rare large outlet that is all wrong.
Without the margin, as few as 91% of the intervals hold in benchmarks/intervals.py."""


@dataclass(frozen=True)
class Measure:
    """One metric of one table of predictions, and how much it depends on each outlet."""

    value: float
    outlets: pa.Array
    """Their names. An article without a site is an outlet by itself."""
    pull: np.ndarray
    """For each outlet, how much lower the value would be without it."""
    weight: np.ndarray
    """Each outlet's share in the value."""
    trials: float
    """The interval is never narrower than that of a share of so many independent trials."""
    lowest: float = 0.0
    """The least value that the metric can have. The greatest is 1."""
    is_vote: bool = False
    """Whether each site is simply right or wrong, so that the value implies its variance."""


Tally = Mapping[str, Measure]
"""The measures of one table of predictions, by the metrics' names."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    sd: float | None
    """Between the seeds, if there are several."""
    low: float | None
    high: float | None
    """The 95% interval of the mean, if there are several outlets."""
    seeds: int
    sites: int
    """How many different outlets were scored."""

    @property
    def clear(self) -> bool:
        """Whether there is an interval and it leaves out zero."""
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high

    def named(self, name: str) -> dict[str, float]:
        """NAME, NAME_low and NAME_high, as a run's metrics have them."""
        ends = {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}
        return {key: value for key, value in ends.items() if value is not None}


def over_seeds(tallies: Mapping[int, Tally], metric: str) -> Estimate | None:
    """The mean of a metric over the seeds that have it. One seed gives that run's own interval."""
    measures = [tally[metric] for tally in tallies.values() if metric in tally]
    return estimate(measures) if measures else None


def difference_over_seeds(
    first: Mapping[int, Tally], second: Mapping[int, Tally], metric: str, comparisons: int = 1
) -> Estimate | None:
    """A metric of `first` minus that of `second`, over the seeds that both have.

    What they share, a hard outlet or a lucky seed, cancels. They need not hold the same articles. The interval is
    widened so that `comparisons` such intervals all hold together 95% of the time (Bonferroni).
    """
    seeds = [seed for seed in first if metric in first[seed] and metric in second.get(seed, {})]
    if not seeds:
        return None
    ours, theirs = ([tallies[seed][metric] for seed in seeds] for tallies in (first, second))
    values = np.array([own.value - other.value for own, other in zip(ours, theirs, strict=True)])
    pulls, weights = _side_by_side([*ours, *theirs])
    mean, sd, outlets = float(values.mean()), _sd(values), pulls.shape[1]
    if min(len(measure.outlets) for measure in (*ours, *theirs)) < 2:
        return Estimate(mean, sd, None, None, len(seeds), outlets)
    freedom = min(_freedom(own) for own in np.split(weights, 2))
    variance, freedom = _variance(values, np.subtract(*np.split(pulls, 2)), freedom, ours[0].is_vote)
    level = 1 - (1 - CONFIDENCE) / 2 / comparisons
    # Two systems that agree on every trial so far can still differ on the next. This is Wilson's bound on that.
    trials, z = min(_trials(ours, outlets), _trials(theirs, outlets)), special.ndtri(level)
    span = 1 - ours[0].lowest
    reach = float(max(special.stdtrit(freedom, level) * variance**0.5, span * z**2 / (trials + z**2)))
    return Estimate(mean, sd, max(mean - reach, -span), min(mean + reach, span), len(seeds), outlets)


def estimate(measures: Sequence[Measure]) -> Estimate:
    """The mean of one measure for each seed.

    The interval is Wilson's, on the number of independent trials that the variance is worth (Korn and Graubard).
    Near 100% it reaches further down than up, as it should: the next outlet can only be worse.
    """
    values = np.array([measure.value for measure in measures])
    pulls, weights = _side_by_side(measures)
    mean, sd, outlets = float(values.mean()), _sd(values), pulls.shape[1]
    if min(len(measure.outlets) for measure in measures) < 2:
        return Estimate(mean, sd, None, None, len(measures), outlets)
    variance, freedom = _variance(values, pulls, _freedom(weights), measures[0].is_vote)
    lowest, level = measures[0].lowest, (1 + CONFIDENCE) / 2
    z, span = special.ndtri(level), 1 - lowest
    # Student's t allows for a variance that was estimated from few outlets. A vote's is not estimated, so it
    # needs neither that nor the jackknife's correction: on one seed this gives Wilson's own interval.
    variance *= ((outlets - 1) / outlets if measures[0].is_vote else special.stdtrit(freedom, level) / z) ** 2
    share = np.clip((mean - lowest) / span, 0, 1)
    per_trial = 1 / _trials(measures, outlets)
    if share * (1 - share) > 1e-12:
        per_trial = max(per_trial, variance / span**2 / (share * (1 - share)))
    centre = share + z**2 * per_trial / 2
    reach = z * np.sqrt(share * (1 - share) * per_trial + (z * per_trial / 2) ** 2)
    low, high = (float(lowest + span * (centre + end) / (1 + z**2 * per_trial)) for end in (-reach, reach))
    return Estimate(mean, sd, min(max(low, lowest), mean), max(min(high, 1.0), mean), len(measures), outlets)


def jackknife(
    outlet: np.ndarray, label: np.ndarray, weight: np.ndarray, score: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The outlets that occur in a weighted mean of scores, each one's pull on that mean, and its weight.

    Outlets count as drawn within their label, as a split deals them, so each label keeps its weight.
    """
    labels, weight = label.max() + 1, weight / weight.sum()
    cells, cell = np.unique(outlet * labels + label, return_inverse=True)
    outlets, outlet = np.unique(cells // labels, return_inverse=True)
    label, weight, total = cells % labels, np.bincount(cell, weight), np.bincount(cell, weight * score)
    # A label's only outlet would seem not to vary, so it is compared with the outlets of all labels.
    alone = np.bincount(label)[label] == 1
    label_weight = np.where(alone, 1, np.bincount(label, weight)[label])
    label_mean = np.where(alone, total.sum(), np.bincount(label, total)[label]) / label_weight
    pull = (total - weight * label_mean) / (1 - weight / label_weight).clip(min=1e-9)
    return outlets, np.bincount(outlet, pull), np.bincount(outlet, weight)


def _side_by_side(measures: Sequence[Measure]) -> tuple[np.ndarray, np.ndarray]:
    """The pulls and the weights, with a row for each measure and a column for each outlet of any."""
    if all(measure.outlets.equals(measures[0].outlets) for measure in measures[1:]):
        return np.array([own.pull for own in measures]), np.array([own.weight for own in measures])
    names = pa.concat_arrays([measure.outlets for measure in measures]).dictionary_encode()
    row = np.repeat(np.arange(len(measures)), [len(measure.outlets) for measure in measures])
    pulls, weights = np.zeros((2, len(measures), len(names.dictionary)))
    pulls[row, names.indices.to_numpy()] = np.concatenate([measure.pull for measure in measures])
    weights[row, names.indices.to_numpy()] = np.concatenate([measure.weight for measure in measures])
    return pulls, weights


def _variance(
    values: np.ndarray, pulls: np.ndarray, outlet_freedom: float, is_vote: bool
) -> tuple[float, float]:
    """The variance of the mean of the seeds' values, and its degrees of freedom (Satterthwaite)."""
    seeds = len(values)
    of_outlets = float((pulls.mean(axis=0) ** 2).sum()) * (1 if is_vote else MARGIN)
    # The seeds would differ this much anyway, where they score other outlets or err on other articles.
    expected = ((pulls - pulls.mean(axis=0)) ** 2).sum() / max(seeds - 1, 1)
    of_seeds = float(max(values.var(ddof=1) - expected, 0) / seeds) if seeds > 1 else 0.0
    spread = of_outlets**2 / outlet_freedom + of_seeds**2 / max(seeds - 1, 1)
    return of_outlets + of_seeds, (of_outlets + of_seeds) ** 2 / spread if spread else outlet_freedom


def _freedom(weights: np.ndarray) -> float:
    """Degrees of freedom, from Kish's effective number of outlets: a few large ones count as few."""
    weight = weights.sum(axis=0)
    return float(max(weight.sum() ** 2 / (weight @ weight) - 1, 1))


def _trials(measures: Sequence[Measure], outlets: int) -> float:
    """The seeds' trials together. An outlet that several of them score counts once."""
    return outlets * float(np.mean([measure.trials / len(measure.outlets) for measure in measures]))


def _sd(values: np.ndarray) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None
