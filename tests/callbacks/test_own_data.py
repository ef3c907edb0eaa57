"""The callbacks beside a module and a DataModule that import nothing of this package."""

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import WandbLogger
from sklearn.metrics import balanced_accuracy_score

from lightning_unreliable.callbacks import EmbeddingDump, SiteDistances, SiteVote, run_folder
from lightning_unreliable.errors import InputError
from lightning_unreliable.results import read_metrics
from tests.offline_wandb import offline_runs
from tests.running import apart, new_trainer
from tests.stranger import Articles, BagOfWords, features

TABLES = ("predictions", "sites", "embeddings", "distances")


def all_three():
    return SiteVote(classes=["reliable", "unreliable"]), EmbeddingDump(per_site=15), SiteDistances()


def table(folder, name):
    return pd.read_parquet(folder / f"test/{name}.parquet")


@pytest.fixture(scope="module")
def fitted(theirs, tmp_path_factory):
    root = tmp_path_factory.mktemp("theirs")
    best = ModelCheckpoint(root / "mine", monitor="val/site_accuracy", mode="max")
    logger = WandbLogger(save_dir=root, mode="offline")
    stop = EarlyStopping("val/balanced_accuracy", mode="max", min_delta=1, patience=2)
    trainer, model = new_trainer(root, *all_three(), best, stop, max_epochs=9, logger=logger), BagOfWords()
    trainer.fit(model, theirs)
    epochs = trainer.current_epoch
    trainer.test(model, theirs, ckpt_path="best", verbose=False)
    logger.experiment.finish()
    return {"folder": run_folder(trainer), "model": model, "best": best, "epochs": epochs, "root": root}


def test_the_results_are_those_of_the_modules_own_outputs(fitted, theirs):
    articles, folder = pd.DataFrame(theirs.test), fitted["folder"]
    articles["guess"] = fitted["model"].head(features(articles.title)).argmax(dim=1)
    predictions, sites = table(folder, "predictions"), table(folder, "sites").set_index("site")
    assert list(predictions.id) == list(articles.id)
    assert list(predictions.prediction == "unreliable") == list(articles.guess == 1)
    expected = balanced_accuracy_score(articles.label, articles.guess)
    assert read_metrics(folder)["test/balanced_accuracy"] == pytest.approx(expected)
    shares = articles.groupby("site").guess.mean().loc[lambda share: share != 0.5]
    assert list(sites.prediction[shares.index] == "unreliable") == list(shares > 0.5)
    assert set(sites.index[sites.in_training]) == {article["site"] for article in theirs.test[-5:]}


def test_stock_callbacks_follow_the_metrics_and_the_users_wandb_logger_gets_curves(fitted):
    assert fitted["epochs"] == 3
    assert fitted["best"].best_model_score > 0
    (logged,) = offline_runs(fitted["root"])
    for name in ("val/mmd", "val/coral"):
        assert len({row["trainer/global_step"] for row in logged.history if name in row}) == 3
    assert [row["site"] for row in logged.table("test/site_table")] == list(
        table(fitted["folder"], "sites").site
    )


def test_new_callbacks_get_the_training_sites_and_embeddings_from_the_checkpoint(fitted, theirs, tmp_path):
    trainer = new_trainer(tmp_path, *all_three())
    trainer.test(
        BagOfWords(), theirs.test_dataloader(), ckpt_path=fitted["best"].best_model_path, verbose=False
    )
    for name in TABLES:
        pd.testing.assert_frame_equal(table(run_folder(trainer), name), table(fitted["folder"], name))


