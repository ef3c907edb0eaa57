"""Our DataModules and callbacks around a LightningModule that knows nothing of this package."""

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint

from lightning_unreliable.callbacks import BestCheckpoint, EmbeddingDump, SiteDistances, SiteVote, run_folder
from lightning_unreliable.datamodules import PredictDataModule, RandomSplitDataModule, SiteSplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.results import read_metrics
from tests.running import NO_WANDB, new_trainer, run, write_corpus
from tests.stranger import BagOfWords, collate, features


@pytest.fixture(scope="module")
def folder(small_corpus, tmp_path_factory):
    callbacks = SiteVote(), EmbeddingDump(per_site=15), SiteDistances(per_site=10), BestCheckpoint()
    trainer, model = new_trainer(tmp_path_factory.mktemp("own"), *callbacks), BagOfWords(returns=("id",))
    data = SiteSplitDataModule(small_corpus, split_seed=0, collate_fn=collate)
    trainer.fit(model, datamodule=data)
    trainer.test(model, datamodule=data, verbose=False)
    return run_folder(trainer)


def test_the_site_vote_is_the_majority_of_the_stored_predictions(folder):
    predictions = pd.read_parquet(folder / "test/predictions.parquet")
    sites = pd.read_parquet(folder / "test/sites.parquet").set_index("site")
    shares = predictions.prediction.eq("reliable").groupby(predictions.site).mean()
    clear = shares[shares != 0.5]
    assert list(sites.prediction[clear.index]) == list(np.where(clear > 0.5, "reliable", "unreliable"))
    assert read_metrics(folder)["test/site_accuracy"] == (sites.prediction == sites.label).mean()


def test_the_dump_holds_each_sampled_articles_own_vector(folder, small_corpus):
    dump = pd.read_parquet(folder / "test/embeddings.parquet")
    sizes = pd.read_parquet(folder / "test/predictions.parquet").site.value_counts()
    assert dump.site.value_counts().to_dict() == sizes.clip(upper=15).to_dict()
    titles = pd.read_parquet(small_corpus).set_index("id").title[dump.id]
    np.testing.assert_allclose(np.stack(dump.embedding), features(titles), atol=1e-7)


def test_distances_lie_between_the_right_sites_samples(folder, data):
    from lightning_unreliable.callbacks.outputs import sample_rank

    def means(part):
        articles = data.dataset(part).to_pandas().sort_values("id", key=lambda ids: ids.map(sample_rank))
        samples = articles.groupby("site").head(10).groupby("site")
        return {site: features(own.title).mean(dim=0) for site, own in samples if len(own) == 10}

    test, train = means("test"), means("train")
    distances = pd.read_parquet(folder / "test/distances.parquet")
    assert list(distances) == ["site", "train_site", "l2", "cosine", "mmd", "coral", "emd"]
    assert len(distances) == len(test) * len(train) > 0
    expected = [np.linalg.norm(test[row.site] - train[row.train_site]) for row in distances.itertuples()]
    np.testing.assert_allclose(distances.l2, expected, rtol=1e-5)
    metrics = read_metrics(folder)
    assert (metrics["test/mmd"], "test/similarity_mmd_median" in metrics) == (
        pytest.approx(distances.mmd.mean()),
        True,
    )


def test_the_number_of_sites_is_capped_and_each_class_keeps_its_largest(data, tmp_path):
    trainer = new_trainer(tmp_path, SiteDistances(max_sites=2))
    trainer.validate(BagOfWords(), datamodule=data, verbose=False)
    distances = pd.read_parquet(run_folder(trainer) / "val/distances.parquet")
    assert len(distances) == 4
    sizes = data.dataset("train").to_pandas().value_counts(["label", "site"]).reset_index()
    assert set(distances.train_site) == set(sizes.groupby("label").site.first())


@pytest.mark.parametrize(
    ("options", "passes"), [({}, 2), ({"every_n_epochs": 0}, 0), ({"every_n_epochs": 2}, 1)]
)
def test_distances_follow_every_validation_and_reach_none_of_the_modules_metrics(
    data, tmp_path, options, passes
):
    class Counting(SiteDistances):
        reports = 0

        def report(self, evaluation):
            self.reports += {"mmd", "coral"} <= (metrics := super().report(evaluation)).keys()
            return metrics

    trainer = new_trainer(tmp_path, distances := Counting(**options), num_sanity_val_steps=2)
    trainer.fit(BagOfWords(), datamodule=data)
    assert (distances.reports, trainer.callback_metrics["validated"]) == (
        passes,
        len(data.split.parts["val"]),
    )


def test_only_the_samples_embeddings_are_held_and_outputs_are_gathered_once(data, tmp_path, monkeypatch):
    held = []
    monkeypatch.setattr(
        "lightning_unreliable.callbacks.evaluation.gather", lambda _, own: held.append(own) or [own]
    )
    new_trainer(tmp_path, SiteVote(), EmbeddingDump(per_site=3)).validate(BagOfWords(), data, verbose=False)
    ((outputs,),) = held
    assert len(outputs.embeddings) == 3 * len(data.split.manifest["parts"]["val"]["sites"])


