import datetime
import json
from collections import Counter
from functools import cache
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import STRATEGIES, SplitOptions, options_for, split_corpus
from lightning_unreliable.splits.dealing import deal_parts

DRAWN = [name for name in STRATEGIES if name not in ("given", "site_fold")]
CLEAN = ["site", "time", "site_time"]
START = datetime.date(2020, 1, 1)
seeds = st.integers(0, 2**32 - 1)


def articles(seed=0, size=2400, sites=36, classes="ab", mixed=0.0, days=90):
    """Unequal sites and classes, with copies, and articles that lack a site or a date."""
    rng = np.random.default_rng(seed)
    site = rng.choice(sites, size, p=rng.dirichlet(np.full(sites, 3.0)))
    label = np.where(
        rng.random(size) < mixed, rng.integers(len(classes), size=size), site % (len(classes) + 1)
    )
    text = np.where(rng.random(size) < 0.06, rng.integers(size, size=size), np.arange(size))
    dates = np.datetime64(START) + rng.integers(days, size=size).astype("timedelta64[D]")
    return pa.table(
        {
            "id": [f"n{i}" for i in range(size)],
            "title": [f"story{i} word{i} more{i}" for i in text],
            "site": pa.array([f"outlet{i}" for i in site], mask=rng.random(size) < 0.02),
            "date": pa.array(dates, mask=rng.random(size) < 0.02),
            "label": [classes[i % len(classes)] for i in label],
        }
    )


def replaced(table, **columns):
    return pa.table(table.to_pydict() | {name: list(values) for name, values in columns.items()})


@cache
def corpus_of(**arguments):
    return read_corpus(articles(**arguments))


corpora = st.sampled_from([{}, {"seed": 1, "classes": "abc"}, {"seed": 2, "mixed": 0.3}]).map(
    lambda a: corpus_of(**a)
)


def split_of(corpus, strategy, seed=0, **options):
    split = split_corpus(corpus, strategy, seed, SplitOptions(**options))
    return split, {part: split.table(corpus, part).to_pandas() for part in split.parts}


@pytest.mark.parametrize("strategy", DRAWN)
@given(corpora, seeds, st.booleans())
def test_every_article_is_in_one_part_or_counted_as_left_out(strategy, corpus, seed, balance):
    split, parts = split_of(corpus, strategy, seed, balance=balance)
    assert list(parts) == ["train", "val", "test", *["seen"] * strategy.startswith("site")]
    ids = [name for part in parts.values() for name in part.id]
    assert len(ids) == len(set(ids))
    counted = sum(map(Counter, split.manifest["left_out"].values()), Counter())
    for name, part in parts.items():
        recorded = split.manifest["parts"][name]
        assert recorded["labels"] == Counter(part.label)
        assert recorded["sites"] == Counter(part.site.dropna())
        assert recorded["last_date"] == str(part.date.dropna().max())
        assert part.id.is_monotonic_increasing
        assert (len(set(recorded["labels"].values())) == 1) or not balance
        counted += Counter(part.label)
    assert counted == Counter(split.labels)
    assert balance or "subsampled to balance the classes" not in split.manifest["left_out"]
    assert json.loads(json.dumps(split.manifest, allow_nan=False)) == split.manifest


@pytest.mark.parametrize("strategy", ["site", "site_time"])
@given(corpora, seeds)
def test_held_out_sites_are_disjoint_and_seen_sites_are_in_train(strategy, corpus, seed):
    _, parts = split_of(corpus, strategy, seed)
    assert all(part.site.notna().all() for part in parts.values())
    for one, other in combinations(["train", "val", "test"], 2):
        assert set(parts[one].site).isdisjoint(parts[other].site)
    assert set(parts["seen"].site) <= set(parts["train"].site)


