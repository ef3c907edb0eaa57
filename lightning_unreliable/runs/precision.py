"""The precision of a command that names none."""

import os
from typing import Any

from pytorch_lightning.accelerators import CPUAccelerator, CUDAAccelerator, MPSAccelerator

from lightning_unreliable.checkpoints import KEY
from lightning_unreliable.models.kernels import native_bf16

FLOAT32 = "32-true"


def default_precision(accelerator: Any, checkpoint: dict[str, Any] | None) -> str:
    """bf16 for a new model and the recorded precision for a trained one, where the hardware runs that natively.

    `checkpoint` is None for a new model. A trained one that records nothing runs in float32.
    """
    if chosen := os.environ.get("PL_TRAINER_PRECISION"):  # Lightning's own variable
        return chosen
    wanted = "bf16-mixed" if checkpoint is None else _recorded(checkpoint.get(KEY, {}))
    device = device_type(accelerator)
    if wanted.startswith("bf16"):
        return wanted if native_bf16(device) else FLOAT32
    return wanted if device == "cuda" or not wanted.startswith("16") else FLOAT32


def device_type(accelerator: Any) -> str:
    """What the Trainer will make of its option `accelerator`: cuda, cpu, or mps for any other."""
    open_choice = accelerator in ("auto", "gpu")
    if (open_choice or accelerator == "cuda" or isinstance(accelerator, CUDAAccelerator)) and (
        CUDAAccelerator.is_available()
    ):
        return "cuda"
    on_cpu = accelerator == "cpu" or isinstance(accelerator, CPUAccelerator)
    return "cpu" if on_cpu or (accelerator == "auto" and not MPSAccelerator.is_available()) else "mps"


def _recorded(own: dict[str, Any]) -> str:
    return str(own.get("precision") or own.get("options", {}).get("trainer", {}).get("precision") or FLOAT32)
