"""Running the command line: in this process, or in real ones that skip the seconds of imports."""

import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytorch_lightning as pl
import torch

from lightning_unreliable.analysis import probabilities_of
from lightning_unreliable.cli import main
from lightning_unreliable.corpus import demo

ON_CPU = ["--trainer.accelerator", "cpu"]
NO_WANDB = ["--wandb.mode", "disabled"]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["lightning_unreliable.runs.commands", "transformers.models.roberta.modeling_roberta"]
)


def write_corpus(path, articles=640, sites=16, drop=()):
    """A small synthetic corpus as a Parquet file."""
    table = demo.generate(seed=1, articles=articles, sites=sites)
    kept = [name for name in ("id", "title", "body", "site", "date", "label") if name not in drop]
    pq.write_table(table.select(kept), path)
    return str(path)


def run(command, folder, *args):
    """Run a command in this process, with `folder` as its run's folder."""
    main([command, *ON_CPU, "--trainer.enable_progress_bar=false", *map(str, args), f"--run_dir={folder}"])
    return Path(folder)


def weights(folder, name="last.ckpt"):
    return torch.load(Path(folder, "checkpoints", name), weights_only=True)["state_dict"]


def assert_same_weights(left, right, name="last.ckpt", atol=0.0):
    assert_close(weights(left, name), weights(right, name), atol)


def assert_close(ours, theirs, atol):
    """The keys' bias has no effect, so its gradient is rounding noise, which Adam scales up to full steps."""
    ours, theirs = (
        {k: v for k, v in w.items() if not (atol and k.endswith("key.bias"))} for w in (ours, theirs)
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=atol)


def assert_same_predictions(left, right, parts=("test", "seen"), atol=0.0):
    for part in parts:
        ours, theirs = (pq.read_table(Path(folder, part, "predictions.parquet")) for folder in (left, right))
        columns = [name for name in theirs.column_names if name != "probabilities"]
        assert ours.select(columns) == theirs.select(columns)
        np.testing.assert_allclose(probabilities_of(ours), probabilities_of(theirs), rtol=0, atol=atol)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def in_processes(function, ranks, *args):
    """Call `function(rank, *args)` in a process for each rank. A failure in any of them fails the test."""
    torch.multiprocessing.start_processes(function, args, ranks, start_method="forkserver")


def torchrun(rank, ranks, nodes=1):
    """The variables that torchrun gives a process."""
    node, local = divmod(rank, ranks // nodes)
    place = {"RANK": rank, "LOCAL_RANK": local, "GROUP_RANK": node, "TORCHELASTIC_RUN_ID": "test"}
    sizes = {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks // nodes}
    return {name: str(value) for name, value in (place | sizes).items()}


def srun(rank, ranks, nodes=1):
    """The variables that `srun --ntasks` gives a task."""
    node, local = divmod(rank, ranks // nodes)
    job = {"JOB_ID": 1, "JOB_NAME": "fit", "STEP_ID": 0, "NTASKS": ranks, "NNODES": nodes}
    place = {"PROCID": rank, "LOCALID": local, "NODEID": node}
    return {f"SLURM_{name}": str(value) for name, value in (job | place).items()}


class Job:
    """A command on one process or more, each started as `launcher` would start it."""

    def __init__(self, command, folder, *args, ranks=1, environment=None, launcher=torchrun):
        self.log = Path(f"{folder}.{time.monotonic_ns()}.log")
        place = ["--out", folder] if command == "study" else ["--run_dir", folder]
        args = [command, *map(str, [*([] if command == "study" else ON_CPU), *args, *place])]
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        meeting["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        self.processes = []
        for rank in range(ranks):
            variables = dict(os.environ) | (environment or {})
            variables.pop("WANDB_SERVICE", None)  # a job has a helper process of its own
            if ranks > 1:
                variables |= meeting | launcher(rank, ranks)
            self.processes.append(_forks.Process(target=_child, args=(args, variables, self.log)))
            self.processes[-1].start()

    def wait(self, seconds=60):
        """The exit status of each process. One that outlasts `seconds` fails the test."""
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))
        statuses = [process.exitcode for process in self.processes]
        self.kill()
        assert None not in statuses, f"hung: {self.log.read_text()}"
        return statuses

    def kill(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def succeed(self):
        assert set(self.wait()) == {0}, self.log.read_text()


def _child(args, variables, log):
    os.setsid()
    os.environ.clear()
    os.environ.update(variables)
    multiprocessing.set_start_method("fork", force=True)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    # A progress bar reads metrics on rank 0 alone, which changes the order of the collectives.
    sys.stdout.isatty = lambda: "TORCHELASTIC_RUN_ID" in variables
    main(args)


def new_trainer(root, *callbacks, **options):
    """A quiet Trainer on the CPU, as a Python user would make it."""
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    saves = any(isinstance(callback, pl.callbacks.Checkpoint) for callback in callbacks)
    options = quiet | {"max_epochs": 2, "enable_checkpointing": saves, "accelerator": "cpu"} | options
    return pl.Trainer(default_root_dir=root, callbacks=list(callbacks), **options)


def apart(function, *args):
    """Call a function in a process of its own, from which a Trainer can fork without touching the tests' state."""
    process = _forks.Process(target=_call, args=(dict(os.environ), function, args))
    process.start()
    process.join(120)
    status = process.exitcode
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    assert status == 0


def _call(variables, function, args):
    os.setsid()
    os.environ.update(variables, GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    function(*args)