@given(corpora, seeds, st.integers(0, 5))
def test_evaluation_days_follow_training_days_after_the_gap(corpus, seed, gap):
    _, by_time = split_of(corpus, "time", seed, gap_days=gap)
    _, by_both = split_of(corpus, "site_time", seed, gap_days=gap)
    orders = [(by_time["train"], by_time["val"]), (by_time["val"], by_time["test"])]
    for early, late in orders + [(by_both["train"], by_both[part]) for part in ("val", "test", "seen")]:
        assert (min(late.date) - max(early.date)).days > gap


@pytest.mark.parametrize("strategy", CLEAN)
@given(corpora, seeds)
def test_clean_strategies_remove_and_count_copies_of_training_articles(strategy, corpus, seed):
    split, parts = split_of(corpus, strategy, seed)
    trained = set(parts.pop("train").title)
    assert all(trained.isdisjoint(part.title) for part in parts.values())
    assert "copy of a training article" in split.manifest["left_out"]


def test_near_copies_are_removed_unless_the_threshold_is_1():
    table = articles(size=600)
    stories = [" ".join(f"s{i % 400}w{j}" for j in range(60)) + f" via{i}" for i in range(600)]
    corpus = read_corpus(replaced(table, body=stories))

    def leaked(**options):
        _, parts = split_of(corpus, "site", **options)
        return set.intersection(*({body.split()[0] for body in parts[p].body} for p in ("train", "test")))

    assert not leaked()
    assert leaked(copy_threshold=1.0)


def test_the_random_split_keeps_its_copies_and_reports_its_overlap():
    split, parts = split_of(corpus_of(), "random", balance=False)
    train, test = parts["train"], parts["test"]
    assert [len(part) for part in parts.values()] == pytest.approx([1920, 240, 240], abs=2)
    sites, days = (test[name][test[name].isin(train[name].dropna())] for name in ("site", "date"))
    assert split.manifest["overlap"]["test"] == {
        "sites": sites.nunique(),
        "articles_of_shared_sites": len(sites),
        "days": days.nunique(),
        "articles_of_shared_days": len(days),
        "copies": test.title.isin(train.title).sum(),
    }
    assert split.manifest["overlap"]["test"]["copies"] > 0


def test_overlap_that_cannot_be_known_is_unknown():
    split, _ = split_of(read_corpus(articles().select(["title", "label"])), "random")
    assert split.manifest["overlap"]["val"]["sites"] == split.manifest["overlap"]["val"]["days"] == "unknown"


@pytest.mark.parametrize("strategy", DRAWN)
@pytest.mark.parametrize("dropped", [[], ["id"]])
def test_a_split_depends_on_the_seed_and_not_on_row_order(strategy, dropped):
    table = articles().drop_columns(dropped)
    one, other = read_corpus(table), read_corpus(table.take(np.random.default_rng(0).permutation(len(table))))
    (split, parts), (again, same) = split_of(one, strategy, 7), split_of(other, strategy, 7)
    assert split.manifest == again.manifest
    assert all(parts[name].equals(same[name]) for name in parts)
    assert split.digest != split_corpus(one, strategy, 8).digest


@given(seeds)
def test_sites_are_dealt_50_25_25_within_each_label_with_a_tenth_of_each_class(seed):
    corpus = corpus_of()
    _, parts = split_of(corpus, "site", seed, balance=False, seen_size=0)
    everything = corpus.table.to_pandas().dropna(subset="site").groupby("label")
    for part, share in zip(parts.values(), (0.5, 0.25, 0.25), strict=True):
        assert (part.groupby("label").site.nunique() == share * everything.site.nunique()).all()
        assert (part.groupby("label").size() >= 0.09 * everything.size()).all()  # a few copies are gone


def test_large_sites_are_not_pinned_to_train_and_hopeless_deals_take_the_best():
    def deals(sizes):
        counts = np.array(sizes)[:, None]
        needs = [(part, counts, 1) for part in range(3)]
        return np.array(
            [deal_parts(counts, (0.5, 0.25, 0.25), needs, np.random.default_rng(s)) for s in range(30)]
        )

    assert set(deals([400, *[60] * 11])[:, 0]) == {0, 1, 2}
    assert all(len(set(deal[:3])) == 3 for deal in deals([1000, 30, 30, 1, 1]))


