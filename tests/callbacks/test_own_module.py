"""The callbacks on a LightningModule that knows nothing of this package, through the Python interface."""

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from torchmetrics import SumMetric

from lightning_unreliable.callbacks import BestCheckpoint, EmbeddingDump, SiteDistances, SiteVote, run_folder
from lightning_unreliable.callbacks.gather import PartOutputs
from lightning_unreliable.datamodules import PredictDataModule, SiteSplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import TitleClassifier, load_classifier
from lightning_unreliable.results import read_metrics


def features(titles):
    return HashingVectorizer(n_features=256).transform(titles).toarray()


class BagOfWords(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.head, self.validated = torch.nn.Linear(256, 2), SumMetric()

    def forward(self, batch):
        vectors = torch.tensor(features(batch.title), dtype=torch.float32)
        return {"id": batch.id, "logits": self.head(vectors), "embedding": vectors}

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch)["logits"], batch.label)

    def validation_step(self, batch):
        self.validated.update(len(batch.id))
        self.log("validated", self.validated, batch_size=1)
        return self(batch)

    def test_step(self, batch, batch_idx, dataloader_idx):
        return self(batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.1)


def new_trainer(root, *callbacks, **options):
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "accelerator": "cpu",
    }
    options = {"max_epochs": 2, "enable_checkpointing": False} | options
    return pl.Trainer(default_root_dir=root, callbacks=list(callbacks), **quiet, **options)


@pytest.fixture
def data(small_corpus):
    return SiteSplitDataModule(small_corpus, split_seed=0)


@pytest.fixture(scope="module")
def folder(small_corpus, tmp_path_factory):
    distances = SiteDistances(per_site=10, sample_size=10)
    trainer = new_trainer(tmp_path_factory.mktemp("own"), SiteVote(), EmbeddingDump(per_site=15), distances)
    model, data = BagOfWords(), SiteSplitDataModule(small_corpus, split_seed=0)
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
    def means(part):
        sample = data.articles(part, ("site", "title")).to_pandas()[data.sample_order(part) < 10]
        return {
            site: features(own.title).mean(axis=0) for site, own in sample.groupby("site") if len(own) == 10
        }

    test, train = means("test"), means("train")
    distances = pd.read_parquet(folder / "test/distances.parquet")
    assert list(distances) == ["site", "train_site", "l2", "cosine", "mmd", "coral", "emd"]
    assert len(distances) == len(test) * len(train) > 0
    expected = [np.linalg.norm(test[row.site] - train[row.train_site]) for row in distances.itertuples()]
    np.testing.assert_allclose(distances.l2, expected, rtol=1e-5)
    assert "test/similarity_mmd_median" in read_metrics(folder)


@pytest.mark.parametrize(("every", "passes"), [(0, 0), (1, 2), (2, 1)])
def test_the_training_pass_runs_when_asked_and_reaches_none_of_the_modules_metrics(
    data, tmp_path, monkeypatch, every, passes
):
    calls, loader = [], data.reference_dataloader
    monkeypatch.setattr(data, "reference_dataloader", lambda *args: calls.append(1) or loader(*args))
    trainer = new_trainer(tmp_path, SiteDistances(every_n_epochs=every), num_sanity_val_steps=2)
    trainer.fit(BagOfWords(), datamodule=data)
    assert (len(calls), trainer.callback_metrics["validated"]) == (passes, len(data.parts["val"]))


def test_only_the_samples_embeddings_are_held_and_outputs_are_gathered_once(data, tmp_path, monkeypatch):
    held = []
    monkeypatch.setattr(
        "lightning_unreliable.callbacks.evaluation.gather", lambda _, own: held.append(own) or own
    )
    new_trainer(tmp_path, SiteVote(), EmbeddingDump(per_site=3)).validate(
        BagOfWords(), datamodule=data, verbose=False
    )
    (outputs,) = held
    assert len(outputs["val"].embeddings) == 3 * len(data.split.manifest["parts"]["val"]["sites"])


@pytest.mark.parametrize("outputs", [None, {"id": ["a"]}, {"id": ["a"], "logits": torch.zeros(2, 2)}])
def test_other_outputs_are_refused_with_what_to_return(outputs):
    with pytest.raises(InputError, match="logits"):
        PartOutputs().add(outputs, sample=())


def test_a_classifier_trained_from_python_reopens_predicts_and_refuses_another_split(
    data, small_corpus, tiny_roberta, tmp_path
):
    trainer = new_trainer(tmp_path, SiteVote(), BestCheckpoint(), max_epochs=1, enable_checkpointing=True)
    trainer.fit(TitleClassifier(tiny_roberta), datamodule=data)
    folder = run_folder(trainer)
    # The module's torchmetrics and the callbacks' scikit-learn give the same accuracy.
    (alone,) = new_trainer(tmp_path).validate(load_classifier(folder), datamodule=data, verbose=False)
    assert alone["val/accuracy"] == pytest.approx(read_metrics(folder)["val/accuracy"])
    for model in (
        load_classifier(folder),
        TitleClassifier.load_from_checkpoint(folder / "checkpoints/best.ckpt"),
    ):
        trainer.predict(model, datamodule=PredictDataModule(small_corpus))
        assert run_folder(trainer) != folder
        verdicts = pd.read_parquet(run_folder(trainer) / "predict/predictions.parquet").set_index("id")
        validated = pd.read_parquet(folder / "val/predictions.parquet")
        np.testing.assert_allclose(
            np.stack(verdicts.probabilities[validated.id]), np.stack(validated.probabilities), atol=1e-6
        )
    with pytest.raises(InputError, match="another split"):
        trainer.test(model, datamodule=SiteSplitDataModule(small_corpus, split_seed=1))
