from collections import Counter

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_predict

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.debias import DebiasOptions, training_weights
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import SiteKFold, load_split, save_split, site_folds
from lightning_unreliable.splits.dealing import deal_folds
from tests.splits.test_strategies import articles, corpora, corpus_of, replaced, seeds, split_of


@settings(max_examples=8)
@given(corpora, seeds, st.sampled_from([2, 5, 7]))
def test_the_folds_test_each_article_once_and_leak_nothing(corpus, seed, folds):
    tested, seen = Counter(), Counter()
    for fold in range(folds):
        split, parts = split_of(corpus, "site_fold", seed, folds=folds, fold=fold)
        train, val, test, kept = parts.values()
        assert list(parts) == ["train", "val", "test", "seen"]
        for one, other in ((train, val), (train, test), (val, test)):
            assert set(one.site).isdisjoint(other.site)
            assert set(one.title).isdisjoint(other.title)
        assert set(kept.site) <= set(train.site)
        assert set(kept.title).isdisjoint(train.title)
        assert 0.02 < len(kept) / len(train) < 0.08
        reasons = {"no site", "copy of a test article", "copy of a training article"}
        assert split.manifest["left_out"].keys() <= reasons
        assert set(split.parts["test"]) == set(np.flatnonzero(site_folds(corpus, folds, seed) == fold))
        tested.update(test.id)
        seen.update(kept.id)
    assert tested == Counter(corpus.table.to_pandas().dropna(subset="site").id)
    assert set(seen.values()) == {1}


def test_without_val_and_seen_train_is_all_else_less_the_copies_of_the_same_test():
    corpus = corpus_of()
    _, usual = split_of(corpus, "site_fold", 3, fold=2)
    _, plain = split_of(corpus, "site_fold", 3, fold=2, val_share=0, seen_size=0)
    assert list(plain) == ["train", "test"]
    assert plain["test"].equals(usual["test"])
    rows = corpus.table.to_pandas().dropna(subset="site")
    assert set(plain["train"].id) == set(rows.id[~rows.title.isin(plain["test"].title)])
    assert len(split_of(corpus, "site_fold", seen_size=10)[1]["seen"]) == 10


@given(seeds)
def test_val_holds_about_its_share_of_each_class(seed):
    _, parts = split_of(corpus_of(), "site_fold", seed, seen_size=0)
    val, train = (parts[name].label.value_counts() for name in ("val", "train"))
    assert (val / (val + train)).between(0.05, 0.16).all()


def test_one_outlet_a_fold_tests_one_class_and_is_stored(tmp_path):
    corpus = corpus_of(sites=9, size=600)
    found = [split_of(corpus, "site_fold", folds=9, fold=fold) for fold in np.arange(9)]
    assert sorted(parts["test"].site.unique().item() for _, parts in found) == [
        f"outlet{i}" for i in range(9)
    ]
    save_split(found[0][0], corpus, tmp_path)
    assert load_split(tmp_path, corpus).summary() == found[0][0].summary()


def test_all_folds_train_on_every_site():
    corpus = corpus_of()
    split, parts = split_of(corpus, "site_fold", fold="all", val_share=0)
    assert list(parts) == ["train"]
    assert len(parts["train"]) == len(corpus) - corpus.table["site"].null_count
    assert "all folds" in split.summary()
    assert list(split_of(corpus, "site_fold", fold="all")[1]) == ["train", "val"]


def test_the_deal_is_nearly_as_even_as_scikit_learns_and_changes_with_the_seed():
    sizes = np.random.default_rng(0).lognormal(3, 1, 60).astype(int) + 1
    label = np.arange(60) % 2
    counts = np.eye(2, dtype=int)[label] * sizes[:, None]
    deals = [deal_folds(counts, 5, np.random.default_rng(seed)) for seed in range(10)]

    def largest_share(deal):
        return (np.eye(5)[deal].T @ counts / counts.sum(axis=0)).max()

    groups, reference = np.arange(60).repeat(sizes), np.empty(60, int)
    for fold, (_, test) in enumerate(StratifiedGroupKFold(5).split(groups, label[groups], groups)):
        reference[groups[test]] = fold
    assert max(map(largest_share, deals)) < largest_share(reference) + 0.03
    together = [deal[:, None] == deal for deal in deals]
    assert (together[0] & together[1]).sum() < 0.4 * together[0].sum()


@pytest.mark.parametrize("options", [{}, {"site_balance": 0.5, "giveaway_ngrams": 3}])
def test_the_classes_weigh_the_same(options):
    split, parts = split_of(corpus_of(), "site_fold")
    weights = pd.Series(training_weights(corpus_of(), split, DebiasOptions(**options)))
    assert list(weights.groupby(parts["train"].label).sum()) == pytest.approx([len(weights) / 2] * 2)


@pytest.mark.parametrize(
    ("sites", "options", "message"),
    [
        (36, {"folds": 1}, "folds .*from 2"),
        (36, {"folds": 37}, "36 outlets.*folds=36"),
        (36, {"fold": 5}, "from 0 to 4, not 5"),
        (36, {"fold": "last"}, "or all"),
        (36, {"balance": True}, "not to the site_fold"),
        (2, {"folds": 2}, "needs 2 for each class"),
        (4, {"folds": 2}, "val_share.*set it to 0"),
    ],
)
def test_folds_that_cannot_be_made_name_the_remedy(sites, options, message):
    corpus = read_corpus(
        replaced(articles(size=360), site=(f"s{i % sites}" for i in range(360)), label="ab" * 180)
    )
    with pytest.raises(InputError, match=message):
        split_of(corpus, "site_fold", **options)


def test_the_splitter_gives_the_strategys_folds_from_names_or_urls():
    corpus = read_corpus(articles().drop_null())
    rows = corpus.table.to_pandas()
    urls = [f"https://{site}.{'com' if at % 2 else 'co.uk'}/{at}" for at, site in enumerate(rows.site)]
    for fold, (train, test) in enumerate(SiteKFold(4, 7).split(rows, rows.label, rows.site)):
        assert np.array_equal(test, np.flatnonzero(site_folds(corpus, 4, 7) == fold))
        assert sorted([*train, *test]) == list(range(len(rows)))
    for train, test in SiteKFold().split(rows, rows.label, urls):
        assert set(rows.site[train]).isdisjoint(rows.site[test])


def test_the_splitter_serves_as_cv_with_and_without_metadata_routing():
    x, y, groups = np.zeros((40, 1)), np.arange(40) % 2, np.arange(40) % 10
    assert len(cross_val_predict(DummyClassifier(), x, y, groups=groups, cv=SiteKFold())) == 40
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(DummyClassifier(), {"strategy": ["prior"]}, cv=SiteKFold(3))
        assert search.fit(x, y, groups=groups).n_splits_ == 3


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (None, "pass them as groups"),
        (["a", None, "https://bit.ly/x"], "2 of the groups name no site"),
        (["CNN", "cnn.com", "cnn.de"], "1 outlet, .*n_splits"),
    ],
)
def test_the_splitter_refuses_groups_that_it_cannot_keep_apart(groups, message):
    with pytest.raises(InputError, match=message):
        list(SiteKFold(2).split([0, 0, 0], groups=groups))
