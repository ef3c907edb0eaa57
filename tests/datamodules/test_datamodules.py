from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable import read_corpus, split_corpus
from lightning_unreliable.datamodules import ArticleTokenizer, RandomSplitDataModule, SiteSplitDataModule
from lightning_unreliable.datamodules.token_cache import CorpusTokens


def place(data, rank=0, world=1, epoch=0, done=0, tokenizer=None):
    """Stand in for the Trainer of one process."""
    loop = SimpleNamespace(batch_progress=SimpleNamespace(current=SimpleNamespace(ready=done)))
    data.trainer = SimpleNamespace(
        global_rank=rank,
        world_size=world,
        current_epoch=epoch,
        fit_loop=SimpleNamespace(epoch_loop=loop),
        lightning_module=SimpleNamespace(article_tokenizer=tokenizer),
    )
    return data


@pytest.fixture(scope="module")
def data(small_corpus):
    return SiteSplitDataModule(small_corpus, split_seed=0)


@given(world=st.integers(1, 6), size=st.integers(6, 300))
def test_processes_share_each_training_step_with_equal_weight_for_every_article(data, world, size):
    data.batch_size = size
    loaders = [list(place(data, rank, world).train_dataloader()) for rank in range(world)]
    assert {len(loader) for loader in loaders} == {len(data.train_dataloader())}
    for step in zip(*loaders, strict=True):
        shares = np.concatenate([batch.weight / len(batch.id) / world for batch in step])
        np.testing.assert_allclose(shares, 1 / len(shares), rtol=1e-6)
    ids = [id for loader in loaders for batch in loader for id in batch.id]
    assert sorted(ids) == sorted(data.articles("train")["id"].to_pylist())


@given(world=st.integers(1, 6), size=st.integers(1, 200))
def test_evaluation_batches_are_the_same_on_any_number_of_processes_and_none_is_idle(data, world, size):
    data.batch_size = size
    alone = [batch.id for batch in place(data).val_dataloader()]
    loaders = [list(place(data, rank, world).val_dataloader()) for rank in range(world)]
    assert all(loaders)
    assert sorted(batch.id for loader in loaders for batch in loader if not batch.spare) == sorted(alone)


def test_each_epoch_has_its_own_order_and_a_resumed_one_gives_the_rest(data):
    data.batch_size = 16
    first, second, rest = (
        [b.id for b in place(data, **at).train_dataloader()]
        for at in ({}, {"epoch": 1}, {"epoch": 1, "done": 3})
    )
    assert first != second
    assert rest == second[3:]


def test_a_batch_holds_its_own_articles_tokens_and_labels(small_corpus, tiny_roberta):
    tokenizer = ArticleTokenizer.from_pretrained(tiny_roberta)
    data = place(RandomSplitDataModule(small_corpus, num_workers=1), tokenizer=tokenizer)
    articles = {article["id"]: article for article in pq.read_table(small_corpus).to_pylist()}
    for batch in data.val_dataloader():
        texts = [
            tokenizer.backend.decode(ids.tolist())
            for ids in batch.tokens.input_ids.split(batch.tokens.lengths)
        ]
        assert texts == [articles[id]["title"] for id in batch.id]
        assert [data.classes[label] for label in batch.label] == [articles[id]["label"] for id in batch.id]


def test_a_path_a_corpus_and_a_dataset_give_the_functions_split(small_corpus):
    corpus = read_corpus(small_corpus)
    sources = small_corpus, corpus, Dataset(pq.read_table(small_corpus))
    digests = {SiteSplitDataModule(source, split_seed=3).split.digest for source in sources}
    assert digests == {split_corpus(corpus, "site", 3).digest}


def test_the_reference_loader_is_capped_for_each_site(data):
    sizes = np.array(list(data.split.manifest["parts"]["train"]["sites"].values()))
    least = int(np.median(sizes))
    sites = np.concatenate([batch.site for batch in place(data).reference_dataloader(least + 2, least)])
    assert sorted(np.unique(sites, return_counts=True)[1]) == sorted(
        sizes[sizes >= least].clip(max=least + 2)
    )
    assert data.reference_dataloader(10_000, 10_000) is None


def test_tokens_are_made_once_for_all_seeds_and_strategies_and_again_if_damaged(
    tiny_roberta, small_corpus, tmp_path, monkeypatch
):
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path))
    tokenizer, writes, write = ArticleTokenizer.from_pretrained(tiny_roberta), [], CorpusTokens._write
    monkeypatch.setattr(CorpusTokens, "_write", lambda *args: (writes.append(1), write(*args)))

    def lengths(data):
        return place(data, tokenizer=tokenizer).tokens().lengths.tolist()

    expected = lengths(SiteSplitDataModule(small_corpus, split_seed=1))
    assert (lengths(RandomSplitDataModule(small_corpus, split_seed=2)), len(writes)) == (expected, 1)
    (file,) = tmp_path.glob("tokens/*.arrow")
    file.write_bytes(file.read_bytes()[:-100])
    assert (lengths(SiteSplitDataModule(small_corpus)), len(writes)) == (expected, 2)


def test_cached_tokens_follow_the_order_of_the_rows(tiny_roberta, small_corpus):
    table, tokenizer = pq.read_table(small_corpus), ArticleTokenizer.from_pretrained(tiny_roberta)
    for source in (table, table.take(np.arange(len(table))[::-1])):
        corpus = read_corpus(source)
        first = CorpusTokens(corpus, tokenizer).take(np.array([0])).input_ids.tolist()
        assert tokenizer.backend.decode(first) == corpus.table["title"][0].as_py()
