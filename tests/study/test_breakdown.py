import math
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from lightning_unreliable.analysis import predictions_table
from lightning_unreliable.analysis.months import accuracy_by_month
from lightning_unreliable.analysis.site_size import accuracy_by_site_size, subsampled_votes, vote_curve
from lightning_unreliable.study.words import SMOOTHING, outcome_words


def predictions(right, **columns):
    """Articles labelled a, each of which gets the probability `right` for it."""
    right = np.asarray(right, float)
    articles = {"id": [f"{n:04}" for n in range(len(right))], "label": ["a"] * len(right), **columns}
    return predictions_table(pa.table(articles), np.column_stack([right, 1 - right]), ["a", "b"])


def test_months_of_different_years_stay_apart_and_undated_articles_are_left_out():
    days = [date(2019, 1, 1), date(2019, 1, 31), date(2019, 1, 9), date(2020, 1, 1), None]
    months = accuracy_by_month(predictions([1, 0, 0, 1, 1], date=days, label=[*"aabaa"]))
    assert [str(month)[:7] for month in months["month"]] == ["2019-01", "2020-01"]
    assert months.drop(columns="month").to_numpy().tolist() == [[3, 2 / 3, 2 / 3], [1, 1, 1]]
    assert accuracy_by_month(predictions([1])).empty


def test_sites_fall_into_bands_by_how_many_articles_vote():
    sites = ["one"] + ["four"] * 4 + ["two"] * 2 + ["five"] * 5 + [None]
    bands = accuracy_by_site_size(predictions([1] * 5 + [0] * 8, site=sites))
    assert bands.to_numpy().tolist() == [["1", 1, 1], ["2-4", 2, 0.5], ["5-9", 1, 0]]


def test_subsampled_votes_follow_the_hypergeometric_law():
    table = predictions([0.9] * 13 + [0.1] * 7 + [0.9] * 3, site=["large"] * 20 + ["small"] * 3)
    found = subsampled_votes(table, [1, 3, 7, 15], draws=4000)
    assert list(found.index) == ["large"]
    exact = [stats.hypergeom.sf(size // 2, 20, 13, size) for size in (1, 3, 7, 15)]
    assert found.loc["large"].tolist() == pytest.approx([*exact, 1], abs=0.025)


@pytest.mark.parametrize(("right", "verdict"), [([0.9, 0.4], 1), ([0.6, 0.1], 0), ([0.51, 0.51, 0.0], 1)])
def test_a_sample_votes_by_the_rule_of_the_site_vote(right, verdict):
    found = subsampled_votes(predictions(right, site=["x"] * len(right)), [len(right)])
    assert found.loc["x"].tolist() == [verdict, verdict]


def test_the_articles_needed_are_those_that_the_vote_takes_to_settle():
    table = predictions(([1] * 160 + [0] * 40) * 8, site=np.repeat([*"abcdefgh"], 200))
    curve = vote_curve({0: table, 1: table})
    # With 80% right, a vote of 7 is right 96.9% of the time, and one of 15 99.7%; 10 often ties.
    assert curve.needed in (10, 15)
    assert (curve.sites, curve.whole) == (8, 1)
    assert vote_curve({0: predictions([1, 1], site=["a", "b"])}) is None


def test_words_are_ranked_by_pmi_and_an_article_counts_once_however_many_seeds_score_it():
    titles = ["the football today"] * 12 + ["election today"] * 7 + ["zebra today"]
    table = predictions([1] * 13 + [0] * 7)
    corpus = pa.table({"id": table["id"], "site": ["x", "y"] * 10, "title": titles})
    words = outcome_words({0: table, 1: table}, corpus)
    assert words[["outcome", "word", "articles", "sites"]].to_numpy().tolist() == [
        ["right", "football", 12, 2],
        ["wrong", "election", 7, 2],
    ]
    assert words["pmi"][1] == pytest.approx(math.log((6 + SMOOTHING * 0.35) / (7 + SMOOTHING) / 0.35))
    assert outcome_words({0: predictions([1] * 20)}, corpus).empty