@pytest.mark.parametrize(("kind", "seed"), [(SiteSplitDataModule, 1), (RandomSplitDataModule, 0)])
def test_a_checkpoint_is_refused_on_another_split_without_any_callback(
    folder, small_corpus, tmp_path, kind, seed
):
    other = kind(small_corpus, split_seed=seed, collate_fn=collate)
    with pytest.raises(InputError, match="another split"):
        new_trainer(tmp_path).test(BagOfWords(), other, ckpt_path=folder / "checkpoints/best.ckpt")


def test_a_module_that_was_just_trained_is_refused_on_another_split(data, small_corpus, tmp_path):
    trainer, model = new_trainer(tmp_path, SiteVote(), max_epochs=1), BagOfWords()
    trainer.fit(model, data.train_dataloader(), data.val_dataloader())
    other = SiteSplitDataModule(small_corpus, split_seed=1, collate_fn=collate)
    with pytest.raises(InputError, match="another split"):
        trainer.test(model, other.test_dataloader())


@pytest.mark.parametrize(("rename", "seen"), [(str, True), (str.upper, None)])
def test_without_ids_sites_count_as_seen_or_unseen_only_under_the_corpuss_names(data, tmp_path, rename, seen):
    class Renaming(BagOfWords):
        def test_step(self, batch, batch_idx, dataloader_idx):
            return super().test_step(batch) | {"site": [rename(site) for site in batch["site"]]}

    trainer = new_trainer(tmp_path, SiteVote())
    trainer.test(Renaming(returns=("label",)), data, verbose=False)
    assert set(pd.read_parquet(run_folder(trainer) / "seen/sites.parquet").in_training) == {seen}


def test_predict_knows_the_training_sites_from_the_checkpoint(folder, data, tmp_path):
    later = write_corpus(tmp_path / "later.parquet", articles=320)
    trainer = new_trainer(tmp_path, SiteVote())
    articles = PredictDataModule(later, classes=data.classes, collate_fn=collate)
    trainer.predict(BagOfWords(), articles, ckpt_path=folder / "checkpoints/best.ckpt")
    sites = pd.read_parquet(run_folder(trainer) / "predict/sites.parquet")
    assert set(sites.site[sites.in_training.eq(True)]) == set(data.dataset("train")["site"])


@pytest.mark.parametrize("plain", [False, True], ids=["datamodule", "plain loader"])
def test_each_epoch_is_shuffled_anew_and_a_stock_checkpoint_resumes_within_one(small_corpus, tmp_path, plain):
    def fit(*callbacks, **options):
        data, model = SiteSplitDataModule(small_corpus, split_seed=0, collate_fn=collate), BagOfWords()
        trainer = new_trainer(tmp_path, *callbacks, limit_val_batches=0)
        trainer.fit(model, data.train_dataloader() if plain else data, **options)
        assert len(list(data.train_dataloader())) == trainer.num_training_batches
        return model.trained_on_ids

    whole = fit(ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1))
    half = len(whole) // 2
    assert whole[:half] != whole[half:]
    for step in (3, half, half + 2):
        assert fit(ckpt_path=tmp_path / f"step={step}.ckpt") == whole[step:]


def test_overfitting_repeats_the_same_batches(data, tmp_path):
    new_trainer(tmp_path, overfit_batches=2).fit(model := BagOfWords(), data)
    assert model.trained_on_ids[:2] == model.trained_on_ids[2:]
    assert [len(ids) for ids in model.trained_on_ids] == [data.batch_size] * 4


def test_a_strategy_that_shards_the_model_is_refused(data, tmp_path):
    data.trainer = new_trainer(tmp_path)
    data.trainer.strategy.__class__ = pl.strategies.FSDPStrategy
    with pytest.raises(InputError, match="cannot run under FSDPStrategy"):
        data.val_dataloader()


def test_the_command_line_takes_a_module_and_a_collate_fn_but_not_from_a_checkpoint(
    small_corpus, tmp_path, capsys
):
    own = ["--model", "tests.stranger.BagOfWords", "--data.collate_fn", "tests.stranger.collate"]
    fitted = run("fit", tmp_path / "run", "--data.path", small_corpus, *own, *NO_WANDB)
    with pytest.raises(SystemExit):
        run("test", tmp_path / "refused", "--ckpt_path", fitted, *own[:2])
    assert "data.collate_fn" in capsys.readouterr().err
    tested = run("test", tmp_path / "test", "--ckpt_path", fitted, "--config", fitted / "config.yaml")
    assert read_metrics(tested)["test/accuracy"] == read_metrics(fitted)["test/accuracy"]
    assert "optimizer_states" not in torch.load(fitted / "checkpoints/best.ckpt", weights_only=True)
