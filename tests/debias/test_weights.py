import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable.debias import DebiasOptions, ngram_weights, site_weights
from lightning_unreliable.errors import InputError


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
