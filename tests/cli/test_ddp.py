"""Real processes that talk through gloo on loopback."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from lightning_unreliable.results import read_metrics
from tests.running import NO_WANDB, ON_CPU, Job, assert_same_predictions, assert_same_weights, run, srun


@pytest.mark.parametrize("ranks", [2, 3])
def test_metrics_predictions_and_tables_equal_those_of_one_process(trained, tmp_path, ranks):
    Job("test", tmp_path / "out", "--ckpt_path", trained, ranks=ranks).succeed()
    assert_same_predictions(tmp_path / "out", trained)
    alone = {name: value for name, value in read_metrics(trained).items() if not name.startswith("val/")}
    assert read_metrics(tmp_path / "out") == alone
    for table in ("sites", "embeddings", "distances", "similarity"):
        ours, theirs = (
            pd.read_parquet(folder / f"test/{table}.parquet") for folder in (tmp_path / "out", trained)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_predict_counts_each_article_once_also_where_a_process_has_no_batch(trained, small_corpus, tmp_path):
    args = ["--ckpt_path", trained, "--data.path", small_corpus, "--data.eval_batch_size", "300"]
    Job("predict", tmp_path / "three", *args, ranks=3).succeed()
    assert_same_predictions(tmp_path / "three", run("predict", tmp_path / "one", *args), ["predict"])


def test_without_dropout_three_tasks_of_srun_train_the_weights_of_one(recipe, tiny_roberta, tmp_path):
    encoder = shutil.copytree(tiny_roberta, tmp_path / "encoder")
    config = json.loads((encoder / "config.json").read_text())
    (encoder / "config.json").write_text(
        json.dumps(config | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0})
    )
    # Shares of 6, 5 and 5 articles a step, and a single validation batch.
    args = [
        *recipe,
        "--model.encoder",
        encoder,
        "--data.eval_batch_size",
        "999",
        "--trainer.max_steps",
        "6",
        "--model.align",
        "mmd",
        *NO_WANDB,
    ]
    job = Job("fit", tmp_path / "three", *args, ranks=3, launcher=srun)
    job.succeed()
    assert json.loads((tmp_path / "three/hardware.json").read_text())["processes"] == 3
    output = job.log.read_text()
    assert (output.count("Device: cpu. 3 processes"), output.count("step 1 of 6, loss")) == (1, 1)
    run("fit", tmp_path / "one", *args)
    assert_same_weights(tmp_path / "three", tmp_path / "one", atol=1e-4)
    assert_same_predictions(tmp_path / "three", tmp_path / "one", ["val", "test"], atol=1e-4)


def test_the_ddp_config_starts_its_own_processes_and_makes_one_run(recipe, tmp_path):
    command = [sys.executable, "-m", "lightning_unreliable", "fit", *recipe, "--config", "ddp.yaml", *ON_CPU]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240, check=False)
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("site vote"), done.stderr.count("split of"), "Traceback" in done.stderr) == (
        1,
        1,
        False,
    )
    (folder,) = (tmp_path / "runs").iterdir()
    assert "Device: cpu. 2 processes" in done.stderr
    assert len(list(folder.glob("wandb/offline-run-*"))) == 1
    assert_same_predictions(run("test", tmp_path / "one", "--ckpt_path", folder, *NO_WANDB), folder)
