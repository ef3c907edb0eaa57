"""The launcher that started this process, torchrun or srun, as its environment variables describe it."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# SLURM warns of a time limit with SIGUSR1.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]

# The variables from which torch and Lightning take a process's place among others.
_PLACE = re.compile(
    r"(LOCAL_|GROUP_|NODE_)?RANK|(LOCAL_)?WORLD_SIZE|MASTER_(ADDR|PORT)|TORCHELASTIC_\w+"
    r"|SLURM_(NTASKS\w*|PROCID|LOCALID|NODEID)"
)


@dataclass
class Launcher:
    name: str
    """torchrun or srun."""
    processes: int
    """On all nodes together."""
    nodes: int
    local_rank: int
    """This process's number on its node, from 0."""

    @property
    def per_node(self) -> int:
        return -(-self.processes // self.nodes)


def find_launcher() -> Launcher | None:
    """None for a process that was started directly: from a shell, from a batch script, or by Lightning."""
    variables = os.environ
    if "TORCHELASTIC_RUN_ID" in variables:
        processes = int(variables["WORLD_SIZE"])
        here = int(variables.get("LOCAL_WORLD_SIZE", processes))
        return Launcher("torchrun", processes, processes // here, int(variables["LOCAL_RANK"]))
    if not {"SLURM_NTASKS", "SLURM_PROCID"} <= variables.keys() or _in_slurm_shell():
        return None
    processes = int(variables["SLURM_NTASKS"])
    per_node = variables.get("SLURM_NTASKS_PER_NODE", "")
    implied = max(processes // int(per_node), 1) if per_node.isdecimal() else 1
    nodes = int(variables.get("SLURM_STEP_NUM_NODES") or variables.get("SLURM_NNODES") or implied)
    return Launcher("srun", processes, nodes, int(variables.get("SLURM_LOCALID", 0)))


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs that this process is meant to see, whether or not torch can use them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in listed.split(",") if name not in ("", "-1", "NoDevFiles")]
    return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


@contextmanager
def alone() -> Iterator[None]:
    """Have this process, and those that it starts, work apart from the others that a launcher started.

    Processes that see the same GPUs each take their share of them. That needs CUDA not to have been used yet.
    """
    launcher, gpus = find_launcher(), visible_gpus()
    names = [*filter(_PLACE.fullmatch, os.environ), "CUDA_VISIBLE_DEVICES"]
    before = {name: os.environ.get(name) for name in names}
    for name in names[:-1]:
        del os.environ[name]
    if launcher and launcher.per_node > 1 and gpus and "SLURM_GPUS_PER_TASK" not in os.environ:
        share = gpus[launcher.local_rank % len(gpus) :: launcher.per_node]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(share)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _in_slurm_shell() -> bool:
    """A batch script or an interactive shell has the variables of all the job's tasks, but is one process."""
    # SLURM numbers its own steps, such as the interactive shell, from near 2**32.
    in_step = int(os.environ.get("SLURM_STEP_ID", 2**32)) < 2**31
    if os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive"):
        return not in_step or os.isatty(0) or os.environ["SLURM_NTASKS"] == "1"
    return not in_step and os.environ.get("ENVIRONMENT") == "BATCH"
