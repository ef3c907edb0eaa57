from functools import partial

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from lightning_unreliable.analysis import score
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import run_probes
from lightning_unreliable.probes import Probes, count_words, models
from lightning_unreliable.splits import SplitOptions, split_corpus


@pytest.fixture(scope="module")
def probes():
    return Probes(read_corpus(generate(seed=1, articles=600, sites=20)))


def test_an_estimate_is_the_mean_and_spread_of_single_fits_and_one_seed_has_its_runs_interval(probes):
    splits = [split_corpus(probes.corpus, "site", seed) for seed in range(3)]
    tables = [probes.predict(probes.logistic(split), split, "test") for split in splits]
    accuracies = [np.mean(table["label"].to_numpy() == table["prediction"].to_numpy()) for table in tables]

    found = run_probes(probes, {"words": probes.logistic}, ["site"], range(3))
    estimate = found.accuracy("words", "site")
    assert (estimate.mean, estimate.sd) == pytest.approx((np.mean(accuracies), np.std(accuracies, ddof=1)))
    assert list(found.by_seed("words", "site")["test/accuracy"]) == pytest.approx(accuracies)

    one = run_probes(probes, {"words": probes.logistic}, ["site"], [0]).accuracy("words", "site")
    assert one.named("accuracy").items() <= score(tables[0]).metrics.items()


def test_folds_are_pooled_and_scored_once_by_balanced_accuracy(probes):
    fitted = {"words": probes.logistic, "majority": probes.majority, "lookup": probes.site_lookup}
    found = run_probes(probes, fitted, ["site_fold"], [0, 1], SplitOptions(folds=4))
    seeds = [table.to_pandas() for table in found.predictions("words", "site_fold").values()]
    for pooled in seeds:
        assert sorted(pooled["id"]) == sorted(probes.corpus.table["id"].to_pylist())
        assert (pooled.groupby("site")["fold"].nunique() == 1).all()
        assert set(pooled["fold"]) == {0, 1, 2, 3}
    expected = np.mean([balanced_accuracy_score(own["label"], own["prediction"]) for own in seeds])
    assert found.accuracy("words", "site_fold").mean == pytest.approx(expected)
    assert [found.accuracy(name, "site_fold").mean for name in ("majority", "lookup")] == pytest.approx(
        [0.5] * 2
    )
    margin = found.difference(("words", "site_fold", "test"), ("majority", "site_fold", "test"))
    assert margin.mean == pytest.approx(expected - 0.5)
    assert found.size("site_fold") == (600, 20)
    assert found.size("site_fold", "train").sites == 15
    assert found.size("site_fold", "val") is None


def test_a_seed_that_lacks_a_fold_is_left_out(probes):
    def fit(split):
        if (split.manifest["seed"], split.manifest["options"]["fold"]) == (1, 2):
            raise InputError("no luck")
        return probes.majority(split)

    found = run_probes(probes, {"model": fit}, ["site_fold"], [0, 1])
    assert list(found.predictions("model", "site_fold")) == [0]
    assert found.refused == {"site_fold": "no luck"}


def test_words_are_counted_once_and_a_strategy_that_the_corpus_lacks_is_noted(monkeypatch):
    calls = []
    monkeypatch.setattr(
        models, "count_words", lambda table, own: calls.append(own) or count_words(table, own)
    )
    probes = Probes(read_corpus(generate(articles=400).drop_columns("date")))
    fitted = {input: partial(probes.logistic, input=input) for input in ("title", "pair")}

    found = run_probes(probes, fitted, ["random", "time", "site"], range(2))

    assert calls == ["title", "pair"]
    assert found.strategies == ["random", "site"]
    assert "no article has a date" in found.refused["time"]
    assert found.accuracy("title", "time") is None
    assert found.by_seed("title", "time").empty
