"""Faster CPU forms of a linear layer and of dropout. Elsewhere these are torch's own."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# From this many multiply-adds, oneDNN beats torch's default, MKL, in float32. Its lead comes from AVX-512, which MKL
# does not use on AMD's processors, the only ones with SSE4a. On the others it is nearly always the slower one.
_MKL_LAGS = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu.get_capabilities().get("sse4a")
ONEDNN_FROM = 2**24 if _MKL_LAGS else math.inf
DROPOUT_STEPS = 2**16

# Kept beside the layers rather than in them, since oneDNN's tensors can be neither copied nor pickled.
_reordered: WeakKeyDictionary[nn.Module, tuple[list[Any], Tensor, Tensor]] = WeakKeyDictionary()


def native_bf16(device: torch.device | str) -> bool:
    """Whether a device multiplies in bfloat16 natively. Elsewhere that is emulated, and slower than float32."""
    device = torch.device(device)
    if device.type == "cuda":
        return torch.cuda.is_available() and torch.cuda.get_device_capability(device)[0] >= 8
    features = torch.cpu.get_capabilities()
    instructions = features.get("avx512_bf16") or features.get("amx_bf16")
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and bool(instructions)


def product_dtype(layer: nn.Linear) -> torch.dtype:
    """The type that a linear layer multiplies in: that of autocast where it is on, or else the weights'."""
    device = layer.weight.device.type
    mixed = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if mixed else layer.weight.dtype


def linear(layers: Sequence[nn.Linear], inputs: Tensor, activation: Callable | None = None) -> Tensor:
    """The outputs of linear layers for one matrix, side by side, from a single product."""
    dtype = product_dtype(layers[0])
    inputs, bias = inputs.to(dtype), _joined([layer.bias for layer in layers], dtype)
    onednn = (
        inputs.is_cpu
        and torch.backends.mkldnn.enabled
        and not torch.compiler.is_compiling()
        and _onednn_runs(dtype)
    )
    if onednn and dtype == torch.bfloat16 and not torch.is_grad_enabled():
        if type(activation).__name__ == "GELUActivation":
            return _product(inputs, _scoring_weights(layers), bias, gelu=True)
        outputs = _product(inputs, _scoring_weights(layers), bias)
    else:
        weight = _joined([layer.weight for layer in layers], dtype)
        fast = onednn and dtype == torch.float32 and len(inputs) * weight.numel() >= ONEDNN_FROM
        outputs = (_OneDnnLinear.apply if fast else functional.linear)(inputs, weight, bias)
    return activation(outputs) if activation else outputs


def _joined(tensors: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    return torch.cat([each.to(dtype) for each in tensors]) if len(tensors) > 1 else tensors[0].to(dtype)


def _scoring_weights(layers: Sequence[nn.Linear]) -> Tensor:
    """The layers' weights in bfloat16 and in oneDNN's order, made again only when they have changed."""
    weights = [layer.weight for layer in layers]
    versions = [(each.data_ptr(), each.is_inference() or each._version) for each in weights]
    # Fused optimizers and writes to `.data` do not count as versions, but they show in a row or a column.
    sample = torch.cat([line for each in weights for line in (each[0], each[:, 0])])
    known = _reordered.get(layers[0])
    if known is None or known[0] != versions or not torch.equal(known[1], sample):
        reordered = torch.ops.mkldnn._reorder_linear_weight(_joined(weights, torch.bfloat16).detach(), 512)
        known = _reordered[layers[0]] = versions, sample, reordered
    return known[2]


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """left @ right.T + bias, by the operator that `torch.compile` uses for it."""
    activation, form = ("gelu", "none") if gelu else ("none", "")
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, activation, [], form)


@cache
def _onednn_runs(dtype: torch.dtype) -> bool:
    """Whether this is an x86 build of torch that has the private operators, for a type that they are faster in."""
    if not (torch.backends.mkl.is_available() and dtype in (torch.float32, torch.bfloat16)):
        return False
    try:
        ones = torch.ones(2, 2, dtype=dtype)
        _product(ones, torch.ops.mkldnn._reorder_linear_weight(ones, 512), ones[0], gelu=True)
    except AttributeError, RuntimeError:
        return False
    return True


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
    eager = inputs.is_cpu and not torch.compiler.is_compiling()
    return eager and layer.training and 0 < layer.p < 1 - 1 / DROPOUT_STEPS


def _draw(layer: nn.Dropout, inputs: Tensor) -> tuple[Tensor, float]:
    """Which elements stay, as bytes since they convert faster than booleans, and what they are scaled by."""
    dropped = round(layer.p * DROPOUT_STEPS)
    # torch gives the seed. NumPy's generator and comparison are over twice as fast as torch's own.
    draws = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((inputs.numel() + 3) // 4)
    keep = torch.from_numpy(draws.view(np.uint16)[: inputs.numel()] >= dropped).view(inputs.shape)
    return keep.view(torch.uint8), DROPOUT_STEPS / (DROPOUT_STEPS - dropped)


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, keep: Tensor, scale: float = 1.0) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        # Multiplying the bits by 0 or 1 gives the same, and bfloat16 is then not converted to float32 and back.
        bits = inputs.view(getattr(torch, f"int{8 * inputs.itemsize}"))
        kept = keep.to(bits.dtype).mul_(bits).view(inputs.dtype)
        return kept if scale == 1 else kept.mul_(scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Masked.apply(grad, *ctx.saved_tensors, ctx.scale), None, None


class _MaskedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, keep: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(weights, keep, values)
        return _Masked.apply(weights, keep) @ values

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        weights, keep, values = ctx.saved_tensors
        return _Masked.apply(grad @ values.mT, keep), None, _Masked.apply(weights, keep).mT @ grad
