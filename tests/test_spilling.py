"""A corpus too large for memory gives what it would have given in memory."""

import numpy as np
import pytest
from scipy import sparse

from lightning_unreliable import read_corpus, spilling
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import frozen
from lightning_unreliable.probes import TUNED, Probes, regression
from lightning_unreliable.splits import split_corpus
from lightning_unreliable.text import words
from tests.running import NO_WANDB, assert_same_predictions, run


def shrink_memory(monkeypatch):
    monkeypatch.setattr(spilling, "IN_MEMORY_BYTES", 500)
    monkeypatch.setattr(spilling, "BLOCK_VALUES", 900)
    monkeypatch.setattr(regression, "COPIED_VALUES", 0)
    monkeypatch.setattr(words, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(frozen, "BLOCK_ROWS", 50)
    frozen._counts_in.cache_clear()


def is_on_disk(array):
    return isinstance(array, np.memmap) or (isinstance(array, np.ndarray) and is_on_disk(array.base))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [0, 1, 400])
def test_rows_are_scipys_and_large_ones_lie_on_disk(monkeypatch, seed, count):
    shrink_memory(monkeypatch)
    rng = np.random.default_rng(seed)
    matrix = sparse.csr_array(rng.poisson(rng.uniform(0.1, 1), (300, 40)))
    rows = rng.integers(0, 300, count)
    taken = spilling.mapped(lambda block: 2 * block, spilling.stacked(spilling.row_blocks(matrix, rows)))
    np.testing.assert_array_equal(taken.toarray(), 2 * matrix.toarray()[rows])
    assert is_on_disk(taken.data) == is_on_disk(taken.indices) == (count == 400)


def test_a_cache_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path / "file"))
    shrink_memory(monkeypatch)
    with pytest.raises(InputError, match="Free some disk space"):
        spilling.Spool().add(np.ones(100))


def test_the_baseline_is_the_same_from_disk(monkeypatch):
    corpus = read_corpus("demo")
    split = split_corpus(corpus, "site_fold")
    expected = Probes(corpus).logistic(split, "pair", **TUNED)(split.parts["test"])
    shrink_memory(monkeypatch)
    probes = Probes(corpus)
    np.testing.assert_allclose(probes.logistic(split, "pair", **TUNED)(split.parts["test"]), expected)
    assert is_on_disk(probes.counts("pair").matrix.indices)


def test_the_frozen_model_is_the_same_from_disk(monkeypatch, tmp_path, tiny_roberta, small_corpus):
    args = [
        "--config",
        "robust.yaml",
        "--data.path",
        small_corpus,
        "--model.encoder",
        tiny_roberta,
        *NO_WANDB,
    ]
    expected = run("fit", tmp_path / "memory", *args)
    shrink_memory(monkeypatch)
    assert_same_predictions(run("fit", tmp_path / "disk", *args), expected, atol=2e-3)


def test_a_search_samples_each_class_and_keeps_its_weight(monkeypatch):
    monkeypatch.setattr(regression, "TUNING_ARTICLES", 60)
    rng = np.random.default_rng(0)
    codes, weights, rows = np.repeat([0, 1, 2], [500, 300, 4]), rng.uniform(1, 2, 804), np.arange(0, 804, 2)
    sample, own = regression.tuning_sample(rows, codes, weights)
    assert set(sample) <= set(rows)
    assert np.bincount(codes[sample]).tolist() == [20, 20, 2]
    np.testing.assert_allclose(np.bincount(codes[sample], own), np.bincount(codes, weights))
