from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline

from lightning_unreliable.analysis import probabilities_of
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.errors import InputError
from lightning_unreliable.probes import TUNED, LogisticProbe, Probes, count_words
from lightning_unreliable.splits import SplitOptions, split_corpus
from lightning_unreliable.text import words

AWKWARD = st.text(
    st.one_of(st.sampled_from("aAbB_1 \t\n\xa0.'ΣİßǄ漢\u0301\u2028"), st.characters(codec="utf-8"))
)


def texts_of(table, input):
    rows = table.select(["title", "body"]).to_pylist()
    return [row["title"] if input == "title" else f"{row['title']} {row['body']}" for row in rows]


def exact(c):
    """scikit-learn's regression, run to its minimum."""
    return LogisticRegression(alpha=1 / c, max_iter=10_000, tol=1e-9)


def reference(train, input, weights=None, c=1.0):
    pipeline = make_pipeline(TfidfVectorizer(), exact(c))
    labels = train["label"].to_pylist()
    return pipeline.fit(texts_of(train, input), labels, logisticregression__sample_weight=weights)


def assert_agrees_with_scikit_learn(corpus, strategy, input, weighted=False, c=1.0):
    split, probes = split_corpus(corpus, strategy), Probes(corpus)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(split.parts["train"])) if weighted else None
    pipeline = reference(split.table(corpus, "train"), input, weights, c)
    texts = texts_of(split.table(corpus, "test"), input)

    counts, train = probes.counts(input), split.parts["train"]
    probe = LogisticProbe.fit(counts[train], split.labels[train], weights, c)
    predictions = probes.predict(lambda rows: probe.probabilities(counts[rows]), split, "test")

    assert np.mean(predictions["prediction"].to_numpy() == pipeline.predict(texts)) > 0.99
    np.testing.assert_allclose(probabilities_of(predictions), pipeline.predict_proba(texts), atol=5e-3)


@given(st.lists(st.tuples(AWKWARD, AWKWARD), max_size=8), st.sampled_from(["title", "pair"]))
def test_counts_equal_scikit_learns_in_any_script_and_across_batches(articles, input):
    titles, bodies = zip(("one word", ""), *articles, strict=True)
    table = pa.table({"title": titles, "body": bodies})
    vectorizer = CountVectorizer()
    expected = vectorizer.fit_transform(texts_of(table, input))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(words, "BATCH_BYTES", 30)
        counts = count_words(table, input)
    assert counts.vocabulary.to_pylist() == vectorizer.get_feature_names_out().tolist()
    assert np.array_equal(counts.matrix.toarray(), expected.toarray())


@pytest.mark.parametrize("input", ["title", "pair"])
@pytest.mark.parametrize("strategy", ["random", "site", "random_label"])
def test_the_probe_predicts_as_scikit_learns_pipeline(strategy, input):
    assert_agrees_with_scikit_learn(read_corpus("demo"), strategy, input)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_weights_penalty_and_more_classes_match_scikit_learn(classes):
    table = generate(articles=600, sites=classes * 6)
    sites = sorted(set(table["site"].to_pylist()))
    labels = [f"class {sites.index(site) % classes}" for site in table["site"].to_pylist()]
    corpus = read_corpus(table.drop_columns("label").append_column("label", [labels]))
    assert_agrees_with_scikit_learn(corpus, "random", "pair", weighted=True, c=0.3)


@pytest.mark.parametrize("input", ["title", "pair"])
def test_the_probe_predicts_as_scikit_learn_on_real_news(real_data, input):
    columns = {"site": "publisher", "label": "reliability", "body": "body_text", "date": "publish_date"}
    assert_agrees_with_scikit_learn(read_corpus(real_data / "recovery", columns), "site", input)


def test_a_fitted_probe_scores_a_corpus_with_another_vocabulary():
    train, other = generate(articles=200), generate(seed=1, articles=50)
    probe = LogisticProbe.fit(count_words(train, "pair"), train["label"].to_numpy())
    expected = reference(train, "pair").predict_proba(texts_of(other, "pair"))
    np.testing.assert_allclose(probe.probabilities(count_words(other, "pair")), expected, atol=2e-3)


def test_articles_without_words_are_refused():
    counts = count_words(pa.table({"title": ["a", "?"], "body": ["", ""]}), "title")
    with pytest.raises(InputError, match=r"--data\.columns\.title"):
        LogisticProbe.fit(counts, np.array(["x", "y"]))


def test_the_tuned_baseline_is_scikit_learns_with_the_c_that_does_best_on_held_out_training_sites():
    corpus = read_corpus("demo")
    split, probes = split_corpus(corpus, "site", options=SplitOptions(balance=False)), Probes(corpus)
    train = split.table(corpus, "train")
    labels, sites = (np.array(train[name].to_pylist()) for name in ("label", "site"))
    vectorizer = TfidfVectorizer(sublinear_tf=True)
    features = vectorizer.fit_transform(texts_of(train, "pair"))

    def balanced(weights, labels):
        return weights / pd.Series(weights).groupby(labels).transform("sum").to_numpy() * len(sites) / 2

    weights = balanced(pd.Series(sites).map(Counter(sites)).to_numpy() ** -0.5, labels)

    def fitted(c, rows):
        return exact(c).fit(features[rows], labels[rows], balanced(weights[rows], labels[rows]))

    def held_out_loss(c):
        probabilities = np.empty((len(labels), 2))
        for kept, held in StratifiedGroupKFold(3).split(labels, labels, sites):
            probabilities[held] = fitted(c, kept).predict_proba(features[held])
        return log_loss(labels, probabilities, sample_weight=weights)

    best = fitted(min([1, 10, 100], key=held_out_loss), np.arange(len(labels)))
    expected = best.predict_proba(vectorizer.transform(texts_of(split.table(corpus, "test"), "pair")))
    np.testing.assert_allclose(
        probes.logistic(split, "pair", **TUNED)(split.parts["test"]), expected, atol=2e-3
    )
