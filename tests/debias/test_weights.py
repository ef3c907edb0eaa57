import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lightning_unreliable.debias import DebiasOptions, ngram_weights, site_weights
from lightning_unreliable.errors import InputError
from lightning_unreliable.models.linear_head import fit_head


@given(st.lists(st.integers(1, 40), min_size=4, max_size=12), st.floats(0, 1))
def test_a_sites_total_weight_follows_its_size_and_the_classes_keep_their_shares(sizes, strength):
    site = np.repeat(np.arange(len(sizes)), sizes)
    weights = site_weights(pa.chunked_array([site.astype(str)]), site % 2, strength)
    np.testing.assert_allclose(np.bincount(site % 2, weights), np.bincount(site % 2))
    ratios = np.bincount(site, weights) / np.array(sizes) ** (1 - strength)
    np.testing.assert_allclose(ratios[0::2], ratios[0])
    np.testing.assert_allclose(ratios[1::2], ratios[1])


def test_a_giveaway_word_says_less_after_reweighting():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    marked = rng.random(400) < np.where(labels, 0.45, 0.05)
    titles = [f"{'shocking ' * int(mark)}story{number}" for number, mark in enumerate(marked)]
    weights = ngram_weights(titles, labels, 1, np.ones(400))
    assert labels[marked].mean() > 0.85
    assert np.average(labels[marked], weights=weights[marked]) < 0.7
    np.testing.assert_allclose(np.bincount(labels, weights), [200, 200])


def test_titles_without_words_keep_their_weights():
    assert list(ngram_weights(["", "?!"], np.array([0, 1]), 5, np.array([1.0, 2.0]))) == [1, 2]


@pytest.mark.parametrize(
    "options", [{"site_balance": 1.5}, {"giveaway_ngrams": -1}, {"remove_house_style": "yes"}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DebiasOptions(**options).check_debiasing()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_head_is_scikit_learns_pipeline(classes):
    rng = np.random.default_rng(0)
    labels, weights = np.arange(150) % classes, rng.uniform(0.5, 2, 150)
    vectors = (rng.normal(size=(150, 6)) + labels[:, None]) * np.arange(1, 7) + 9
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=0.05))
    reference.fit(vectors, labels, logisticregression__sample_weight=weights)
    coefficients, intercepts = fit_head(vectors.copy(), labels, np.arange(150) % 12, weights, 0.05)
    scores = np.exp(vectors @ coefficients.T + intercepts)
    np.testing.assert_allclose(scores / scores.sum(1, keepdims=True), reference.predict_proba(vectors))


@pytest.mark.parametrize("sites", [np.arange(60) % 2, np.full(60, -1), np.arange(60) % 12])
def test_a_penalty_is_found_with_few_sites_or_none(sites):
    labels = np.arange(60) % 2
    vectors = np.random.default_rng(0).normal(size=(60, 4)) + 4 * labels[:, None]
    coefficients, intercepts = fit_head(vectors.copy(), labels, sites, np.ones(60), None)
    assert list((vectors @ coefficients.T + intercepts).argmax(axis=1)) == list(labels)
