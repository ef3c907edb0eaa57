"""The arithmetic of bf16 on any device, so that its effect on accuracy can be measured anywhere."""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_unreliable.models.kernels import native_bf16

aten = torch.ops.aten
PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.linear, aten.matmul}


class _Emulated(TorchDispatchMode):
    """Multiplies bf16 matrices as hardware does: it sums in float32, and rounds the result.

    torch's own emulation takes eight times as long.
    """

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket in PRODUCTS and args[0].dtype == torch.bfloat16:
            widened = [each if each is None else each.float() for each in args]
            return operator(*widened, **kwargs or {}).bfloat16()
        return operator(*args, **kwargs or {})


@contextmanager
def products_in_bf16(device):
    """Keep bf16 products fast on a device that lacks them. Autocast decides which products those are."""
    native, usual = native_bf16(device), torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = usual and native
    try:
        with nullcontext() if native else _Emulated():
            yield
    finally:
        torch.backends.mkldnn.enabled = usual
