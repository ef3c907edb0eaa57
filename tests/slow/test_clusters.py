"""What a cluster does to a job: kills at any moment, several nodes, slow disks, shared caches."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lightning_unreliable.results import read_metrics
from tests.faults import signal_all
from tests.offline_wandb import offline_runs
from tests.running import NO_WANDB, ON_CPU, Job, assert_same_predictions, assert_same_weights, free_port

pytestmark = pytest.mark.slow

KILLS, KILLS_OF_ALL = 12, 8
LAYOUTS = [(1, 0), (1, 2), (2, 0), (2, 1)]  # processes, and loader workers of each


@pytest.fixture(scope="module")
def uninterrupted(recipe, tmp_path_factory):
    """For 1 and 2 processes: the options, the finished run, and how long it took."""
    args = [*recipe, *NO_WANDB, "--last.every_minutes", "0.002", "--trainer.callbacks", "[tests.faults.Slow]"]
    Job("fit", tmp_path_factory.mktemp("warm") / "run", *args).succeed()
    runs = {}
    for ranks in (1, 2):
        folder, start = tmp_path_factory.mktemp("whole") / "run", time.monotonic()
        Job("fit", folder, *args, ranks=ranks).succeed()
        runs[ranks] = args, folder, time.monotonic() - start
    return runs


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_run_killed_at_a_random_moment_ends_with_the_same_weights(uninterrupted, tmp_path, seed):
    rng, (ranks, workers) = random.Random(seed), LAYOUTS[seed % len(LAYOUTS)]
    args, whole, seconds = uninterrupted[ranks]
    args, folder = [*args, "--data.num_workers", workers], tmp_path / "run"
    job = Job("fit", folder, *args, ranks=ranks)
    time.sleep(rng.uniform(0.05, 0.75) * seconds)
    os.killpg(rng.choice(job.processes).pid, [signal.SIGTERM, signal.SIGINT, signal.SIGKILL][seed % 3])
    if not (
        folder / "config.yaml"
    ).exists():  # the others may still be waiting to meet it, and torchrun ends them
        job.kill()
    assert any(job.wait(seconds=20))
    Job("fit", folder, *args, ranks=ranks).succeed()
    assert_same_weights(folder, whole)
    assert_same_weights(folder, whole, "best.ckpt")
    assert read_metrics(folder) == read_metrics(whole)
    assert sorted(path.name for path in (folder / "checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]


@pytest.mark.parametrize("seed", range(KILLS_OF_ALL))
def test_sigterm_to_every_process_saves_the_run_and_its_wandb_log(uninterrupted, tmp_path, seed):
    rng, (ranks, workers) = random.Random(seed), LAYOUTS[seed % len(LAYOUTS)]
    args, whole, _ = uninterrupted[ranks]
    args, folder = [*args, "--data.num_workers", workers, "--wandb.mode", "offline"], tmp_path / "run"
    job = Job("fit", folder, *args, ranks=ranks)
    while not (folder / "checkpoints/last.ckpt").exists() and job.processes[0].is_alive():
        time.sleep(0.01)
    time.sleep(rng.uniform(0, 0.6))  # within the first two epochs
    for process in job.processes:
        signal_all(process.pid, signal.SIGTERM)
    assert job.wait() == [143] * ranks, job.log.read_text()
    assert "Stopped and saved" in job.log.read_text()
    Job("fit", folder, *args, ranks=ranks).succeed()
    assert_same_weights(folder, whole)
    assert read_metrics(folder) == read_metrics(whole)
    assert sum("val/accuracy" in row for stretch in offline_runs(folder) for row in stretch.history) == 3


def start_nodes(tmp_path, commands, environments):
    """Each node has a working folder and a cache of its own, as if it shared no disk."""
    nodes = []
    for node, (command, environment) in enumerate(zip(commands, environments, strict=True)):
        (home := tmp_path / f"node{node}").mkdir()
        own = {"LIGHTNING_UNRELIABLE_CACHE": str(home / "cache"), "PYTHONPATH": str(Path.cwd())}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        nodes.append(subprocess.Popen(command, cwd=home, env=os.environ | own | environment, **pipes))
    for node in nodes:
        output = node.communicate(timeout=240)[0]
        assert node.returncode == 0, output
    assert not (tmp_path / "node1/runs").exists()
    (folder,) = (tmp_path / "node0/runs").iterdir()
    return folder


def test_two_torchrun_nodes_outwait_slow_data_preparation(recipe, uninterrupted, tmp_path):
    strategy = '{"class_path": "DDPStrategy", "init_args": {"timeout": "0:00:15"}}'
    fit = ["fit", *recipe, *ON_CPU, *NO_WANDB, "--trainer.num_nodes", "2", "--trainer.strategy", strategy]
    fit += ["--data", "tests.faults.SlowOnSecondNode"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    commands = [[*launch, f"--node-rank={node}", "-m", "lightning_unreliable", *fit] for node in range(2)]
    assert_same_weights(start_nodes(tmp_path, commands, [{}, {}]), uninterrupted[2][1])


def test_two_nodes_in_slurms_environment_run_the_same_config(recipe, uninterrupted, tmp_path):
    fit = [
        sys.executable,
        "-m",
        "lightning_unreliable",
        "fit",
        *recipe,
        *ON_CPU,
        *NO_WANDB,
        "--config",
        "ddp.yaml",
    ]
    job = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "fit"}
    job |= {"SLURM_NODELIST": "127.0.0.1", "SLURM_LOCALID": "0", "MASTER_PORT": str(free_port())}
    environments = [job | {"SLURM_PROCID": node, "SLURM_NODEID": node} for node in "01"]
    assert_same_weights(start_nodes(tmp_path, [fit, fit], environments), uninterrupted[2][1])


def test_runs_share_one_empty_cache_at_once(recipe, trained, tmp_path):
    shared = {"LIGHTNING_UNRELIABLE_CACHE": str(tmp_path / "cache")}
    jobs = [Job("fit", tmp_path / str(index), *recipe, *NO_WANDB, environment=shared) for index in range(3)]
    for index, job in enumerate(jobs):
        job.succeed()
        assert_same_predictions(tmp_path / str(index), trained)
    assert len(list(tmp_path.glob("cache/tokens/*.arrow"))) == 1


def test_real_torchrun_needs_no_option_and_passes_on_a_stop(recipe, uninterrupted, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    fit = [
        "fit",
        *recipe,
        *ON_CPU,
        "--trainer.callbacks",
        "[tests.faults.Slow]",
        "--run_dir",
        tmp_path / "run",
    ]
    command = [*launch, f"--master-port={free_port()}", "-m", "lightning_unreliable", *fit]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as launcher:
        assert any("step 1 of" in line for line in launcher.stderr)
        launcher.terminate()
        assert "Stopped and saved" in launcher.stderr.read()
    assert [stretch.exit_code for stretch in offline_runs(tmp_path)] == [1]
    Job("fit", tmp_path / "run", "--config", tmp_path / "run/config.yaml", ranks=2).succeed()
    assert_same_weights(tmp_path / "run", uninterrupted[2][1])


def test_forked_processes_log_one_wandb_run(recipe, tmp_path):
    forked = ["--trainer.strategy", "ddp_fork", "--trainer.devices", "2", "--trainer.max_steps", "2"]
    job = Job("fit", tmp_path / "run", *recipe, *forked)
    job.succeed()
    training, scoring = offline_runs(tmp_path)
    assert (training.info.run_id, training.exit_code, scoring.exit_code) == (scoring.info.run_id, 0, 0)
    assert scoring.summary["test/accuracy"] == read_metrics(tmp_path / "run")["test/accuracy"]
    assert "wandb sync" in job.log.read_text()
