"""Run by `make test-gpu`. With LIGHTNING_UNRELIABLE_TEST_DEVICE=cpu the same code runs on the CPU, with gloo."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from lightning_unreliable.checkpoints import read_checkpoint
from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models.encoder import Encoder
from lightning_unreliable.results import read_metrics
from tests.faults import fault
from tests.running import NO_WANDB, Job, assert_same_predictions
from tests.tiny import save_encoder

DEVICE = os.environ.get("LIGHTNING_UNRELIABLE_TEST_DEVICE", "cuda")
PROCESSES = torch.cuda.device_count() if DEVICE == "cuda" else 2

pytestmark = pytest.mark.skipif(not PROCESSES, reason="torch sees no GPU")


def outputs_and_gradients(encoder, tokens, packed, bf16):
    encoder.packed = packed
    with torch.autocast(DEVICE, torch.bfloat16, enabled=bf16):
        assert encoder.runs_packed == packed
        logits, vectors = encoder(tokens)
    loss = functional.cross_entropy(logits.float(), torch.arange(len(logits), device=DEVICE) % 2)
    gradients = torch.autograd.grad(loss, list(encoder.parameters()))
    flat = torch.cat([gradient.to_dense().flatten() for gradient in gradients])
    return logits.float(), vectors.float(), flat


@pytest.mark.parametrize("lengths", [(5, 17, 3, 9, 30, 12), (130, 4, 512, 97)], ids=["titles", "pairs"])
@pytest.mark.parametrize("kind", ["roberta", "bert"])
def test_in_bf16_the_packed_encoder_is_as_near_float32_as_the_stock_one(tmp_path, kind, lengths):
    # Heads of 64 dimensions, as in the real models, so that the same attention kernels are chosen.
    folder = save_encoder(kind, tmp_path, hidden_size=128, intermediate_size=256)
    encoder = Encoder.from_pretrained(folder, "ab", pair=True).eval().to(DEVICE)
    rng = np.random.default_rng(0)
    ids, types = [rng.integers(5, 200, n) for n in lengths], [np.arange(n) > 2 for n in lengths]
    tokens = Tokens.pack(ids, types, encoder.transformer.config.pad_token_id)
    tokens = Tokens(
        **{name: own.to(DEVICE) if torch.is_tensor(own) else own for name, own in vars(tokens).items()}
    )

    exact = outputs_and_gradients(encoder, tokens, packed=False, bf16=False)
    torch.testing.assert_close(
        outputs_and_gradients(encoder, tokens, True, False), exact, rtol=1e-3, atol=1e-4
    )
    ours, stock = (outputs_and_gradients(encoder, tokens, packed, bf16=True) for packed in (True, False))
    for own, theirs, truth in zip(ours, stock, exact, strict=True):
        assert (own - truth).norm() <= 3 * (theirs - truth).norm() + 0.01 * truth.norm()


@pytest.fixture(scope="module")
def args(recipe, tmp_path_factory):
    """Without dropout, so that any number of processes trains the same model."""
    still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    encoder = save_encoder("roberta", tmp_path_factory.mktemp("encoder"), **still)
    return [*recipe, *NO_WANDB, "--model.encoder", encoder, "--trainer.accelerator", DEVICE]


def fit(folder, *args):
    job = Job("fit", folder, *args)
    assert job.wait(300) == [0], job.log.read_text()
    return folder


def test_a_whole_fit_learns_in_the_default_precision(args, tmp_path, monkeypatch):
    monkeypatch.delenv("PL_TRAINER_PRECISION")
    folder = fit(tmp_path / "run", *args)
    assert json.loads((folder / "hardware.json").read_text())["accelerator"] == DEVICE
    metrics = read_metrics(folder)
    assert metrics["seen/accuracy"] > 0.6
    assert np.isfinite([metrics["test/mmd"], metrics["test/coral"]]).all()


@pytest.fixture(scope="module")
def brief(args, tmp_path_factory):
    """The options of six steps in float32, few enough for rounding to stay small, and their run on one device."""
    args = [*args, "--trainer.precision", "32-true", "--trainer.max_steps", "6", "--model.align", "mmd"]
    return args, fit(tmp_path_factory.mktemp("brief") / "run", *args)


def test_a_resumed_run_scores_as_an_uninterrupted_one(brief, tmp_path):
    (args, whole), folder = brief, tmp_path / "run"
    args = [*args, *fault(at=3, once=str(tmp_path / "sent"))]
    assert Job("fit", folder, *args).wait(300) == [143]
    assert read_checkpoint(folder / "checkpoints/last.ckpt")["global_step"] == 3
    assert_same_predictions(fit(folder, *args), whole, atol=2e-3)


def test_ddp_on_every_device_scores_as_one_device(brief, tmp_path):
    (args, one), folder = brief, tmp_path / "run"
    command = [sys.executable, "-m", "lightning_unreliable", "fit", *args, "--config", "ddp.yaml"]
    done = subprocess.run([*command, "--run_dir", folder], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert json.loads((folder / "hardware.json").read_text())["processes"] == PROCESSES
    assert_same_predictions(folder, one, atol=2e-3)
