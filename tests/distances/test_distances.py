from itertools import permutations, product

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, cosine, pdist
from scipy.stats import spearmanr, wasserstein_distance_nd

from lightning_unreliable.distances import (
    DISTANCES,
    DistanceOptions,
    similarity_scores,
    similarity_summary,
    site_distances,
)
from lightning_unreliable.distances.formulas import Pairs, Samples
from lightning_unreliable.errors import InputError

seeds = st.integers(0, 2**32 - 1)


def sites(rng, sizes, prefix, dimensions=12, apart=1.0):
    vectors = [rng.normal(size=(n, dimensions)) + apart * rng.normal(size=dimensions) for n in sizes]
    return np.concatenate(vectors), np.repeat([f"{prefix}{i}" for i in range(len(sizes))], sizes)


def formulas(x, y, width):
    def kernel(squared):
        return np.mean([np.exp(-squared / (c * width)) for c in (0.25, 0.5, 1, 2, 4)])

    within = kernel(pdist(x, "sqeuclidean")) + kernel(pdist(y, "sqeuclidean"))
    return {
        "l2": np.linalg.norm(x.mean(axis=0) - y.mean(axis=0)),
        "cosine": cosine(x.mean(axis=0), y.mean(axis=0)),
        "mmd": within - 2 * kernel(cdist(x, y, "sqeuclidean")),
        "coral": np.sum((np.cov(x.T) - np.cov(y.T)) ** 2) / (4 * x.shape[1] ** 2),
    }


@given(seeds, st.integers(2, 6), st.sampled_from([2, 40]), st.sampled_from([0, 100]))
def test_distances_agree_with_the_formulas_in_float64(seed, size, dimensions, offset):
    rng = np.random.default_rng(seed)
    (x, x_sites), (y, y_sites) = (sites(rng, [size] * 2, prefix, dimensions) for prefix in "xy")
    x, y = (np.float32(vectors + offset) for vectors in (x, y))
    found = site_distances(x, x_sites, y, y_sites, DistanceOptions(sample_size=size)).to_pylist()
    assert [(row["site"], row["train_site"]) for row in found] == list(product(["x0", "x1"], ["y0", "y1"]))
    for row in found:
        ours, theirs = (
            np.float64(x[x_sites == row.pop("site")]),
            np.float64(y[y_sites == row.pop("train_site")]),
        )
        expected = formulas(ours, theirs, pdist(np.float64(y), "sqeuclidean").mean())
        expected["emd"] = cdist(ours, theirs)[range(size), list(permutations(range(size)))].mean(axis=1).min()
        assert row == pytest.approx(expected, rel=1e-7, abs=1e-13)


def test_many_blocks_of_sites_agree_with_the_formulas_and_a_transport_solver():
    rng = np.random.default_rng(0)
    (x, x_sites), (y, y_sites) = sites(rng, [10] * 70, "x"), sites(rng, [10] * 40, "y")
    width = pdist(y, "sqeuclidean").mean()
    for row in site_distances(x, x_sites, y, y_sites).to_pylist()[::131]:
        ours, theirs = x[x_sites == row.pop("site")], y[y_sites == row.pop("train_site")]
        expected = formulas(ours, theirs, width) | {"emd": wasserstein_distance_nd(ours, theirs)}
        assert row == pytest.approx(expected)


@pytest.mark.parametrize("name", ["l2", "cosine", "mmd", "coral"])
def test_formulas_have_true_gradients_on_samples_of_different_sizes(name):
    def distance(x, y):
        return DISTANCES[name](Pairs(Samples(x, 3.0), Samples(y, 3.0)))

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 3, 4)), rng.normal(size=(3, 5, 4))
    tensors = [torch.tensor(vectors, requires_grad=True) for vectors in (x, y)]
    assert distance(*tensors)[1, 2].item() == pytest.approx(formulas(x[1], y[2], 3.0)[name])
    assert torch.autograd.gradcheck(distance, tensors)


def test_sites_of_one_distribution_have_no_mmd_and_their_size_changes_nothing():
    rng = np.random.default_rng(0)
    x, x_sites = sites(rng, [20] * 15 + [1000] * 15, "x", dimensions=32, apart=0)
    found = site_distances(x, x_sites, *sites(rng, [50] * 10, "y", dimensions=32, apart=0)).to_pandas()
    small = found.site.isin(x_sites[:300])
    assert abs(found.mmd.mean()) < 0.002
    assert found.mmd.min() < 0
    for name in ("l2", "coral", "emd"):
        assert found[name][small].mean() == pytest.approx(found[name][~small].mean(), rel=0.06)