@pytest.mark.parametrize("returns", [("id", "label", "site"), ("label", "site")], ids=["by id", "without id"])
def test_under_ddp_a_stock_samplers_repeats_are_dropped(theirs, tmp_path, returns):
    assert len(theirs.test) % 2
    apart(fit_and_test_on_two_processes, Articles(theirs.train, theirs.val, theirs.test), returns, tmp_path)
    (folder,) = (tmp_path / "two").iterdir()
    model = BagOfWords(returns)
    model.load_state_dict(torch.load(tmp_path / "weights.pt"))
    trainer = new_trainer(tmp_path / "one", *all_three())
    trainer.test(model, theirs, verbose=False)
    assert len(table(folder, "predictions")) == len(theirs.test)
    for name in ("predictions", "embeddings"):
        pd.testing.assert_frame_equal(table(folder, name), table(run_folder(trainer), name), atol=1e-6)
    sites = table(folder, "sites")
    assert set(sites.site[sites.in_training]) == {article["site"] for article in theirs.test[-5:]}
    assert read_metrics(folder)["val/mmd"] > 0


def fit_and_test_on_two_processes(theirs, returns, root):
    model = BagOfWords(returns)
    trainer = new_trainer(
        root / "two", *all_three(), strategy="ddp_notebook", devices=2, enable_progress_bar=True
    )
    trainer.fit(model, theirs)
    trainer.test(model, theirs, verbose=False)
    assert (run_folder(trainer) / "test/sites.parquet").exists()
    torch.save(model.state_dict(), root / "weights.pt")


class Echo(pl.LightningModule):
    def test_step(self, batch, batch_idx, dataloader_idx=0):
        return batch


def scored(tmp_path, *batches):
    trainer = new_trainer(tmp_path, SiteVote(), EmbeddingDump(per_site=0))
    trainer.test(Echo(), iter(batches), verbose=False)
    return table(run_folder(trainer), "predictions")


def test_one_logit_numbered_sites_missing_labels_and_dates_are_understood(tmp_path):
    batch = {"logits": torch.tensor([2.0, -1.0, 0.5]), "label": torch.tensor([[1.0], [0.0], [-100.0]])}
    found = scored(
        tmp_path, batch | {"site": torch.tensor([7, 7, -1]), "date": ["2020-03-31", None, "2021-01-02"]}
    )
    np.testing.assert_allclose(np.stack(found.probabilities)[:, 1], batch["logits"].sigmoid(), rtol=1e-6)
    assert found[["site", "label"]].fillna("none").to_numpy().tolist() == [
        ["7", "1"],
        ["7", "0"],
        ["none", "none"],
    ]
    assert [str(day) for day in found.date] == ["2020-03-31", "None", "2021-01-02"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"logits": None}, "tensor with a row"),
        ({"site": None}, "logits, label"),
        ({"site": ["a"]}, "site must have an entry for each"),
        ({"label": [0, 2]}, "labels 2, which are not indices"),
        ({"id": ["a", "a"]}, "same id more than once"),
        ({"date": ["soon", "later"]}, "2020-03-31"),
    ],
)
def test_other_outputs_are_refused_with_what_to_return(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        scored(tmp_path, {"logits": torch.eye(2), "label": [0, 1], "site": ["a", "b"]} | change)


def test_each_loader_is_a_part_and_a_second_test_replaces_nothing(tmp_path):
    batch = {"logits": torch.eye(2), "label": [0, 1], "site": ["a", "b"]}
    trainer = new_trainer(tmp_path, SiteVote())
    folders = []
    for loaders in ([iter([batch]), iter([batch])], {"../later": iter([batch])}):
        trainer.test(Echo(), loaders, verbose=False)
        folders.append({path.name for path in run_folder(trainer).iterdir() if path.is_dir()})
    assert folders == [{"test", "test_1"}, {"_later"}]
    assert len(list(tmp_path.iterdir())) == 2


def test_sites_that_a_batch_writes_otherwise_are_not_taken_for_the_training_sites(theirs, tmp_path):
    class Renaming(BagOfWords):
        def test_step(self, batch, batch_idx=0):
            return super().test_step(batch) | {"site": [site.upper() for site in batch["site"]]}

    trainer, model = new_trainer(tmp_path, SiteVote(), max_epochs=1), Renaming()
    trainer.fit(model, theirs)
    trainer.test(model, theirs, verbose=False)
    assert table(run_folder(trainer), "sites").in_training.isna().all()
