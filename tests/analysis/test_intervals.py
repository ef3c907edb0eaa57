import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics as reference

from lightning_unreliable import analysis
from lightning_unreliable.analysis import difference_over_seeds, over_seeds
from lightning_unreliable.analysis.intervals import MARGIN


def predictions(hits, trials=20, sites=None, labels=None, outlets=None):
    """Sites with so many right answers out of so many. By default, the first half have one label."""
    sites = np.arange(len(hits)) if sites is None else sites
    labels = np.arange(len(hits)) >= len(hits) / 2 if labels is None else np.array(labels, bool)
    trials = np.broadcast_to(trials, len(hits))
    right = np.concatenate([np.arange(size) < own for own, size in zip(hits, trials, strict=True)])
    label = np.repeat(labels, trials).astype(int)
    articles = pa.table({"site": np.repeat(sites, trials), "label": label})
    return analysis.predictions_table(
        articles, np.eye(2)[np.where(right, label, 1 - label)], "01", outlets or {}
    )


def tally(*args, **kwargs):
    return analysis.score(predictions(*args, **kwargs), intervals=False).tally


def test_one_seed_of_a_study_has_the_interval_of_its_run():
    scores = analysis.score(predictions([3, 19, 8, 14, 20, 11, 2, 17, 18, 16], trials=range(20, 70, 5)))
    assert {"balanced_accuracy", "site_accuracy", "worst_sites_accuracy"} <= scores.tally.keys()
    for name in scores.tally:
        assert over_seeds({4: scores.tally}, name).named(name).items() <= scores.metrics.items()


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("accuracy", reference.accuracy_score),
        ("balanced_accuracy", reference.balanced_accuracy_score),
        ("macro_f1", lambda *args, **kwargs: reference.f1_score(*args, **kwargs, average="macro")),
        ("mcc", reference.matthews_corrcoef),
    ],
)
def test_an_outlets_pull_is_what_scikit_learn_loses_without_it(name, metric):
    rng = np.random.default_rng(0)
    site = rng.choice(30, 1500, p=rng.dirichlet(np.full(30, 5)))
    label = np.minimum(site % 4, 2)
    predicted = np.where(
        rng.random(1500) < rng.uniform(0.3, 0.9, 30)[site], label, rng.integers(3, size=1500)
    )
    table = analysis.predictions_table(pa.table({"site": site, "label": label}), np.eye(3)[predicted], "012")
    found = analysis.score(table).tally[name]
    for outlet, pull in list(zip(found.outlets.to_pylist(), found.pull, strict=True))[:10]:
        kept = site != int(outlet)
        weights = kept * (np.bincount(label) / np.bincount(label, kept))[label]  # each label keeps its weight
        assert pull == pytest.approx(
            found.value - metric(label, predicted, sample_weight=weights), rel=0.03, abs=5e-5
        )


def test_a_difference_has_the_t_interval_of_the_jackknife_and_bonferronis_correction():
    first, second = np.random.default_rng(0).integers(8, 18, (2, 12))
    gains = (first - second) / 20
    variance = MARGIN * sum(half.var(ddof=1) / 5 for half in np.split(gains, 2)) / 4
    for comparisons in (1, 6):
        found = difference_over_seeds({0: tally(first)}, {0: tally(second)}, "accuracy", comparisons)
        expected = stats.t.interval(1 - 0.05 / comparisons, 11, gains.mean(), variance**0.5)
        assert (found.low, found.high) == pytest.approx(expected)


def test_an_outlets_sites_count_as_one():
    hits = np.array([3, 19, 8, 14, 20, 11, 2, 17])
    whole = over_seeds({0: tally(2 * hits, trials=40)}, "accuracy")
    halves = tally(hits.repeat(2), outlets={str(site): str(site // 2) for site in range(16)})
    assert vars(over_seeds({0: halves}, "accuracy")) == pytest.approx(vars(whole))
    assert over_seeds({0: halves}, "site_accuracy").sites == 8


@pytest.mark.parametrize("right", [0, 7, 10])
def test_the_site_vote_has_wilsons_interval_however_often_the_same_sites_are_scored(right):
    votes, wilson = (
        tally([1] * right + [0] * (10 - right), trials=1),
        stats.binomtest(right, 10).proportion_ci(method="wilson"),
    )
    for seeds in (1, 5):
        found = over_seeds(dict.fromkeys(range(seeds), votes), "site_accuracy")
        assert (found.low, found.high) == pytest.approx(wilson)
    assert difference_over_seeds({0: votes}, {0: votes}, "site_accuracy").high == pytest.approx(
        0.2775, abs=1e-4
    )


def test_scoring_the_same_sites_again_does_not_narrow_the_interval():
    once, often = (
        over_seeds(dict.fromkeys(range(n), tally([3, 19, 8, 14, 20, 11])), "accuracy") for n in (1, 9)
    )
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_seeds_that_differ_on_alike_sites_give_the_t_interval_over_seeds():
    levels = np.array([10, 14, 11, 17])
    ours, theirs = (
        {seed: tally([n] * 8) for seed, n in enumerate(levels)},
        dict.fromkeys(range(9), tally([10] * 8)),
    )
    found, gains = difference_over_seeds(ours, theirs, "accuracy"), levels / 20 - 0.5
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 3, gains.mean(), stats.sem(gains)))
    assert (found.sd, found.seeds) == (pytest.approx(gains.std(ddof=1)), 4)
    assert difference_over_seeds({1: ours[1]}, {0: theirs[0]}, "accuracy") is None


def test_one_outlet_gives_no_interval_and_a_labels_only_outlet_a_wide_one():
    assert over_seeds({0: tally([7])}, "accuracy").low is None
    found = over_seeds({0: tally([18, 17, 18, 19, 10], labels=[0, 0, 0, 0, 1])}, "balanced_accuracy")
    assert found.high - found.low > 0.5


def test_intervals_hold_over_seeds_that_each_score_a_quarter_of_the_sites():
    rng, held = np.random.default_rng(0), []
    for _ in range(60):
        sizes, ease, tallies = rng.lognormal(3, 1, 56), rng.normal(0.6, 0.15, 56), {}
        for seed in range(5):
            sites = np.r_[rng.choice(28, 7, replace=False), 28 + rng.choice(28, 7, replace=False)]
            trials = np.ceil(300 * sizes[sites] / sizes[sites].sum()).astype(int)
            tallies[seed] = tally(
                rng.binomial(trials, (ease[sites] + rng.normal(0, 0.03)).clip(0, 1)), trials, sites
            )
        found = over_seeds(tallies, "balanced_accuracy")
        held.append(found.low < 0.6 < found.high)
    assert np.mean(held) >= 0.93


def test_intervals_hold_in_cross_validations_that_train_a_model_in_each_fold():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "intervals.py"))
    held = benchmark["coverage"](benchmark["World"](sites=55, size_spread=1.4, minority=0.3), repeats=200)
    for kind in ("score", "difference"):
        assert 0.93 <= held[kind, "balanced_accuracy"] <= 0.98
    assert min(held.values()) >= 0.9