def test_three_sites_a_class_are_enough_with_any_number_of_classes():
    corpus = read_corpus(
        replaced(articles(), site=(f"s{i % 36}" for i in range(2400)), label="abcdefghijkl" * 200)
    )
    for seed in range(5):
        parts = split_corpus(corpus, "site", seed).manifest["parts"]
        assert [len(part["sites"]) for part in parts.values()] == [12] * 4


@pytest.mark.parametrize("strategy", ["site", "site_time"])
@pytest.mark.parametrize("balance", [True, False])
def test_the_seen_part_keeps_to_its_size(strategy, balance):
    split, _ = split_of(corpus_of(), strategy, seen_size=80, balance=balance)
    assert 60 <= len(split.parts["seen"]) <= 80


@pytest.mark.parametrize("days", [200, 5000])
def test_time_cuts_are_counted_after_balancing(days):
    table = articles(size=6000, days=days).drop_null()
    late = [(day - START).days > days / 2 for day in table["date"].to_pylist()]
    kept = [label == "a" or not after for label, after in zip(table["label"].to_pylist(), late, strict=True)]
    # Class b ends halfway, so plain quantiles would leave none of it for val or test.
    split, _ = split_of(read_corpus(table.filter(kept)), "time")
    sizes = np.array([len(rows) for rows in split.parts.values()])
    assert sizes / sizes.sum() == pytest.approx([0.8, 0.1, 0.1], abs=0.025)


def test_given_dates_are_the_first_days_of_their_parts():
    _, parts = split_of(corpus_of(), "time", val_from="2020-02-01", test_from="2020-03-01", balance=False)
    assert [str(min(part.date)) for part in parts.values()] == ["2020-01-01", "2020-02-01", "2020-03-01"]
    _, parts = split_of(corpus_of(), "time", test_from=datetime.date(2020, 3, 15), balance=False)
    assert str(min(parts["test"].date)) == "2020-03-15"
    _, parts = split_of(corpus_of(), "site_time", cut_date="2020-03-01", balance=False)
    assert (str(max(parts["train"].date)), str(min(parts["test"].date))) == ("2020-02-29", "2020-03-01")


def test_site_time_cuts_at_the_median_date():
    cut = split_corpus(corpus_of(), "site_time").manifest["details"]["cut_date"]
    days = corpus_of().table.drop_null()["date"].to_numpy()
    assert np.mean(days < np.datetime64(cut)) == pytest.approx(0.5, abs=0.01)


@given(corpora, seeds)
def test_random_labels_are_a_permutation_between_sites_that_agrees_by_chance(corpus, seed):
    split = split_corpus(corpus, "random_label", seed)
    rows = corpus.table.to_pandas().assign(new=split.labels).dropna(subset="site")
    sites = rows.groupby("site")
    assert (sites.new.nunique() == 1).all()
    assert Counter(sites.new.first()) == Counter(sites.label.agg(lambda labels: labels.mode()[0]))
    gold, new = (rows[name].value_counts(normalize=True) for name in ("label", "new"))
    details = split.manifest["details"]
    assert details["agreement_with_gold"] == pytest.approx((rows.label == rows.new).mean(), abs=1e-6)
    assert details["agreement_with_gold"] == pytest.approx(gold @ new, abs=0.07)
    assert details["class_shares"] == pytest.approx(dict(new), abs=1e-6)
    assert dict(new) == pytest.approx(dict(gold), abs=0.05)


def test_given_parts_are_unchanged():
    names = np.resize(["train", "train", "val", "test", None], 2400)
    split, parts = split_of(read_corpus(replaced(articles(), part=names)), "given")
    for name, part in parts.items():
        assert set(part.id) == {f"n{i}" for i in np.flatnonzero(names == name)}
    assert split.manifest["overlap"]["test"]["copies"] > 0


