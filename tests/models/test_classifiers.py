"""The shipped LightningModules from Python: with plain loaders, in spawned processes, and from checkpoints."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader

from lightning_unreliable.callbacks import BestCheckpoint, SiteVote, run_folder
from lightning_unreliable.datamodules import PredictDataModule, SiteSplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import FrozenClassifier, TitleClassifier, export, load_classifier
from lightning_unreliable.results import read_metrics
from tests.running import apart, new_trainer


@pytest.fixture
def data(small_corpus):
    return SiteSplitDataModule(small_corpus, split_seed=0)


def probabilities(trainer, part="test"):
    table = pd.read_parquet(run_folder(trainer) / part / "predictions.parquet").sort_values("id")
    return np.stack(table.probabilities)


def stock_loader(data, part):
    return DataLoader(data.dataset(part).remove_columns("date"), batch_size=32)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(TitleClassifier, {"site_balance": 1, "remove_house_style": True}), (FrozenClassifier, {})],
)
def test_plain_loaders_give_the_model_that_the_datamodule_gives(
    small_corpus, tiny_roberta, tmp_path, kind, options
):
    found = []
    for plain in (False, True):
        torch.manual_seed(0)
        model, data = kind(tiny_roberta, 32, **options), SiteSplitDataModule(small_corpus, split_seed=0)
        trainer = new_trainer(tmp_path, SiteVote(), max_epochs=1)
        trainer.fit(model, *([data.train_dataloader(), data.val_dataloader()] if plain else [data]))
        trainer.test(model, data.test_dataloader() if plain else data, verbose=False)
        found.append(probabilities(trainer))
    trainer = new_trainer(tmp_path, SiteVote())
    trainer.test(model, stock_loader(data, "test"), verbose=False)
    for other in (found[1], probabilities(trainer)):
        np.testing.assert_allclose(other, found[0], atol=1e-5)


def test_a_frozen_model_learns_the_same_from_a_stock_dataloader(data, tiny_roberta, tmp_path):
    heads = []
    for loader in (data.train_dataloader(), stock_loader(data, "train")):
        model = FrozenClassifier(tiny_roberta, 32, classes=data.classes)
        new_trainer(tmp_path).fit(model, loader)
        heads.append(model.network.head.state_dict())
    torch.testing.assert_close(*heads, atol=1e-3, rtol=1e-3)


def test_a_fine_tuned_model_learns_from_a_stock_dataloader_with_three_classes(tiny_roberta, tmp_path):
    words = ["rain in the north", "budget vote today", "match ends level"]
    articles = [{"title": words[row % 3], "label": row % 3, "site": f"site{row % 6}"} for row in range(48)]
    loader = DataLoader(articles, batch_size=12)
    model = TitleClassifier(tiny_roberta, learning_rate=0.01, classes=["weather", "politics", "sport"])
    trainer = new_trainer(tmp_path, SiteVote(), max_epochs=6)
    trainer.fit(model, loader, loader)
    sites = pd.read_parquet(run_folder(trainer) / "val/sites.parquet")
    assert list(sites.prediction) == ["weather", "politics", "sport"] * 2
    assert sites.in_training.all()
    for options, words in (({}, "as classes"), ({"site_balance": 1}, "site_balance must see all")):
        with pytest.raises(InputError, match=words):
            new_trainer(tmp_path).fit(TitleClassifier(tiny_roberta, **options), loader)


@pytest.mark.parametrize(
    ("kind", "strategy"), [(TitleClassifier, "ddp_notebook"), (FrozenClassifier, "ddp_spawn")]
)
def test_the_parent_of_spawned_processes_has_the_trained_model(
    small_corpus, tiny_roberta, tmp_path, kind, strategy
):
    articles = pd.read_parquet(small_corpus)
    third = articles.site.isin(articles.site[articles.label == "reliable"].unique()[:4])
    articles.assign(label=articles.label.mask(third, "satire")).to_parquet(tmp_path / "three.parquet")
    apart(fit_and_score_in_the_parent, kind, strategy, tiny_roberta, tmp_path)


def fit_and_score_in_the_parent(kind, strategy, encoder, root):
    model, data = kind(encoder, 24), SiteSplitDataModule(str(root / "three.parquet"), split_seed=0)
    trainer = new_trainer(root, SiteVote(), strategy=strategy, devices=2, max_epochs=1)
    trainer.fit(model, data)
    assert model.classes == ["reliable", "satire", "unreliable"]
    alone = new_trainer(root / "alone", SiteVote())
    alone.validate(model, data, verbose=False)
    np.testing.assert_allclose(probabilities(alone, "val"), probabilities(trainer, "val"), atol=1e-5)
    with pytest.raises(InputError, match="another split"):
        alone.validate(model, SiteSplitDataModule(str(root / "three.parquet"), split_seed=1))


def test_hooks_and_gradient_checkpointing_that_are_set_before_fit_act(data, tiny_roberta, tmp_path):
    model, calls = TitleClassifier(tiny_roberta), []
    model.network.transformer.activation_checkpointing_enable()
    model.network.transformer.base_model.encoder.layer[0].attention.register_forward_pre_hook(
        lambda *_: calls.append(1)
    )
    new_trainer(tmp_path, max_steps=1, limit_val_batches=0).fit(model, data)
    assert len(calls) == 2  # the forward pass, and its repeat in the backward pass
    assert not TitleClassifier(tiny_roberta, packed=False).network.runs_packed


def test_a_model_reopens_without_its_encoder_predicts_and_refuses_another_split(
    data, small_corpus, tiny_roberta, tmp_path
):
    encoder = shutil.copytree(tiny_roberta, tmp_path / "encoder")
    trainer = new_trainer(tmp_path, SiteVote(), BestCheckpoint(), max_epochs=1)
    trainer.fit(TitleClassifier(encoder), datamodule=data)
    shutil.rmtree(encoder)
    folder = run_folder(trainer)
    # The module's own torchmetrics and the callbacks' scorer give the same accuracy.
    (alone,) = new_trainer(tmp_path).validate(load_classifier(folder), datamodule=data, verbose=False)
    assert alone["val/accuracy"] == pytest.approx(read_metrics(folder)["val/accuracy"])
    validated = pd.read_parquet(folder / "val/predictions.parquet")
    for model in (
        load_classifier(folder),
        TitleClassifier.load_from_checkpoint(folder / "checkpoints/best.ckpt"),
    ):
        other = new_trainer(tmp_path, SiteVote())
        other.predict(model, datamodule=PredictDataModule(small_corpus))
        predicted = pd.read_parquet(run_folder(other) / "predict/predictions.parquet").set_index("id")
        np.testing.assert_allclose(
            np.stack(predicted.probabilities[validated.id]), np.stack(validated.probabilities), atol=1e-6
        )
        sites = pd.read_parquet(run_folder(other) / "predict/sites.parquet")
        assert set(sites.site[sites.in_training]) == set(data.dataset("train")["site"])
    reseeded = SiteSplitDataModule(small_corpus, split_seed=1)
    with pytest.raises(InputError, match="another split"):
        trainer.test(model, datamodule=reseeded)


def test_a_model_that_needs_cleaned_text_is_not_exported(tiny_roberta, tmp_path):
    with pytest.raises(InputError, match="would give other predictions"):
        export(TitleClassifier(tiny_roberta, remove_house_style=True), tmp_path / "model")
    assert not (tmp_path / "model").exists()
