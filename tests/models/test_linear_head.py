import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lightning_unreliable.models.linear_head import fit_head, hashed_counts
from lightning_unreliable.probes.tfidf import tfidf


@pytest.mark.parametrize("classes", [2, 3])
def test_the_head_is_scikit_learns_pipeline(classes):
    rng = np.random.default_rng(0)
    labels, weights = np.arange(150) % classes, rng.uniform(0.5, 2, 150)
    vectors = (rng.normal(size=(150, 6)) + labels[:, None]) * np.arange(1, 7) + 9
    reference = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / 0.05, tol=1e-9))
    reference.fit(vectors, labels, logisticregression__sample_weight=weights)
    head = fit_head(vectors.copy(), labels, np.arange(150) % 12, weights, None, 0.05)
    np.testing.assert_allclose(
        softmax(vectors @ head.weight + head.bias, 1), reference.predict_proba(vectors), atol=2e-3
    )


@pytest.mark.parametrize("sites", [np.arange(60) % 2, np.full(60, -1), np.arange(60) % 12])
def test_a_penalty_is_found_with_few_sites_or_none(sites):
    labels = np.arange(60) % 2
    vectors = np.random.default_rng(0).normal(size=(60, 4)) + 4 * labels[:, None]
    head = fit_head(vectors.copy(), labels, sites, np.ones(60), None, None)
    assert list((vectors @ head.weight + head.bias).argmax(axis=1)) == list(labels)


def test_held_out_logits_know_nothing_of_their_own_outlet():
    rng, sites = np.random.default_rng(0), np.arange(60).repeat(10)
    vectors, labels = rng.normal(size=(60, 200))[sites], sites % 2
    head = fit_head(vectors.copy(), labels, sites, np.ones(600), None, None)
    assert ((vectors @ head.weight + head.bias).argmax(axis=1) == labels).all()
    assert (head.held_out.argmax(axis=1) == labels).mean() < 0.65


def test_an_encoder_that_only_knows_the_sites_does_not_drag_the_head_below_tfidf():
    rng, sites = np.random.default_rng(0), np.arange(120).repeat(10)
    vectors, labels = rng.normal(size=(120, 200))[sites], sites % 2
    words = rng.integers(0, 60, (1200, 20)) + 4 * labels[:, None]
    texts = np.array([" ".join(f"w{word}" for word in row) for row in words])
    counts, train = hashed_counts(pa.table({"title": texts, "body": texts}), "title"), sites < 60
    head = fit_head(vectors[train], labels[train], sites[train], np.ones(600), counts[train], None)
    logits = vectors @ head.weight + tfidf(counts, head.idf) @ head.word_weight + head.bias
    baseline = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(alpha=1 / 10))
    expected = baseline.fit(texts[train], labels[train]).score(texts[~train], labels[~train])
    assert expected > 0.75
    assert (logits.argmax(axis=1) == labels)[~train].mean() == pytest.approx(expected, abs=0.02)
