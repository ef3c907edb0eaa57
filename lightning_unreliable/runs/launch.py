"""The devices and processes of a run: those that were asked for, or a refusal."""

import os
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment
from pytorch_lightning.utilities import rank_zero_only

from lightning_unreliable.errors import InputError
from lightning_unreliable.launcher import Launcher, find_launcher, visible_gpus
from lightning_unreliable.runs.precision import device_type

CPU_PROCESSES = 2
"""What ddp.yaml starts on a machine without a GPU."""


def launched_trainer(options: dict[str, Any]) -> Trainer:
    """A Trainer of these options that joins the processes of torchrun or srun, if one of them started this one."""
    options = options | {"plugins": list(options.get("plugins") or [])}
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in options["plugins"]):
        launcher = find_launcher()
        if not (launcher and launcher.processes > 1) and _is_ddp_on_every_cpu(options):
            options["devices"] = CPU_PROCESSES
        if launcher:
            options |= _joining(launcher, options)
        if launcher and launcher.name == "srun":
            os.environ["SLURM_NTASKS_PER_NODE"] = str(launcher.per_node)  # Lightning insists on it
            options["plugins"].append(SLURMEnvironment(auto_requeue=False))
        elif not launcher and "SLURM_NTASKS" in os.environ:  # a shell of the job: start the others from here
            options["plugins"].append(LightningEnvironment())
    trainer = Trainer(**options)
    if trainer.world_size != (asked := trainer.num_devices * trainer.num_nodes):
        raise InputError(
            f"The options ask for {asked} processes, but {trainer.world_size} would take part. Start as many "
            "processes as --trainer.devices times --trainer.num_nodes, with a strategy such as ddp."
        )
    # On one device Lightning would take this from RANK or SLURM_PROCID, and its loggers would keep silent.
    rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
    return trainer


def hardware(trainer: Trainer) -> dict[str, Any]:
    """What a run uses, and how many GPUs or CPU cores its first node has."""
    device = trainer.strategy.root_device
    if device.type == "cuda":
        name, available = torch.cuda.get_device_name(device), torch.cuda.device_count()
    else:
        name, available = device.type, _cores() if device.type == "cpu" else 1
    return {
        "accelerator": device.type,
        "device": name,
        "processes": trainer.world_size,
        "nodes": trainer.num_nodes,
        "available": available,
        "precision": trainer.precision,
    }


def describe_hardware(used: dict[str, Any]) -> str:
    """The line that a run starts with.

    >>> used = {"accelerator": "cuda", "device": "A100", "processes": 8, "nodes": 2, "available": 4}
    >>> describe_hardware(used | {"precision": "bf16-mixed"})
    'Device: A100. 8 processes on 2 nodes, 4 GPUs available on each. Precision: bf16-mixed.'
    """
    several = used["nodes"] > 1
    unit = "core" if used["accelerator"] == "cpu" else "GPU"
    processes = f"{used['processes']} process{'es' * (used['processes'] > 1)}"
    nodes = f" on {used['nodes']} nodes" if several else ""
    available = f"{used['available']} {unit}{'s' * (used['available'] > 1)} available{' on each' * several}"
    line = f"Device: {used['device']}. {processes}{nodes}, {available}. Precision: {used['precision']}."
    if used["accelerator"] == "cuda" and used["processes"] == 1 < used["available"]:
        line += " To use every GPU, add --config ddp.yaml."
    if used["accelerator"] == "cpu" and visible_gpus() and not torch.cuda.is_available():
        cause = (
            f"it is built for CUDA {torch.version.cuda}, which the driver may be too old for (see nvidia-smi)"
            if torch.version.cuda
            else "it is built without CUDA"
        )
        line += (
            f"\nThis machine has a GPU, but torch {torch.__version__} cannot use it: {cause}. "
            "Install a build that suits it, from https://pytorch.org/get-started."
        )
    return line


def _joining(launcher: Launcher, options: dict[str, Any]) -> dict[str, Any]:
    """The devices and nodes of a launcher's processes. The default of one device and one node gives way to them."""
    several, gpus = (
        launcher.processes > 1,
        torch.cuda.device_count() if _device_type(options) == "cuda" else 0,
    )
    devices, nodes = options.get("devices", 1), options.get("num_nodes", 1)
    if str(devices) in ("auto", "-1"):
        asked = launcher.per_node if several else max(gpus, 1)
    elif isinstance(devices, list) or "," in str(devices):
        asked = len(devices) if isinstance(devices, list) else len(devices.strip(",").split(","))
    else:
        devices = asked = launcher.per_node if int(devices) == 1 else int(devices)
    nodes = launcher.nodes if nodes == 1 else nodes

    flag = "--nproc-per-node" if launcher.name == "torchrun" else "--ntasks-per-node"
    started = (
        f"{launcher.name} started {launcher.processes} process{'es' * several} "
        f"on {launcher.nodes} node{'s' * (launcher.nodes > 1)}"
    )
    if launcher.processes % launcher.nodes or "," in os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""):
        raise InputError(f"{started}, but every node needs the same number. Set it with {flag}.")
    if (asked, nodes) != (launcher.per_node, launcher.nodes):
        raise InputError(
            f"{started}, but the options ask for {asked} on each of {nodes} (--trainer.devices, "
            f"--trainer.num_nodes). Each device needs a process of its own. Give {launcher.name} {flag}={asked} "
            f"and {nodes} node{'s' * (nodes > 1)}, or set --trainer.devices {launcher.per_node} "
            f"--trainer.num_nodes {launcher.nodes}."
        )
    if 0 < gpus < asked:
        raise InputError(
            f"{started}, but this one sees only {gpus} of the {asked} GPUs that its node needs. Each process must "
            f"see them all: under SLURM, ask with --gpus-per-node={asked}, not --gpus-per-task. Or lower {flag}."
        )
    return {"devices": asked if str(devices) in ("auto", "-1") else devices, "num_nodes": nodes}


def _device_type(options: dict[str, Any]) -> str:
    return device_type(options.get("accelerator", "auto"))


def _is_ddp_on_every_cpu(options: dict[str, Any]) -> bool:
    """Lightning counts all CPUs as one device, on which DDP would be a single process."""
    on_cpu = _device_type(options) == "cpu"
    return on_cpu and options.get("devices") == "auto" and options.get("strategy", "auto") != "auto"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
