"""Whole commands in processes of their own, logged online to a stand-in for W&B's server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lightning_unreliable.checkpoints import read_checkpoint
from lightning_unreliable.results import read_metrics
from tests.faults import fault
from tests.running import ON_CPU, Job, srun
from tests.wandb_server import ENTITY, KEY, WandbServer, sync

BRIEF = ["--trainer.max_epochs=2", "--trainer.limit_train_batches=4", "--trainer.log_every_n_steps=1"]
BRIEF += ["--distances.enabled=false", "--embeddings.per_site=0"]


@pytest.fixture
def server():
    with WandbServer() as server:
        yield server


def assert_whole(stored, folder):
    metrics = read_metrics(folder)
    assert {name: stored.summary[name] for name in metrics} == metrics
    assert [step for step, _ in stored.curve("train/loss")] == list(range(8))
    assert [step for step, _ in stored.curve("val/accuracy")] == [3, 7]
    assert len(stored.table("test/site_table")) == metrics["test/sites"]
    assert stored.exit_code == 0


def test_a_whole_run_arrives_whatever_slurm_numbers_the_process(recipe, server, tmp_path):
    folder = tmp_path / "run"
    job = Job("fit", folder, *recipe, *BRIEF, environment=server.environment | {"SLURM_PROCID": "2"})
    job.succeed()
    ((name, stored),) = server.runs.items()
    assert_whole(stored, folder)
    assert stored.config["hardware"]["processes"] == 1
    assert job.log.read_text().endswith(f"/runs/{name}\n")
    assert not any(KEY.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_an_outage_from_the_first_validation_costs_nothing(recipe, server, tmp_path):
    environment = server.environment | {"WANDB_FINISH_TIMEOUT": "1"}
    job = Job(
        "fit", tmp_path / "run", *recipe, *BRIEF, *fault("Outage", url=server.url), environment=environment
    )
    job.succeed()
    (stored,) = server.runs.values()
    assert not stored.curve("val/accuracy")
    server.status = 200
    sync(job.log.read_text(), server.environment)
    assert_whole(stored, tmp_path / "run")


def test_sigterm_to_all_processes_in_validation_saves_and_resuming_completes_the_run(
    recipe, server, tmp_path
):
    folder = tmp_path / "run"
    args = [*recipe, *BRIEF, *fault(hook="val", group=True, once=str(tmp_path / "sent"))]
    job = Job("fit", folder, *args, environment=server.environment)
    assert job.wait() == [143], job.log.read_text()
    assert read_checkpoint(folder / "checkpoints/last.ckpt")["global_step"] == 4
    assert ("wandb sync" in job.log.read_text(), "Traceback" in job.log.read_text()) == (True, False)
    Job("fit", folder, *args, environment=server.environment).succeed()
    (stored,) = server.runs.values()
    assert_whole(stored, folder)


def test_the_users_own_logger_does_not_keep_a_signalled_run_from_saving(recipe, tmp_path):
    logger = {"class_path": "WandbLogger", "init_args": {"offline": True, "save_dir": str(tmp_path)}}
    args = [*recipe, *BRIEF, "--trainer.logger", json.dumps(logger), *fault(at=4, group=True)]
    job = Job("fit", tmp_path / "run", *args)
    assert (job.wait(), "Stopped and saved" in job.log.read_text()) == ([143], True), job.log.read_text()


def test_the_other_processes_wait_for_an_interrupted_upload(recipe, server, tmp_path):
    server.history_delay = 2
    job = Job(
        "fit",
        tmp_path / "run",
        *recipe,
        *BRIEF,
        *fault(at=2, rank=1),
        ranks=2,
        environment=server.environment,
    )
    job.processes[1].join(60)
    (stored,) = server.runs.values()
    assert (stored.exit_code, job.wait()) == (1, [143, 143]), job.log.read_text()


def test_a_signalled_study_stops_and_a_later_shard_logs_its_cells_and_the_dashboard(
    small_corpus, tiny_roberta, server, tmp_path
):
    stop = json.loads(fault(hook="val", group=True, once=str(tmp_path / "sent"))[1])
    trainer = {"accelerator": "cpu", "max_epochs": 2, "limit_train_batches": 2, "callbacks": stop}
    (config := tmp_path / "fit.yaml").write_text(
        json.dumps({"trainer": trainer, "embeddings": {"per_site": 0}})
    )
    args = [f"--data.path={small_corpus}", "--models=[title]", "--strategies=[site]", "--seeds=2"]
    args += [f"--model.encoder={tiny_roberta}", f"--fit.configs=[{config}]"]
    job = Job("study", tmp_path / "study", *args, environment=server.environment)
    assert (job.wait(), len(server.runs), "FAILED" in job.log.read_text()) == ([143], 1, False), (
        job.log.read_text()
    )
    job = Job("study", tmp_path / "study", *args, environment=server.environment | srun(1, 2))
    assert job.wait(180) == [0], job.log.read_text()
    (report,) = server.reports
    cells = [run for run in server.runs.values() if "cell" in run.config]
    assert [len(run.curve("val/accuracy")) for run in cells if run.config["cell"] in report["spec"]] == [2, 2]


def test_a_sweeps_agent_runs_fit_with_a_null(recipe, server, tmp_path):
    fit = [sys.executable, "-m", "lightning_unreliable", "fit", *recipe, *ON_CPU, *BRIEF, "--model.align=mmd"]
    server.sweep = {"command": [*fit, "${args}"]}
    server.trials = [{"model.align": None, "model.learning_rate": 1e-5}]
    agent = [sys.executable, "-m", "wandb", "agent", "--count", "1", f"{ENTITY}/news/sweep"]
    variables = os.environ | server.environment | {"PYTHONPATH": str(Path.cwd()), "WANDB_SERVICE": ""}
    done = subprocess.run(agent, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=240)
    assert server.runs.keys() == {"trial0"}, done.stderr
    stored, (folder,) = server.runs["trial0"], (tmp_path / "runs").iterdir()
    assert_whole(stored, folder)
    model = stored.config["options"]["model"]["init_args"]
    assert (model["align"], model["learning_rate"], stored.fields["sweep"]) == (None, 1e-5, "sweep")
