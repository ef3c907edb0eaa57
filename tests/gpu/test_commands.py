"""Each command gives on a GPU what it gives on the CPU. Without a real GPU, a simulated one checks placement."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
import pytorch_lightning as pl
import torch

from lightning_unreliable.callbacks import EmbeddingDump, SiteDistances, SiteVote
from lightning_unreliable.cli import main
from lightning_unreliable.models import load_classifier
from lightning_unreliable.models.encoder import Encoder
from lightning_unreliable.results import read_metrics
from tests.faults import fault
from tests.gpu.simulated import simulated_gpu
from tests.running import NO_WANDB, assert_same_predictions, new_trainer, run, write_corpus
from tests.tiny import save_encoder

gpu = nullcontext if torch.cuda.is_available() else simulated_gpu
ON_GPU = ["--trainer.accelerator", "auto"]
FINE_TUNED = ["--config", "site_split.yaml", "--trainer.max_steps", "3"]
RECIPES = {
    "titles": ("roberta", [*FINE_TUNED, "--model.align", "mmd", "--model.site_balance", "1"]),
    "pairs": ("bert", [*FINE_TUNED, "--config", "pair.yaml", "--model.max_length", "100"]),
    "stock": ("distilbert", [*FINE_TUNED, "--model.align", "coral", "--model.remove_house_style", "true"]),
    "frozen": ("roberta", ["--config", "robust.yaml", "--model.max_length", "32"]),
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus") / "news.parquet", articles=240, sites=12)


@pytest.fixture(params=RECIPES)
def options(request, corpus, tmp_path):
    kind, recipe = RECIPES[request.param]
    names = ["hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout"]
    still = dict.fromkeys([*names, "seq_classif_dropout"], 0.0)
    encoder = save_encoder(kind, tmp_path / "encoder", **still)
    return [*recipe, *NO_WANDB, "--data.path", corpus, "--model.encoder", encoder]


@pytest.mark.parametrize(
    "misuse",
    [lambda x: x + torch.ones(2), lambda x: x.numpy(), np.asarray, lambda x: torch.ones(2)[x.long()]],
)
def test_the_device_refuses_a_misplaced_tensor(misuse):
    with gpu():
        there = torch.nn.Linear(2, 2).cuda()(torch.ones(2, device="cuda")).detach() * 0
        assert there.is_cuda
        misuse(there.cpu())
        with pytest.raises((RuntimeError, TypeError)):
            misuse(there)


def test_a_model_fits_tests_and_explains_as_on_the_cpu(options, corpus, tmp_path):
    with gpu():
        ours = run("fit", tmp_path / "gpu", *options, *ON_GPU)
        tested = run("test", tmp_path / "tested", "--ckpt_path", ours, *NO_WANDB, *ON_GPU)
        sample = ["--data.path", corpus, "--data.per_site", "5", "--explain", "true", *NO_WANDB]
        explained = run("predict", tmp_path / "explained", "--ckpt_path", ours, *sample, *ON_GPU)
        predicted = load_classifier(ours).cuda().predict("Council approves budget", "The vote was close.")
    theirs = run("fit", tmp_path / "cpu", *options)

    for folder in (ours, tested, explained):
        assert json.loads((folder / "hardware.json").read_text())["accelerator"] == "cuda"
    assert_same_predictions(ours, theirs, atol=2e-3)
    assert_same_predictions(tested, theirs, atol=2e-3)
    assert read_metrics(ours)["test/l2"] == pytest.approx(read_metrics(theirs)["test/l2"], rel=0.01)
    assert (explained / "predict/distances.parquet").exists()
    expected = load_classifier(theirs).predict("Council approves budget", "The vote was close.")
    np.testing.assert_allclose(predicted["probabilities"][0], expected["probabilities"][0], atol=2e-3)


def test_crossval_takes_the_gpu_and_bf16_by_default(options, tmp_path, monkeypatch):
    monkeypatch.delenv("PL_TRAINER_PRECISION")
    with gpu():
        main(["crossval", *map(str, options), "--folds", "2", "--out", str(tmp_path / "out")])
        native = torch.cuda.get_device_capability()[0] >= 8
    used = [json.loads(path.read_text()) for path in tmp_path.glob("out/folds/**/hardware.json")]
    assert {(own["accelerator"], own["precision"] == "bf16-mixed") for own in used} == {("cuda", native)}
    assert read_metrics(tmp_path / "out")["test/articles"] == 240


def test_the_packed_pass_stays_on_through_training_and_scoring(tiny_roberta):
    """transformers would put kernels from the Hub into the model at each change of mode."""
    new = Encoder.from_pretrained(tiny_roberta)
    stored = Encoder.from_weights(new.transformer.config.to_dict(), new.transformer.state_dict())
    with gpu():
        for encoder in (new, stored):
            assert encoder.cuda().eval().runs_packed
            assert encoder.train().runs_packed


@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-true"])
def test_a_run_goes_on_from_a_stop_and_is_exported(recipe, corpus, tmp_path, precision):
    options = [*recipe, *NO_WANDB, *ON_GPU, "--data.path", corpus, "--trainer.precision", precision]
    stopping = [*options, *fault(at=2, once=str(tmp_path / "sent"))]
    with gpu():
        whole = run("fit", tmp_path / "whole", *options)
        with pytest.raises(SystemExit, match="143"):
            run("fit", tmp_path / "resumed", *stopping)
        resumed = run("fit", tmp_path / "resumed", *stopping)
        main(["export", "--ckpt_path", str(resumed), "--out", str(tmp_path / "exported")])
        foreign = ["--ckpt_path", tmp_path / "exported", "--data.path", corpus, "--calibrate", "true"]
        checked = run("predict", tmp_path / "checked", *foreign, *NO_WANDB, *ON_GPU)
    assert_same_predictions(resumed, whole, atol=0.02)
    assert (checked / "calibration.json").exists()


class Own(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.layer(batch["x"]), batch["label"])

    def validation_step(self, batch):
        return {"logits": self.layer(batch["x"]), "embedding": batch["x"]} | batch


def test_the_callbacks_read_tensors_of_a_module_of_ones_own(tmp_path):
    def metrics(accelerator):
        torch.manual_seed(0)
        articles = [{"x": torch.randn(2) + n % 2, "label": n % 2, "site": n % 6, "id": n} for n in range(120)]
        loader = torch.utils.data.DataLoader(articles, batch_size=16)
        callbacks = SiteVote(), SiteDistances(), EmbeddingDump()
        trainer = new_trainer(tmp_path / accelerator, *callbacks, accelerator=accelerator, devices=1)
        trainer.fit(Own(), loader, loader)
        return {name: value.item() for name, value in trainer.callback_metrics.items()}

    with gpu():
        ours = metrics("cuda")
    assert {"val/site_accuracy", "val/mmd"} <= set(ours)
    assert ours == pytest.approx(metrics("cpu"), abs=1e-4, nan_ok=True)
