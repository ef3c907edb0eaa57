"""How often the 95% intervals hold, in simulated cross-validations that train two models in each fold.

    python benchmarks/intervals.py [--repeats 1000]

A site has a label, a size, and a style of its own that shifts all of its articles. One site in twenty writes like
the other class. Each fold fits two linear models, and what they would score on new sites can be computed.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
from scipy.special import ndtr

from lightning_unreliable import analysis
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES, WORST_SHARE
from lightning_unreliable.terminal import aligned

FOLDS, FEATURES, MISLABELLED, MEAN_SIZE, NEW_SITES = 5, 12, 0.05, 30, 2000
SIGNAL = np.full(FEATURES, 1.2 / FEATURES**0.5)
READS = {"all": np.ones(FEATURES), "half": np.arange(FEATURES) % 2}
METRICS = [
    "balanced_accuracy",
    "site_mean_accuracy",
    "macro_f1",
    "mcc",
    "site_accuracy",
    "worst_sites_accuracy",
]


@dataclass(frozen=True)
class World:
    sites: int
    size_spread: float
    """The standard deviation of the logarithm of a site's size. ReCOVery's is 1.3."""
    minority: float
    """The share of the sites that have the rarer label."""
    style: float = 0.5
    """How much sites differ, where the articles of one site differ by 1."""

    def draw(self, rng: np.random.Generator, sites: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each site's label, its number of articles, and the class that it writes like."""
        label = (np.arange(sites) < round(self.minority * sites)).astype(int)
        size = rng.lognormal(np.log(MEAN_SIZE) - self.size_spread**2 / 2, self.size_spread, sites)
        return label, np.ceil(size).astype(int), label ^ (rng.random(sites) < MISLABELLED)


def cross_validate(world: World, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, dict, dict]:
    """Each article's site and label, and for each model its pooled predictions and its folds' weights and bias."""
    label, size, writes_like = world.draw(rng, world.sites)
    centre = np.outer(2 * writes_like - 1, SIGNAL) + world.style * rng.normal(size=(world.sites, FEATURES))
    site = np.repeat(np.arange(world.sites), size)
    features = centre[site] + rng.normal(size=(len(site), FEATURES))
    fold = np.argsort(np.lexsort((-size, label)))[site] % FOLDS
    label = label[site]
    predicted, fitted = {name: np.zeros(len(site), int) for name in READS}, defaultdict(list)
    for tested in (fold == own for own in range(FOLDS)):
        first, second = (features[~tested & (label == own)].mean(axis=0) for own in (0, 1))
        for name, reads in READS.items():  # the nearer of the two classes' means
            weights = (second - first) * reads / np.linalg.norm((second - first) * reads)
            bias = -weights @ (first + second) / 2
            predicted[name][tested] = features[tested] @ weights + bias > 0
            fitted[name].append((weights @ SIGNAL, bias))
    return site, label, predicted, fitted


def true_scores(world: World, fitted: list, share: float, rng: np.random.Generator) -> dict[str, float]:
    """What the folds' models score on new sites, where `share` of the articles have the second label."""
    signal, bias = np.transpose(fitted)
    spread = np.hypot(1, world.style)
    first, second = (
        np.mean(
            (1 - MISLABELLED) * ndtr((signal + side * bias) / spread)
            + MISLABELLED * ndtr((side * bias - signal) / spread)
        )
        for side in (-1, 1)
    )
    says_second = share * second + (1 - share) * (1 - first)
    f1 = share * second / (share + says_second) + (1 - share) * first / (2 - share - says_second)
    mcc = (first + second - 1) * np.sqrt(share * (1 - share) / (says_second * (1 - says_second)))

    label, size, writes_like = world.draw(rng, NEW_SITES)
    fold = np.arange(NEW_SITES) % FOLDS
    margin = (2 * writes_like - 1) * signal[fold] + bias[fold] + world.style * rng.normal(size=NEW_SITES)
    right = rng.binomial(size, ndtr((2 * label - 1) * margin)) / size
    vote = np.mean(np.where(right == 0.5, label == 0, right > 0.5))
    large = np.sort(right[size >= ENOUGH_ARTICLES])
    worst = large[: round(WORST_SHARE * len(large))].mean()
    return dict(zip(METRICS, [(first + second) / 2, (first + second) / 2, f1, mcc, vote, worst], strict=True))


def coverage(world: World, repeats: int, seed: int = 0) -> dict[tuple[str, str], float]:
    """For each metric, how often the interval of the "score" and of the "difference" holds the truth."""
    rng, held = np.random.default_rng(seed), defaultdict(list)
    outlets: dict[str, str] = {}  # every site is an outlet
    for _ in range(repeats):
        site, label, predicted, fitted = cross_validate(world, rng)
        articles, tallies, truths = pa.table({"site": site, "label": label}), [], []
        new_sites = rng.integers(2**32)
        for name in READS:
            table = analysis.predictions_table(articles, np.eye(2)[predicted[name]], ["0", "1"], outlets)
            tallies.append({0: analysis.score(table, intervals=False).tally})
            truths.append(true_scores(world, fitted[name], label.mean(), np.random.default_rng(new_sites)))
        for metric in METRICS:
            for kind, found, truth in (
                ("score", analysis.over_seeds(tallies[0], metric), truths[0][metric]),
                (
                    "difference",
                    analysis.difference_over_seeds(*tallies, metric),
                    truths[0][metric] - truths[1][metric],
                ),
            ):
                if found:
                    held[kind, metric].append(found.low <= truth <= found.high)
    return {key: float(np.mean(own)) for key, own in held.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    repeats = parser.parse_args().repeats
    rows = [["sites", "size spread", "rarer label", *METRICS]]
    for seed, (sites, (size_spread, minority)) in enumerate(
        product((20, 55, 200), ((0.7, 0.5), (1.4, 0.3))), 100
    ):
        held = coverage(World(sites, size_spread, minority), repeats, seed)
        cells = [f"{100 * held['score', own]:.1f} / {100 * held['difference', own]:.1f}" for own in METRICS]
        rows.append([str(sites), str(size_spread), f"{minority:.0%}", *cells])
    print(f"Percent of {repeats:,} intervals that hold: score / difference\n{aligned(rows)}")


if __name__ == "__main__":
    main()
