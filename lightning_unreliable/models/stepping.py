"""What makes a training step faster outside the network."""

import ctypes
import platform

import torch
from torch.optim import Optimizer

# The numbers of three settings in glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4


def keep_freed_memory(keep: bool) -> None:
    """Have the process keep the memory that it frees, or go back to returning it to the system.

    A step on the CPU frees its gradients and activations, and the next needs as much again. If glibc returns that
    memory in between, having it mapped and zeroed anew is a sixth of a step.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # Any setting stops glibc from adapting its thresholds, so without `keep` they are those that it ends up with.
    libc.mallopt(M_MMAP_THRESHOLD, 2**25)
    libc.mallopt(M_TRIM_THRESHOLD, -1 if keep else 2**26)
    libc.mallopt(M_MMAP_MAX, 0 if keep else 2**16)
    if not keep:
        libc.malloc_trim(0)


def seed_device(device: torch.device, seed: int) -> None:
    """Seed the CPU and `device`. `torch.manual_seed` takes a millisecond over the kinds of device that are absent."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        (torch.cuda if device.type == "cuda" else torch).manual_seed(seed)


def clip_gradient_norm(optimizer: Optimizer, limit: float) -> None:
    """`clip_grad_norm_` for an optimizer's next step. Call it before each step."""
    weights = [each for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
    norm = torch.nn.utils.get_total_norm([each.grad for each in weights])
    if norm.is_cpu and getattr(optimizer, "_step_supports_amp_scaling", False):
        # A fused optimizer divides by this as it reads each gradient, which saves a pass over all of them.
        optimizer.grad_scale = ((norm.float() + 1e-6) / limit).clamp(min=1)  # type: ignore[attr-defined]
    else:
        torch.nn.utils.clip_grads_with_norm_(weights, limit, norm)
