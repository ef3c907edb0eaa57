import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from lightning_unreliable import analysis
from lightning_unreliable.errors import InputError

seeds = st.integers(0, 2**32 - 1)


def table(sites, labels, probabilities, classes="ab"):
    articles = {"id": [f"n{i}" for i in range(len(sites))], "site": list(sites), "label": list(labels)}
    return analysis.predictions_table(pa.table(articles), np.array(probabilities), list(classes))


def noisy(seed, classes="ab", articles=120, sites=9):
    """Sites with mixed labels, some articles without a site, and a model that is often right."""
    rng = np.random.default_rng(seed)
    site = rng.integers(sites + 1, size=articles)
    label = (site + (rng.random(articles) < 0.2)) % len(classes)
    scores = np.exp(rng.normal(size=(articles, len(classes))) + np.eye(len(classes))[label])
    names = [f"s{s}" if s < sites else None for s in site]
    return table(names, [classes[i] for i in label], scores / scores.sum(axis=1, keepdims=True), classes)


def by_reference(predictions):
    frame = predictions.to_pandas().assign(confidence=lambda own: own.probabilities.map(max))
    gold, predicted = frame.label, frame.prediction
    frame["right"] = gold == predicted
    bins = frame.groupby(np.floor(frame.confidence * 15))
    return {
        "accuracy": reference.accuracy_score(gold, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(gold, predicted),
        "site_mean_accuracy": frame.groupby(["label", "site"]).right.mean().groupby("label").mean().mean(),
        "macro_f1": reference.f1_score(gold, predicted, average="macro"),
        "mcc": reference.matthews_corrcoef(gold, predicted),
        "calibration_error": (bins.right.sum() - bins.confidence.sum()).abs().sum() / len(frame),
    }


def clustered(rng, sites_per_label, accuracy):
    """A balanced part with sites of unequal size, whose own accuracies scatter around `accuracy`."""
    sites, labels, right = [], [], []
    for label in "ab":
        sizes = 1 + rng.multinomial(150, rng.dirichlet(np.ones(sites_per_label)))
        for number, size in enumerate(sizes):
            sites += [f"{label}{number}"] * size
            labels += label * size
            right += list(rng.random(size) < rng.beta(7 * accuracy, 7 * (1 - accuracy)))
    says_a = (np.array(labels) == "a") == right
    return table(sites, labels, np.where(says_a[:, None], [0.8, 0.2], [0.2, 0.8]))


@given(seeds, st.sampled_from(["ab", "abcd"]))
def test_metrics_equal_scikit_learns_and_lie_inside_their_intervals(seed, classes):
    predictions = noisy(seed, classes)
    found = analysis.article_metrics(predictions)
    for name, expected in by_reference(predictions).items():
        assert found[name] == pytest.approx(expected)
        assert found[f"{name}_low"] <= found[name] <= found[f"{name}_high"]
    labels, predicted = predictions["label"].to_pylist(), predictions["prediction"].to_pylist()
    assert found["majority_baseline"] == max(map(labels.count, classes)) / found["articles"]
    expected = reference.confusion_matrix(labels, predicted, labels=list(classes))
    assert (analysis.confusion(predictions) == expected).all()


@given(seeds, st.sampled_from([9, 900]))
def test_nothing_depends_on_the_order_of_rows(seed, sites):
    predictions = noisy(seed, articles=1500, sites=sites)
    shuffled = predictions.take(np.random.default_rng(seed).permutation(len(predictions)))
    assert analysis.article_metrics(shuffled) == pytest.approx(analysis.article_metrics(predictions))
    votes, again = analysis.site_votes(predictions), analysis.site_votes(shuffled)
    assert votes.drop_columns("probabilities").equals(again.drop_columns("probabilities"))


def test_repeating_each_sites_articles_does_not_narrow_the_interval():
    predictions = clustered(np.random.default_rng(0), 7, 0.7)
    once, tenfold = map(analysis.article_metrics, (predictions, pa.concat_tables([predictions] * 10)))
    for name in ("accuracy_low", "balanced_accuracy_high", "macro_f1_low", "mcc_high"):
        assert tenfold[name] == pytest.approx(once[name])


def test_articles_without_a_site_count_one_by_one():
    right = np.random.default_rng(0).random(20_000) < 0.8
    found = analysis.article_metrics(table([None] * 20_000, "a" * 20_000, np.c_[right, ~right]))
    binomial_width = 2 * 1.96 * (0.8 * 0.2 / 20_000) ** 0.5
    assert found["accuracy_high"] - found["accuracy_low"] == pytest.approx(binomial_width, rel=0.15)


def test_a_constant_model_on_a_balanced_part_is_at_chance_on_any_sites():
    found = analysis.article_metrics(table("pqqqrrss", "aaaabbbb", [[0.6, 0.4]] * 8))
    assert [found["accuracy_low"], found["accuracy_high"]] == pytest.approx([0.5, 0.5])
    assert found["mcc_low"] == found["mcc"] == found["mcc_high"] == 0


@pytest.mark.filterwarnings("error")
def test_undefined_metrics_are_absent():
    one_site = table("ss", "aa", [[1, 0], [1, 0]])
    assert analysis.article_metrics(one_site) == {
        "accuracy": 1,
        "site_mean_accuracy": 1,
        "macro_f1": 1,
        "calibration_error": 0,
        "majority_baseline": 1,
        "articles": 2,
    }
    assert analysis.accuracy_gap(one_site, table("t", "b", [[1, 0]])) == {"gap": 1}
    two_sites = analysis.article_metrics(table("st", "ab", [[1, 0], [1, 0]]))
    assert np.isfinite(list(two_sites.values())).all()
    for nothing in (table("st", [None, None], [[1, 0], [0, 1]]), one_site.slice(0, 0)):
        assert analysis.article_metrics(nothing) == {"articles": 0}
        assert analysis.site_metrics(analysis.site_votes(nothing)) == {"sites": 0}
        assert analysis.accuracy_gap(nothing, one_site) == {}


def test_a_vote_follows_the_majority_and_a_tie_the_higher_mean_probability():
    majority = [[0.51, 0.49], [0.51, 0.49], [0.0, 1.0]]
    tie = [[0.6, 0.4], [0.1, 0.9]]
    votes = analysis.site_votes(table([*"pppqqr", None], [*"abbbb", None, "a"], [*majority, *tie, *tie]))
    assert votes.drop_columns("probabilities").to_pydict() == {
        "site": ["p", "q", "r"],
        "outlet": ["p", "q", "r"],
        "articles": [3, 2, 1],
        "label": ["b", "b", None],
        "prediction": ["a", "b", "a"],
        "vote_share": [2 / 3, 0.5, 1],
        "accuracy": [2 / 3, 0.5, None],
        "mixed": [True, False, None],
    }
    assert analysis.probabilities_of(votes)[1] == pytest.approx([0.35, 0.65])


@given(seeds)
def test_site_metrics_equal_a_count_with_pandas(seed):
    predictions = noisy(seed, "abc", articles=60, sites=10)
    rows = []
    for _, site in predictions.to_pandas().groupby("site"):
        means = dict(zip("abc", np.mean(list(site.probabilities), axis=0), strict=True))
        label = site.label.mode()[0]
        rows.append(
            (max(site.prediction.mode(), key=means.get) == label, len(site), site.label.nunique(), label)
        )
    right, sizes, kinds, labels = map(np.array, zip(*rows, strict=True))
    found = analysis.site_metrics(analysis.site_votes(predictions))
    assert found["site_accuracy"] == right.mean()
    assert found["site_accuracy_5plus"] == right[sizes >= 5].mean()
    assert found["site_majority_baseline"] == max((labels == name).mean() for name in "abc")
    assert (found["sites"], found["mixed_sites"]) == (len(rows), (kinds > 1).sum())


def test_ten_right_sites_out_of_ten_are_no_certainty():
    found = analysis.site_metrics(analysis.site_votes(table("0123456789", "a" * 10, [[1, 0]] * 10)))
    assert [found["site_accuracy_low"], found["site_accuracy_high"]] == pytest.approx(
        [10 / (10 + 1.96**2), 1], 1e-3
    )
    assert "site_accuracy_5plus" not in found


def test_stored_predictions_read_back_unless_a_later_release_wrote_them(tmp_path):
    predictions, path = noisy(0), tmp_path / "predictions.parquet"
    pq.write_table(predictions, path)
    assert analysis.article_metrics(analysis.read_predictions(path)) == analysis.article_metrics(predictions)
    pq.write_table(predictions.replace_schema_metadata({"format_version": "99"}), path)
    with pytest.raises(InputError, match="version 99"):
        analysis.read_predictions(path)


@pytest.mark.parametrize(
    ("label", "probabilities", "message"),
    [
        ("a", [np.nan, 1], "diverged"),
        ("a", [0.2, 0.3, 0.5], "a column for each class"),
        ("z", [1, 0], "label_map"),
    ],
)
def test_scores_or_labels_that_do_not_fit_are_refused(label, probabilities, message):
    with pytest.raises(InputError, match=message):
        analysis.article_metrics(table("s", label, [probabilities]))
