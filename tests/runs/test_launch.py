"""What becomes of the options under each launcher. No process group is formed here; tests/cli/test_ddp.py does that."""

import os
import subprocess
from pathlib import Path
from unittest import mock

import pytest
import torch
from pytorch_lightning.accelerators import CUDAAccelerator
from pytorch_lightning.utilities import rank_zero_only

from lightning_unreliable.errors import InputError
from lightning_unreliable.launcher import alone, find_launcher
from lightning_unreliable.runs import launch
from lightning_unreliable.runs.launch import describe_hardware, hardware, launched_trainer
from tests.running import srun, torchrun

DDP = {"strategy": "ddp", "devices": "auto"}
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def _restore_the_process():
    with mock.patch.dict(os.environ), mock.patch.object(rank_zero_only, "rank", 0):
        yield


def trainer_under(variables, **options):
    os.environ.update(variables)
    return launched_trainer({"accelerator": "cpu", "devices": 1, "logger": False} | options)


def shell(variables, **more):
    return {name: value for name, value in variables.items() if "STEP" not in name} | more


@pytest.mark.parametrize("launcher", [srun, torchrun])
@pytest.mark.parametrize("options", [{}, DDP, {"devices": 3, "num_nodes": 2}])
def test_a_launchers_processes_are_joined(launcher, options):
    trainer = trainer_under(launcher(4, 6, nodes=2), **options)
    assert (trainer.world_size, trainer.global_rank, trainer.local_rank, trainer.num_nodes) == (6, 4, 1, 2)
    assert trainer.strategy.cluster_environment.creates_processes_externally


def test_srun_from_an_interactive_allocation_is_joined_too(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    trainer = trainer_under(srun(1, 2) | {"SLURM_JOB_NAME": "interactive"})
    assert (trainer.world_size, trainer.global_rank) == (2, 1)


@pytest.mark.parametrize(
    ("variables", "options", "remedy"),
    [
        (srun(0, 1), {"devices": 4}, "--ntasks-per-node=4"),
        (srun(0, 1), DDP, "--ntasks-per-node=2"),
        (srun(0, 2), {"num_nodes": 2}, "--trainer.num_nodes 1"),
        (srun(0, 3, nodes=2), {}, "every node needs the same number"),
        (torchrun(0, 2), {"devices": 3}, "--nproc-per-node=3"),
    ],
)
def test_another_number_of_processes_than_asked_for_is_refused(variables, options, remedy):
    with pytest.raises(InputError, match=remedy):
        trainer_under(variables, **options)


@pytest.mark.parametrize(
    "variables", [{}, shell(srun(0, 4), ENVIRONMENT="BATCH"), shell(srun(0, 4), SLURM_JOB_NAME="interactive")]
)
@pytest.mark.parametrize(("options", "processes"), [({}, 1), (DDP, 2), ({"devices": 3}, 3)])
def test_from_a_shell_the_command_starts_its_own_processes(variables, options, processes):
    trainer = trainer_under(variables, **options)
    assert trainer.world_size == processes
    assert processes == 1 or not trainer.strategy.cluster_environment.creates_processes_externally


@pytest.mark.parametrize(
    ("variables", "gpus", "options", "expected"),
    [
        ({}, 4, DDP, "auto"),
        (srun(1, 2), 4, DDP, 2),
        (srun(1, 2), 4, {"devices": [1, 3]}, [1, 3]),
        (srun(0, 1), 4, DDP, "--ntasks-per-node=4"),
        (srun(1, 2), 1, {}, "not --gpus-per-task"),
    ],
)
def test_the_gpus_that_lightning_is_asked_for(monkeypatch, variables, gpus, options, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(CUDAAccelerator, "is_available", lambda: True)
    built = mock.Mock(return_value=mock.Mock(world_size=1, num_devices=1, num_nodes=1, global_rank=0))
    monkeypatch.setattr(launch, "Trainer", built)
    if "--" in str(expected):
        with pytest.raises(InputError, match=expected):
            trainer_under(variables, accelerator="auto", **options)
    else:
        trainer_under(variables, accelerator="auto", **options)
        assert built.call_args.kwargs["devices"] == expected


@pytest.mark.parametrize("launcher", [srun, torchrun])
def test_a_process_that_works_alone_is_the_first_of_its_own_run_on_its_own_gpus(launcher):
    os.environ.update(launcher(3, 4, nodes=2), CUDA_VISIBLE_DEVICES="4,5,6,7")
    before, rank_zero_only.rank = dict(os.environ), 3
    with alone():
        assert (find_launcher(), os.environ["CUDA_VISIBLE_DEVICES"]) == (None, "5,7")
        assert (trainer_under({}).world_size, rank_zero_only.rank) == (1, 0)
    assert dict(os.environ) == before


@pytest.mark.parametrize(("visible", "warned"), [("0", True), ("", False)])
def test_a_gpu_that_torch_cannot_use_is_named(monkeypatch, visible, warned):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    line = describe_hardware(hardware(trainer_under({"CUDA_VISIBLE_DEVICES": visible})))
    assert line.startswith("Device: cpu. 1 process, ")
    assert ("Precision: 32-true." in line, "cannot use it" in line) == (True, warned)


@pytest.mark.parametrize(("script", "job"), [("fit.sbatch", "12"), ("study.sbatch", "10_2")])
@pytest.mark.parametrize("status", [0, 2, 138, 143])
def test_the_slurm_scripts_requeue_at_the_time_limit_and_only_then(tmp_path, script, job, status):
    for name, body in {"srun": f"exit {status}", "scontrol": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"SLURM_JOB_ID": "12", "SLURM_ARRAY_JOB_ID": "10", "SLURM_ARRAY_TASK_ID": "2"}
    variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    done = subprocess.run(["bash", DOCS / script], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, f"requeue {job}\n" if status == 138 else "")