@given(seeds)
def test_distances_depend_on_the_seed_but_not_on_row_order_rounding_or_other_sites(seed):
    rng = np.random.default_rng(seed)
    (x, x_sites), (y, y_sites) = sites(rng, [12, 30, 17], "x"), sites(rng, [25, 11], "y")

    def values(x, x_sites, y, y_sites, seed=0):
        table = site_distances(x, x_sites, y, y_sites, DistanceOptions(draws=2, seed=seed))
        return np.array([table[name] for name in DISTANCES])

    expected, a, b = values(x, x_sites, y, y_sites), rng.permutation(len(x)), rng.permutation(len(y))
    assert (values(x[a], x_sites[a], y[b], y_sites[b]) == expected).all()
    assert values(np.float32(x), x_sites, y, y_sites) == pytest.approx(expected, abs=1e-5)
    assert values(x[12:], x_sites[12:], y, y_sites) == pytest.approx(expected[:, 2:])
    assert (values(x, x_sites, y, y_sites, seed=1) != expected).all()


def test_small_sites_and_articles_without_one_are_left_out():
    x = torch.randn(45, 4, generator=torch.manual_seed(0)).bfloat16()
    names = pa.array(["large"] * 15 + ["middle"] * 10 + ["small"] * 9 + [None] * 11)
    assert set(site_distances(x, names, x, names)["site"].to_pylist()) == {"large", "middle"}
    found = site_distances(x, names, x, names, DistanceOptions(min_articles=11, metrics=["l2"]))
    assert found.to_pylist() == [{"site": "large", "train_site": "large", "l2": 0}]


def test_no_large_enough_site_gives_an_empty_result_and_says_why(caplog):
    x, names = sites(np.random.default_rng(0), [3, 4], "x")
    distances = site_distances(x, names, x, names)
    assert "no evaluation site has 10 articles" in caplog.text
    summary = similarity_summary(similarity_scores(distances, {}, {}), {})
    assert summary == {"similarity_sites": 0, "similarity_group_size": 0}


def test_a_collapsed_model_gives_zero_distances_and_no_infinite_score():
    x, names, labels = np.ones((30, 4)), np.repeat(list("pqr"), 10), {"p": "a", "q": "a", "r": "b"}
    scores = similarity_scores(site_distances(x, names, x, names), labels, labels)
    assert (scores["l2"].to_pylist(), scores["mmd"].to_pylist()) == ([None, None], [1, 1])
    assert np.isfinite(list(similarity_summary(scores, {"p": 1, "q": 0}).values())).all()


def test_the_score_is_the_nearest_other_label_over_the_nearest_same_label():
    train_labels = {"s": "a", "a1": "a", "a2": "a", "b": "b", "c": "c"}
    distances = pa.table(
        {
            "site": np.repeat(["s", "unlabelled", "of another class"], 5),
            "train_site": list(train_labels) * 3,
            "l2": [0.1, 4, 2, 9, 6] * 3,
            "mmd": [0.5, 0.2, -0.01, 0.3, 0.4] * 3,
        }
    )
    labels = {"s": "a", "unlabelled": None, "of another class": "d"}
    scores = similarity_scores(distances, labels, train_labels, DistanceOptions(mmd_floor=0.1))
    assert scores.to_pylist() == [{"site": "s", "label": "a", "l2": 3, "mmd": 0.3 / 0.1}]


@pytest.mark.parametrize(("count", "group"), [(7, 3), (30, 10)])
def test_the_most_and_least_accurate_groups_never_overlap(count, group):
    values = np.random.default_rng(0).random(count)
    names = [f"s{i}" for i in range(count)]
    scores = pa.table({"site": names, "l2": values})
    summary = similarity_summary(scores, dict(zip(names, np.linspace(0, 1, count), strict=True)))
    expected = {"similarity_sites": count, "similarity_group_size": group}
    for name, members in (("", values), ("_top", values[-group:]), ("_bottom", values[:group])):
        expected[f"similarity_l2{name}_mean"] = members.mean()
        expected[f"similarity_l2{name}_median"] = np.median(members)
    expected["similarity_l2_correlation"] = spearmanr(values, range(count)).statistic
    assert summary == pytest.approx(expected)
    assert "similarity_l2_top_mean" not in similarity_summary(scores, dict.fromkeys(names, 1.0))


@pytest.mark.parametrize(
    "options", [{"metrics": ["l1"]}, {"sample_size": 1}, {"draws": 0}, {"min_articles": 5}, {"mmd_floor": 0}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DistanceOptions(**options)


def test_embeddings_that_are_not_finite_are_refused():
    x, names = np.full((10, 2), np.nan), ["s"] * 10
    with pytest.raises(InputError, match="finite"):
        site_distances(x, names, x, names)
