"""Would more sites or more articles help? The paper's first advice, measured on this corpus."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lightning_unreliable.analysis import Estimate, Tally, difference_over_seeds, over_seeds
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.scores import BALANCED, size_in_words, tally_of
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import FOLDED, Size
from lightning_unreliable.probes import LogisticProbe
from lightning_unreliable.splits import site_folds
from lightning_unreliable.text.words import in_threads

# All for one class.
SITES = (2, 4, 8, 16)
LEAST_ARTICLES = 32
MOST_ARTICLES = 240

TIMES_THE_ARTICLES = (4, 3, 2)
TEST_ARTICLES = 1500
DRAWS = 2


@dataclass(frozen=True)
class Point:
    """A training set's size, and the balanced accuracy that it gives on unseen sites."""

    sites: int
    """For each class. A site with several labels can serve several classes."""
    articles: int
    accuracy: Estimate


@dataclass(frozen=True)
class Growth:
    curve: list[Point]
    """The same number of articles from more and more sites."""
    larger: Point | None
    """More articles from as many sites as the last point of the curve has."""
    from_sites: Estimate
    from_articles: Estimate | None
    tested: Size

    @property
    def answer(self) -> str:
        sites, articles = (
            bool(own and own.clear and own.mean > 0) for own in (self.from_sites, self.from_articles)
        )
        return {
            (True, True): "More sites would help, and so would more articles.",
            (True, False): "More sites would help.",
            (False, True): "More articles would help.",
            (False, False): "This corpus does not show whether more sites or more articles would help.",
        }[sites, articles]

    def __str__(self) -> str:
        first, last = self.curve[0], self.curve[-1]
        words = (
            f"{self.answer} Trained on {first.articles:,} articles, TF-IDF scores {first.accuracy.mean:.0%} on "
            f"unseen sites if they come from {first.sites} sites a class, and {last.accuracy.mean:.0%} if from "
            f"{last.sites} ({_gain(self.from_sites)})."
        )
        if self.larger and self.from_articles:
            words += (
                f" With {self.larger.articles:,} articles from {last.sites} sites a class, it scores "
                f"{self.larger.accuracy.mean:.0%} ({_gain(self.from_articles)})."
            )
        return f"{words} Each score is on {size_in_words(self.tested)}."

    def as_json(self) -> dict[str, Any]:
        points = [*self.curve, *filter(None, [self.larger])]
        return {
            "answer": str(self),
            "points": [
                {"sites_per_class": p.sites, "articles": p.articles} | p.accuracy.named("accuracy")
                for p in points
            ],
            **self.from_sites.named("gain_from_sites"),
            **(self.from_articles.named("gain_from_articles") if self.from_articles else {}),
            "test_articles": self.tested.articles,
            "test_sites": self.tested.sites,
        }


def _gain(gain: Estimate) -> str:
    low, high = (100 * (end or 0) for end in (gain.low, gain.high))
    return f"{100 * gain.mean:+z.1f} points, 95% interval {low:z.1f} to {high:z.1f}"


def measure_growth(evidence: Evidence) -> Growth:
    """Train on equal shares of a few outlets of each class, and test on the folds of `site_fold`."""
    if lack := "A brief audit leaves this out." if evidence.brief else evidence.lack(FOLDED):
        raise InputError(lack)
    probes, folds = evidence.probes, evidence.result(FOLDED).manifests[0]["options"]["folds"]
    corpus, counts = probes.corpus, probes.counts(evidence.inputs[-1])
    frame = corpus.table.select(["site", "label"]).to_pandas().assign(fold=site_folds(corpus, folds))
    frame = frame.assign(outlet=frame.site.map(corpus.outlets)).loc[evidence.originals(corpus)].dropna()
    test = frame[:TEST_ARTICLES]
    # For each fold and class, the rows of each outlet that it may train on.
    pools = {
        fold: [
            [
                own.index.to_numpy()
                for _, own in frame[(frame.fold != fold) & (frame.label == label)].groupby("outlet")
            ]
            for label in corpus.classes
        ]
        for fold in np.unique(test.fold)
    }
    plan = _plan([np.array([len(rows) for rows in pool], int) for own in pools.values() for pool in own])

    def measure(point: tuple[int, int]) -> dict[int, Tally]:
        (sites, each), rng, rows, probabilities = point, np.random.default_rng(0), [], []
        for fold, own in list(pools.items()) * DRAWS:
            large = [[rows[:each] for rows in pool if len(rows) >= each] for pool in own]
            train = np.concatenate([rng.choice(pool, sites, replace=False) for pool in large], axis=None)
            probe = LogisticProbe.fit(counts[train], frame.label[train].to_numpy())
            rows.append(test.index[test.fold == fold].to_numpy())
            probabilities.append(probe.probabilities(counts[rows[-1]]))
        return tally_of(probes, np.concatenate(rows), np.concatenate(probabilities))

    with threadpool_limits(1):
        tallies = list(in_threads(measure, plan, "training on fewer sites"))
    classes, on_curve = len(corpus.classes), len({sites for sites, _ in plan})
    points = [
        Point(sites, classes * sites * each, accuracy)
        for (sites, each), tally in zip(plan, tallies, strict=True)
        if (accuracy := over_seeds(tally, BALANCED))
    ]
    from_sites = difference_over_seeds(tallies[on_curve - 1], tallies[0], BALANCED)
    if not from_sites:
        raise InputError("The test articles are all of one class.")
    larger = points[-1] if len(plan) > on_curve else None
    from_articles = difference_over_seeds(tallies[-1], tallies[-2], BALANCED) if larger else None
    return Growth(points[:on_curve], larger, from_sites, from_articles, Size(len(test), test.site.nunique()))


def _plan(pools: list[np.ndarray]) -> list[tuple[int, int]]:
    """The outlets of each class and the articles of each outlet, for each point that every pool can fill."""

    def can_fill(sites: int, each: int) -> bool:
        return all((sizes >= each).sum() >= sites for sizes in pools)

    def curve(total: int) -> list[tuple[int, int]]:
        # With one outlet to spare, so that the draws differ.
        return [(sites, total // sites) for sites in SITES if can_fill(sites + 1, total // sites)]

    # The most articles that still allow the longest curve.
    plan = max(map(curve, range(MOST_ARTICLES, LEAST_ARTICLES - 1, -SITES[-1])), key=len)
    if len(plan) < 2:
        raise InputError(
            f"Each class needs {SITES[1] + 1} sites of several articles besides those that are tested."
        )
    sites, each = plan[-1]
    return plan + [(sites, times * each) for times in TIMES_THE_ARTICLES if can_fill(sites, times * each)][:1]
