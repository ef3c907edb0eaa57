"""A pretend GPU, which finds the faults of placement that a real one would. The CPU does the arithmetic.

A tensor that is moved to it stays where it is, and its storage is marked. It then says that it is on cuda:0, and
can neither meet a CPU tensor nor become a NumPy array. Kernels, streams, memory and speed are not simulated.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
PLACE = {"device": GPU, "is_cuda": True, "is_cpu": False}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad", "__deepcopy__"}


def on_gpu(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "on_gpu")


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


def destination(name, args, kwargs):
    """The device that a call names, if any, and its other arguments."""
    if name in ("cuda", "cpu"):
        return torch.device(name), args[:1], {}
    if name in ("to", "type_as") and args[1:] and isinstance(args[1], Tensor):
        return GPU if on_gpu(args[1]) else CPU, (args[0], args[1].dtype), kwargs
    if name == "to" and args[1:] and isinstance(args[1], str | int | torch.device):
        return torch.device(args[1]), (args[0], CPU, *args[2:]), kwargs
    if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
        return torch.device(kwargs["device"]), args, kwargs | {"device": CPU}
    return None, args, kwargs


class Placement(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        tensors = tensors_in(args, kwargs)
        there = [each for each in tensors if on_gpu(each)]
        if there and name == "__get__" and function.__self__.__name__ in PLACE:
            return PLACE[function.__self__.__name__]
        if there and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

        device, args, kwargs = destination(name, args, kwargs)
        if device is not None:
            moves = name in ("to", "type_as", "cuda", "cpu")
            result = (Tensor.to if moves else function)(*args, **kwargs)
            if (moves or name == "as_tensor") and on_gpu(result) != (device.type == "cuda"):
                result = result.clone()
            return marked(result) if device.type == "cuda" else result

        indexed = name in ("__getitem__", "__setitem__") and on_gpu(args[0])
        if there and not indexed and name not in MAY_MIX and any(t.ndim and not on_gpu(t) for t in tensors):
            raise RuntimeError(
                f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu"
            )
        result = function(*args, **kwargs)
        return marked(result) if there and name not in ("copy_", "tensor") else result


def _for_the_cpu(function):
    """Autocast for cuda becomes that for the CPU."""

    def wrapped(*args, **kwargs):
        args = ["cpu" if each == "cuda" else each for each in args]
        return function(*args, **{key: "cpu" if each == "cuda" else each for key, each in kwargs.items()})

    return wrapped


@contextmanager
def simulated_gpu():
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "a simulated GPU",
        "get_device_capability": (9, 0),
        "is_current_stream_capturing": False,
        "get_rng_state": torch.zeros(1),
        "get_rng_state_all": [],
    } | dict.fromkeys(["set_device", "synchronize", "manual_seed", "set_rng_state", "set_rng_state_all"])
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer))
        stack.enter_context(patch("torch.accelerator.is_available", return_value=True))
        stack.enter_context(patch("torch.accelerator.current_stream"))().is_capturing.return_value = False
        for owner, name in (
            (torch.autocast, "__init__"),
            (torch, "is_autocast_enabled"),
            (torch, "get_autocast_dtype"),
        ):
            stack.enter_context(patch.object(owner, name, _for_the_cpu(getattr(owner, name))))
        stack.enter_context(Placement())
        yield
