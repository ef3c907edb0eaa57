import numpy as np
import pytest

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.splits import split_corpus

COLUMNS = {
    "recovery": {"site": "publisher", "label": "reliability", "body": "body_text", "date": "publish_date"},
    "fakeddit": {"site": "subreddit", "label": "2_way_label", "date": "created_utc"},
    "tables/FA-KES-Dataset.csv": {"title": "article_title", "site": "source", "label": "labels"},
    "fakenewsnet/csv": None,
}


def manifests(real_data, name, strategy, seeds=15):
    corpus = read_corpus(real_data / name, COLUMNS[name])
    return [split_corpus(corpus, strategy, seed).manifest for seed in range(seeds)]


@pytest.mark.parametrize("name", COLUMNS)
def test_every_seed_splits_by_site_and_accounts_for_every_article(real_data, name):
    for manifest in manifests(real_data, name, "site"):
        kept = sum(part["articles"] for part in manifest["parts"].values())
        left_out = sum(sum(counts.values()) for counts in manifest["left_out"].values())
        assert kept + left_out == manifest["corpus"]["articles"]
        assert manifest["overlap"]["test"]["sites"] == manifest["overlap"]["test"]["copies"] == 0


@pytest.mark.parametrize(
    ("strategy", "part", "least"), [("time", "test", 40), ("site", "seen", 60), ("site_time", "test", 60)]
)
def test_recovery_leaves_enough_articles_despite_its_crowded_week(real_data, strategy, part, least):
    assert (
        min(each["parts"][part]["articles"] for each in manifests(real_data, "recovery", strategy)) >= least
    )


def test_random_labels_on_fakeddits_few_subreddits_stay_near_chance(real_data):
    agreement = [
        each["details"]["agreement_with_gold"] for each in manifests(real_data, "fakeddit", "random_label")
    ]
    assert np.abs(np.subtract(agreement, 0.52)).max() < 0.06
