"""bf16 is the default only where it is native, and a checkpoint keeps its precision."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_unreliable.checkpoints import KEY
from lightning_unreliable.models import load_classifier
from lightning_unreliable.runs.precision import default_precision
from tests.running import NO_WANDB, assert_same_predictions, run


@pytest.fixture
def native(monkeypatch):
    """A function that says whether the hardware has native bf16. Emulation gives the same numbers."""
    monkeypatch.delenv("PL_TRAINER_PRECISION")

    def pretend(answer):
        for module in ("runs.precision", "models.predicting"):
            monkeypatch.setattr(f"lightning_unreliable.{module}.native_bf16", lambda device: answer)

    return pretend


def precision_of(folder):
    return json.loads((folder / "hardware.json").read_text())["precision"]


@pytest.mark.parametrize(
    ("recorded", "with_bf16", "without"),
    [
        (None, "bf16-mixed", "32-true"),
        ({}, "32-true", "32-true"),
        ({"precision": "bf16-mixed"}, "bf16-mixed", "32-true"),
        ({"precision": "16-mixed"}, "32-true", "32-true"),
        ({"precision": "64-true"}, "64-true", "64-true"),
        ({"options": {"trainer": {"precision": "bf16-mixed"}}}, "bf16-mixed", "32-true"),
    ],
)
def test_the_default_on_a_cpu(native, recorded, with_bf16, without):
    for answer, expected in ((True, with_bf16), (False, without)):
        native(answer)
        assert default_precision("cpu", recorded if recorded is None else {KEY: recorded}) == expected


def test_a_bf16_run_is_scored_in_bf16_by_the_command_and_in_python(native, recipe, small_corpus, tmp_path):
    native(True)
    folder = run("fit", tmp_path / "run", *recipe, "--trainer.max_steps", "3", *NO_WANDB)
    again = run("test", tmp_path / "again", "--ckpt_path", folder)
    assert precision_of(folder) == precision_of(again) == "bf16-mixed"
    assert_same_predictions(again, folder)

    stored = pd.read_parquet(folder / "test/predictions.parquet")
    titles = pd.read_parquet(small_corpus).set_index("id").title[stored.id]
    errors = []
    for answer in (True, False):
        native(answer)
        found = load_classifier(folder).predict(titles).probabilities
        errors.append(np.abs(np.stack(found) - np.stack(stored.probabilities)).mean())
    assert errors[0] < errors[1] < 0.01


def test_a_checkpoint_of_the_first_release_stays_in_float32(native, tmp_path, monkeypatch):
    native(True)
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent.parent / "samples/v1", tmp_path / "v1"))
    assert (
        precision_of(run("test", "again", "--ckpt_path", "title", "--data.path", "news.parquet")) == "32-true"
    )
