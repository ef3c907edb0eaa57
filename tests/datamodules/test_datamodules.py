import sys
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest
import pytorch_lightning as pl
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from transformers import AutoTokenizer

from lightning_unreliable import InputError, read_corpus, split_corpus
from lightning_unreliable.datamodules import (
    ArticleTokenizer,
    PredictDataModule,
    RandomSplitDataModule,
    SiteFoldDataModule,
    SiteSplitDataModule,
)
from lightning_unreliable.datamodules.token_cache import CorpusTokens


def shares(make_loader, world):
    """The batches that each of `world` processes gets."""
    found = []
    for rank in range(world):
        loader = make_loader()
        with patch.object(loader.sampler, "place", return_value=(rank, world)):
            found.append(list(loader))
            assert len(loader) == len(found[-1])
    return found


def ids(loader):
    return [batch.id for batch in loader]


@pytest.fixture(scope="module")
def data(small_corpus):
    return SiteSplitDataModule(small_corpus, split_seed=0)


@given(world=st.integers(1, 6), size=st.integers(6, 300))
def test_processes_share_each_training_step_with_equal_weight_for_every_article(data, world, size):
    data.batch_size = size
    loaders = shares(data.train_dataloader, world)
    for step in zip(*loaders, strict=True):
        weights = np.concatenate([batch.weight / len(batch.id) / world for batch in step])
        np.testing.assert_allclose(weights, 1 / len(weights), rtol=1e-6)
    found = [id for loader in loaders for batch in loader for id in batch.id]
    assert sorted(found) == sorted(data.split.table(data.corpus, "train")["id"].to_pylist())


@given(world=st.integers(1, 6), size=st.integers(1, 200))
def test_evaluation_batches_are_the_same_on_any_number_of_processes_and_none_is_idle(data, world, size):
    data.batch_size = size
    loaders = shares(data.val_dataloader, world)
    assert all(loaders)
    real = [batch.id for loader in loaders for batch in loader if not batch.spare]
    assert sorted(real) == sorted(ids(data.val_dataloader()))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_training_loader_reshuffles_on_each_pass_and_resumes_within_one(small_corpus, workers):
    data = SiteSplitDataModule(small_corpus, split_seed=0, batch_size=16, num_workers=workers)
    loader = data.train_dataloader()
    assert isinstance(loader, DataLoader)
    first, second = ids(loader), ids(loader)
    assert first != second
    assert len(first) == len(second) == len(loader)
    assert sum(map(len, first)) == len(loader.dataset)

    loader.sampler.set_epoch(1)
    assert ids(batch for _, batch in zip(range(3), loader, strict=False)) == second[:3]
    resumed = data.train_dataloader()
    resumed.load_state_dict(loader.state_dict())
    resumed.sampler.set_epoch(1)
    assert ids(resumed) == second[3:]
    assert len(ids(resumed)) == len(loader)


def test_resuming_with_another_length_of_epoch_is_refused(data):
    data.batch_size = 16
    loader = data.train_dataloader()
    loader.load_state_dict({"epoch": 0, "batches": 1, "steps": len(loader) + 1})
    with pytest.raises(InputError, match="repeat or skip"):
        next(iter(loader))


