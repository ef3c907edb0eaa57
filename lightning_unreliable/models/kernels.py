"""Faster CPU forms of a linear layer and of dropout. Elsewhere these are torch's own."""

from typing import Any

import torch
from torch import Tensor, nn

# Below this many multiply-adds, setting oneDNN up for a shape costs more than it saves.
ONEDNN_FROM = 2**24
DROPOUT_STEPS = 2**16


def native_bf16(device: torch.device | str) -> bool:
    """Whether a device multiplies in bfloat16 natively. Elsewhere that is emulated, and slower than float32."""
    device = torch.device(device)
    if device.type == "cuda":
        return torch.cuda.is_available() and torch.cuda.get_device_capability(device)[0] >= 8
    features = torch.cpu.get_capabilities()
    instructions = features.get("avx512_bf16") or features.get("amx_bf16")
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and bool(instructions)


def linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """`layer(inputs)` for a matrix. In float32 on x86 it uses oneDNN, where torch would use the slower MKL."""
    if (
        inputs.is_cpu
        and inputs.dtype == torch.float32
        and type(layer) is nn.Linear
        and len(inputs) * layer.weight.numel() >= ONEDNN_FROM
        and torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
        and not torch.is_autocast_enabled("cpu")
    ):
        return _OneDnnLinear.apply(inputs, layer.weight, layer.bias)
    return layer(inputs)


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left @ right.T + bias, by the operator that `torch.compile` uses for it."""
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        return (
            _product(grad, weight.T) if for_inputs else None,
            _product(grad.T, inputs.T) if for_weight else None,
            grad.sum(dim=0) if for_bias else None,
        )


def dropout(layer: nn.Dropout, inputs: Tensor) -> Tensor:
    """`layer(inputs)`. On the CPU each 64-bit draw decides four elements, so the rate is rounded to 2**-16."""
    return _Masked.apply(inputs, *_draw(layer, inputs)) if _draws_here(layer, inputs) else layer(inputs)


def dropped_product(layer: nn.Dropout, weights: Tensor, values: Tensor) -> Tensor:
    """`dropout(layer, weights) @ values`, without keeping the dropped weights for the backward pass."""
    if not _draws_here(layer, weights):
        return layer(weights) @ values
    keep, scale = _draw(layer, weights)
    return _MaskedProduct.apply(weights.to(values.dtype), keep, values) * scale


def _draws_here(layer: nn.Dropout, inputs: Tensor) -> bool:
    return layer.training and inputs.is_cpu and 0 < layer.p < 1 - 1 / DROPOUT_STEPS


def _draw(layer: nn.Dropout, inputs: Tensor) -> tuple[Tensor, float]:
    """Which elements stay, as bytes since they convert faster than booleans, and what they are scaled by."""
    dropped = round(layer.p * DROPOUT_STEPS)
    draws = torch.empty((inputs.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    keep = draws.view(torch.int16)[: inputs.numel()].view(inputs.shape) >= dropped - DROPOUT_STEPS // 2
    return keep.view(torch.uint8), DROPOUT_STEPS / (DROPOUT_STEPS - dropped)


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        return keep.to(inputs.dtype).mul_(scale).mul_(inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Masked.apply(grad, *ctx.saved_tensors, ctx.scale), None, None


class _MaskedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, keep: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(weights, keep, values)
        return keep.to(weights.dtype).mul_(weights) @ values

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        weights, keep, values = ctx.saved_tensors
        mask = keep.to(weights.dtype)
        return (grad @ values.mT).mul_(mask), None, mask.mul_(weights).mT @ grad
