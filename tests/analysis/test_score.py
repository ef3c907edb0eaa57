import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import accuracy_score

from lightning_unreliable import analysis, read_corpus, results, split_corpus
from lightning_unreliable.analysis import TrainingSites
from lightning_unreliable.probes import Probes


def table(sites, labels, predicted):
    articles = pa.table({"site": list(sites), "label": list(labels)})
    return analysis.predictions_table(articles, np.eye(2)[["ab".index(own) for own in predicted]], "ab")


def test_the_worst_sites_are_the_lowest_fifth_of_those_with_five_articles():
    right = [10, 9, 2, 8, 7, 10, 5, 9, 6, 10]
    predicted = "".join("a" * own + "b" * (10 - own) for own in right) + "bbbb"
    found = analysis.score(table([*np.arange(10).repeat(10), *[99] * 4], "a" * 104, predicted)).metrics
    assert found["worst_sites_accuracy_low"] < found["worst_sites_accuracy"] == pytest.approx(0.35)
    assert (
        "worst_sites_accuracy"
        not in analysis.score(table(np.arange(4).repeat(5), "a" * 20, "a" * 20)).metrics
    )


def test_articles_need_no_site_no_id_and_no_label():
    scores = analysis.score(table([None] * 4, "aabb", "abbb"), TrainingSites.of_names(["x"]))
    assert (scores.metrics["balanced_accuracy"], scores.metrics["sites"], len(scores.sites)) == (0.75, 0, 0)
    unlabelled = analysis.score(table("xy", [None, None], "ab"), TrainingSites.of_names(["x"]))
    assert unlabelled.metrics == {"articles": 0, "sites": 0}
    assert unlabelled.sites["in_training"].to_pylist() == [True, False]


def test_another_name_of_a_training_outlet_is_in_training_and_is_looked_up():
    training = TrainingSites(
        {"quill.com": None, "big.org": None}, {"quill.com": {"b": 1}, "big.org": {"a": 9}}
    )
    scores = analysis.score(table(["quill.co.uk", "new.net", "new.net", None], "bbba", "aaaa"), training)
    assert scores.sites.select(["site", "in_training"]).to_pydict() == {
        "site": ["new.net", "quill.co.uk"],
        "in_training": [False, True],
    }
    assert (scores.metrics["site_lookup_baseline"], scores.metrics["outlets_in_training"]) == (0.5, 1)


def test_a_site_of_another_corpus_is_new_only_if_its_domain_says_so():
    sites = analysis.score(
        table("pqr", "aaa", "aaa"), TrainingSites({"s": "quill.com"}), {"p": "quill.com", "q": "new.net"}
    ).sites
    assert sites["in_training"].to_pylist() == [True, False, None]


@pytest.mark.parametrize("strategy", ["random", "site"])
def test_a_splits_parts_are_written_with_the_gap_and_the_lookup_baseline(strategy, tmp_path):
    corpus = read_corpus("demo")
    split, probes = split_corpus(corpus, strategy), Probes(corpus)
    parts = {
        part: probes.predict(probes.length(split), split, part) for part in split.parts if part != "train"
    }
    training = TrainingSites(**json.loads(json.dumps(asdict(TrainingSites.of_split(corpus, split)))))
    metrics = results.write_parts(tmp_path, parts, training)
    assert metrics == results.read_metrics(tmp_path)
    lookup = probes.predict(probes.site_lookup(split), split, "test").to_pandas()
    assert metrics["test/site_lookup_baseline"] == pytest.approx(
        accuracy_score(lookup.label, lookup.prediction)
    )
    trained_on = analysis.read_predictions(tmp_path / "test/sites.parquet")["in_training"].to_pylist()
    assert any(trained_on) == (strategy == "random")
    if strategy == "site":
        assert metrics["seen/gap"] == pytest.approx(metrics["seen/accuracy"] - metrics["test/accuracy"])


def test_the_table_says_when_a_stored_split_has_an_outlet_on_both_sides(tmp_path):
    sites = {"train": {"quill.com": 2}, "test": {"quill.co.uk": 1, "new.net": 1}}
    manifest = {
        "strategy": "site",
        "corpus": {"domains": {}},
        "parts": {part: {"sites": own, "articles": 2} for part, own in sites.items()},
        "overlap": {"test": {"sites": 0}},
    }
    metrics = results.write_parts(
        tmp_path, {"test": table(sites["test"], "ab", "ab")}, TrainingSites.of_manifest(manifest)
    )
    shown = " ".join(results.metrics_table(metrics, manifest).split())
    assert "1 of 2 outlets seen" in shown
    assert "in train under another name" in shown


def test_a_model_that_gives_one_answer_is_said_to_and_shows_no_gap(tmp_path):
    def always_real(fakes):
        labels = ["fake"] * fakes + ["real"] * (40 - fakes)
        articles = pa.table({"site": [f"{label}{n % 4}" for n, label in enumerate(labels)], "label": labels})
        return analysis.predictions_table(articles, np.tile([0.2, 0.8], (40, 1)), ["fake", "real"])

    metrics = results.write_parts(tmp_path, {"test": always_real(16), "seen": always_real(8)})
    shown = results.metrics_table(metrics)
    assert "gave one class to every article of test, seen" in shown
    assert "unseen test sites: 0.0 [0.0, 0.0] points" in shown