def test_the_seed_counts_when_the_split_is_first_used(small_corpus, monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    monkeypatch.setenv("PL_SEED_WORKERS", "0")
    data = SiteSplitDataModule(small_corpus)
    assert data.classes == ["reliable", "unreliable"]
    pl.seed_everything(3)
    assert data.split.digest == split_corpus(data.corpus, "site", 3).digest
    order = ids(data.train_dataloader())
    pl.seed_everything(4)
    assert (data.split.manifest["seed"], data.hparams["split_seed"]) == (3, 3)
    assert ids(data.train_dataloader()) != order


@pytest.mark.parametrize("given_as", [str, ArticleTokenizer.from_pretrained, AutoTokenizer.from_pretrained])
def test_a_batch_holds_its_own_articles_tokens_and_labels(small_corpus, tiny_roberta, given_as):
    data = RandomSplitDataModule(small_corpus, tokenizer=given_as(tiny_roberta))
    decode = AutoTokenizer.from_pretrained(tiny_roberta).decode
    articles = {article["id"]: article for article in pq.read_table(small_corpus).to_pylist()}
    for batch in data.val_dataloader():
        pieces = batch.tokens.input_ids.split(batch.tokens.lengths)
        assert [decode(own[1:-1]) for own in pieces] == [articles[id]["title"] for id in batch.id]
        assert [data.classes[label] for label in batch.label] == [articles[id]["label"] for id in batch.id]


def test_a_collate_fn_and_the_dataset_get_the_same_articles(small_corpus):
    data = SiteFoldDataModule(small_corpus, collate_fn=list)
    source = {article["id"]: article for article in data.corpus.table.to_pylist()}
    dataset = data.dataset("train")
    assert isinstance(dataset, Dataset)
    collated = [article for batch in data.train_dataloader() for article in batch]
    assert sorted(collated, key=lambda article: article["id"]) == dataset.to_list()
    for article in collated:
        named = article | {"label": dataset.features["label"].int2str(article["label"])}
        assert named == source[article["id"]] | {"weight": article["weight"]}
    totals = dataset.to_pandas().groupby("label")["weight"].sum()
    assert totals[0] == pytest.approx(totals[1])


def test_the_hyperparameters_are_plain_and_make_the_same_split(small_corpus, tmp_path):
    data = SiteSplitDataModule(small_corpus, columns={"site": "site"}, split_seed=2, collate_fn=lambda x: x)
    torch.save(dict(data.hparams), tmp_path / "hparams.pt")
    again = SiteSplitDataModule(**torch.load(tmp_path / "hparams.pt", weights_only=True))
    again.load_state_dict(data.state_dict())
    assert again.split.digest == data.split.digest
    with pytest.raises(InputError, match=r"another split \(site, seed 2"):
        SiteSplitDataModule(small_corpus, split_seed=1).load_state_dict(data.state_dict())


def test_a_path_a_corpus_and_a_dataset_give_the_functions_split(small_corpus):
    corpus, table = read_corpus(small_corpus), pq.read_table(small_corpus)
    sources = small_corpus, corpus, Dataset(table), table.to_pandas()
    digests = {SiteSplitDataModule(source, split_seed=3).split.digest for source in sources}
    assert digests == {split_corpus(corpus, "site", 3).digest}


@pytest.mark.parametrize(
    ("classes", "labels"), [(["UNRELIABLE", "Reliable"], {0, 1}), (["reliable", "fake"], {-1})]
)
def test_new_articles_keep_their_labels_only_if_all_of_them_name_a_class(
    small_corpus, caplog, classes, labels
):
    dataset = PredictDataModule(small_corpus, classes=classes).dataset("predict").to_pandas()
    assert set(dataset["label"]) == labels
    if labels == {-1}:
        assert """'{"unreliable": "CLASS"}'""" in caplog.text
    else:
        assert list(dataset["label"] == 0) == list(
            pq.read_table(small_corpus).to_pandas().label == "unreliable"
        )


def test_tokens_are_made_once_for_all_seeds_and_strategies_and_again_if_damaged(
    tiny_roberta, small_corpus, tmp_path, monkeypatch
):
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path))
    tokenizer, writes, write = ArticleTokenizer.from_pretrained(tiny_roberta), [], CorpusTokens._write
    monkeypatch.setattr(CorpusTokens, "_write", lambda *args: (writes.append(1), write(*args)))

    def lengths(kind, seed):
        return kind(small_corpus, split_seed=seed, tokenizer=tokenizer).tokens().lengths.tolist()

    expected = lengths(SiteSplitDataModule, 1)
    assert (lengths(RandomSplitDataModule, 2), len(writes)) == (expected, 1)
    (file,) = tmp_path.glob("tokens/*.arrow")
    file.write_bytes(file.read_bytes()[:-100])
    assert (lengths(SiteSplitDataModule, 0), len(writes)) == (expected, 2)


def test_cached_tokens_follow_the_order_of_the_rows(tiny_roberta, small_corpus):
    table, tokenizer = pq.read_table(small_corpus), ArticleTokenizer.from_pretrained(tiny_roberta)
    for source in (table, table.take(np.arange(len(table))[::-1])):
        corpus = read_corpus(source)
        first = CorpusTokens(corpus, tokenizer).take(np.array([0])).input_ids.tolist()
        assert tokenizer.backend.decode(first) == corpus.table["title"][0].as_py()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, workers cannot be forked")
def test_workers_take_a_collate_fn_that_cannot_be_pickled(small_corpus):
    data = SiteSplitDataModule(
        small_corpus, num_workers=1, collate_fn=lambda rows: [row["id"] for row in rows]
    )
    assert sorted(id for batch in data.val_dataloader() for id in batch) == sorted(data.dataset("val")["id"])