@pytest.mark.parametrize("by_site", [True, False])
def test_a_missing_val_part_is_drawn_from_train_to_resemble_test(by_site):
    table = articles().drop_null()
    keys = table["site" if by_site else "id"].to_pylist()
    corpus = read_corpus(replaced(table, part=("test" if key[-1] in "12" else "train" for key in keys)))
    (split, parts), (_, unchanged) = split_of(corpus, "given"), split_of(corpus, "given", val_share=0)
    assert list(unchanged) == ["train", "test"]
    assert parts["test"].equals(unchanged["test"])
    assert {*parts["train"].id, *parts["val"].id} == set(unchanged["train"].id)
    assert set(parts["val"].site).isdisjoint(parts["train"].site) == by_site
    assert "drawn from train" in split.summary()


def test_one_set_of_options_can_serve_every_strategy():
    options = SplitOptions(gap_days=2, seen_size=50, balance=False)
    for strategy in DRAWN:
        recorded = split_corpus(corpus_of(), strategy, 0, options_for(strategy, options)).manifest["options"]
        assert (recorded.get("gap_days"), recorded["balance"]) == (2 if "time" in strategy else None, False)


@pytest.mark.parametrize(
    ("strategy", "options", "message"),
    [
        ("sites", {}, "The strategies are random, site"),
        (
            "site",
            {"gap_days": 0},
            r"gap_days \(--data.gap_days; in split and audit: --gap_days\) applies to time and site_time",
        ),
        ("random", {"shares": [0.8, 0.2]}, "three positive numbers"),
        ("random", {"shares": [0.8, 0.2, 0.2]}, "add up to 1"),
        ("random", {"shares": [0.998, 0.001, 0.001]}, "val part would hold 1 of.*--data.shares"),
        ("random", {"copy_threshold": 0.1}, "copy_threshold.*from 0.5 to 1"),
        ("site", {"seen_size": 4}, "seen part would hold.*seen_size=0"),
        ("time", {"val_from": "1/2/2020"}, "YYYY-MM-DD"),
        ("time", {"val_from": "2020-03-01", "test_from": "2020-02-01"}, "earlier than"),
        ("time", {"test_from": "2021-01-01"}, "test part would hold 0.*runs from 2020-01-01 to 2020-03-30"),
        ("time", {"gap_days": 80}, "shorten gap_days"),
        ("site_time", {"cut_date": "2019-01-01"}, "train part would hold 0.*--data.cut_date"),
        ("given", {}, "--data.columns.part"),
        ("given", {"balance": True}, "unchanged"),
    ],
)
def test_an_option_that_cannot_be_met_names_the_remedy(strategy, options, message):
    with pytest.raises(InputError, match=message):
        split_of(corpus_of(), strategy, **options)


@pytest.mark.parametrize(
    ("strategy", "columns", "message"),
    [
        ("random", {"label": "a"}, "one class"),
        ("site", {"site": [None]}, "no article has a site.*--data.columns.site"),
        ("site", {"site": "pqrs", "label": "ab"}, r"too few sites.*'a' articles come from 2 \(p, r\)"),
        ("time", {"date": [None]}, "--data.columns.date"),
        ("time", {"date": [START]}, "runs from 2020-01-01 to 2020-01-01"),
        ("site_time", {"date": [START]}, "runs from 2020-01-01 to 2020-01-01"),
        ("random_label", {"site": "pq", "label": "ab"}, "no random labelling"),
        ("random_label", {"site": "pqrs", "label": "aab"}, "no site has 'b' as its most common label"),
        ("given", {"part": ["train", "val"]}, "needs a train and a test part, and the corpus has train, val"),
        ("given", {"part": ["train", "test"], "label": "aaba"}, "test part would hold 0"),
    ],
)
def test_a_corpus_that_cannot_be_split_names_the_cause(strategy, columns, message):
    table = replaced(articles(size=240), **{name: np.resize(list(v), 240) for name, v in columns.items()})
    with pytest.raises(InputError, match=message):
        split_of(read_corpus(table), strategy)
