import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from lightning_unreliable.analysis import predictions_table
from lightning_unreliable.analysis.seeds import (
    mean_accuracy,
    mean_site_accuracy,
    paired_difference,
    paired_site_difference,
    tally,
)


def scores(hits, seed=0, trials=20):
    """A tally of equal sites, of which the first half have one label."""
    sites = np.arange(len(hits))
    return pd.DataFrame(
        {"seed": seed, "site": sites, "label": sites < len(hits) / 2, "trials": trials, "hits": hits}
    )


def simulated(rng, seeds, seed_sd):
    """56 sites of unequal size and difficulty, of which each seed scores a quarter. The true accuracy is 0.6."""
    sizes, ease, rows = rng.lognormal(3, 1, 56), rng.normal(0.6, 0.15, 56), []
    for seed in range(seeds):
        luck, lean = rng.normal(0, seed_sd), rng.normal(0, 0.05)
        for label in (0, 1):
            sites = rng.choice(28, 7, replace=False) + 28 * label
            trials = np.ceil(200 * sizes[sites] / sizes[sites].sum()).astype(int)
            hits = rng.binomial(trials, (ease[sites] + luck + lean * (-1) ** label).clip(0, 1))
            rows += [(seed, site, label, *own) for site, *own in zip(sites, trials, hits, strict=True)]
    return pd.DataFrame(rows, columns=["seed", "site", "label", "trials", "hits"])


def test_a_tally_counts_labelled_articles_by_site_and_keeps_those_without_one_apart():
    articles = pa.table({"id": [*"abcde"], "site": ["x", "x", None, None, "x"], "label": [*"ppqq", None]})
    table = predictions_table(articles, np.eye(2)[[0, 1, 1, 1, 0]], ["p", "q"])
    counted = tally({3: table})
    assert sorted(zip(counted["trials"], counted["hits"], strict=True)) == [(1, 1), (1, 1), (2, 1)]
    assert mean_accuracy(counted).mean == 0.75


def test_one_seed_has_the_textbook_interval_of_a_stratified_sample():
    hits = np.random.default_rng(0).integers(8, 18, 12)
    error = np.sqrt(sum(half.var(ddof=1) / 6 for half in np.split(hits / 20, 2))) / 2
    found = mean_accuracy(scores(hits))
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 11, hits.mean() / 20, error))
    assert found.sd is None


def test_scoring_the_same_sites_again_does_not_narrow_the_interval():
    hits = np.random.default_rng(0).integers(8, 18, 12)
    once, often = (
        mean_accuracy(pd.concat([scores(hits, seed) for seed in range(n)], ignore_index=True)) for n in (1, 9)
    )
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_seeds_that_differ_on_alike_sites_give_the_t_interval_over_seeds():
    levels = np.array([10, 14, 11, 17])
    found = mean_accuracy(
        pd.concat([scores([n] * 8, seed) for seed, n in enumerate(levels)], ignore_index=True)
    )
    assert (found.low, found.high) == pytest.approx(
        stats.t.interval(0.95, 3, levels.mean() / 20, stats.sem(levels / 20))
    )
    assert found.sd == pytest.approx(np.std(levels / 20, ddof=1))


def test_intervals_hold_where_those_over_seeds_do_not():
    rng = np.random.default_rng(0)
    found = [mean_accuracy(simulated(rng, seeds=10, seed_sd=0.01)) for _ in range(200)]
    assert 0.91 <= np.mean([own.low < 0.6 < own.high for own in found]) <= 0.99
    assert np.mean([abs(own.mean - 0.6) < stats.t.ppf(0.975, 9) * own.sd / 10**0.5 for own in found]) < 0.87


def test_what_two_models_share_cancels_in_their_difference():
    first = pd.concat([scores(np.arange(12) + 2 * seed, seed) for seed in range(3)], ignore_index=True)
    found = paired_difference(first.assign(hits=first["hits"] + 1), first)
    assert (found.mean, found.low, found.high) == pytest.approx((0.05, 0.05, 0.05))


def test_a_difference_uses_only_the_seeds_that_both_models_have():
    both = pd.concat([scores([10] * 4, 0), scores([20] * 4, 1)], ignore_index=True)
    found = paired_difference(both, scores([8] * 4, 0))
    assert (found.mean, found.seeds) == (pytest.approx(0.1), 1)
    assert paired_difference(scores([8] * 4, 1), scores([8] * 4, 0)) is None


def test_votes_that_are_all_right_do_not_claim_certainty():
    votes = pd.concat([scores([1] * 10, seed, trials=1) for seed in range(5)], ignore_index=True)
    wilson = stats.binomtest(10, 10).proportion_ci(method="wilson")
    assert mean_site_accuracy(votes).low == pytest.approx(wilson.low)
    assert paired_site_difference(votes, votes).high == pytest.approx(1 - wilson.low)


def test_one_site_gives_no_interval():
    assert mean_accuracy(scores([7])).low is None
