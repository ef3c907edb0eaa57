"""Self-attention within each article, for tokens that lie end to end."""

from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models.kernels import dropped_product, linear

# From this length, the CPU attends to one article at a time: no padding, and the scores stay in cache.
ONE_AT_A_TIME_FROM = 96


def padded_length(longest: int) -> int:
    """Round a length up to one of a few, since attention kernels are built anew for each shape.

    >>> sorted({padded_length(length) for length in range(1, 513)})
    [16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512]
    """
    step = max(16, 2 ** (longest - 1).bit_length() // 8)
    return -(-longest // step) * step


class _Grid:
    """Tokens laid out in rows of one width, for all layers. `slots` has each token's place, counted row by row."""

    def __init__(self, slots: Tensor, mask: Tensor) -> None:
        self.slots, self.mask = slots, mask
        self._orders: dict[torch.Size, tuple[Tensor, Tensor]] = {}

    def spread(self, projected: Tensor) -> Tensor:
        """(tokens, projections, heads, size) to (projections, rows, heads, width, size), in a single copy.

        Padding gets the first token's vectors, which the mask hides.
        """
        if (counts := projected.shape[1:3]) not in self._orders:
            self._orders[counts] = self._order(*counts)
        there, back = self._orders[counts]
        return _Gathered.apply(projected.flatten(0, 2), there.flatten(), back).unflatten(0, there.shape)

    def collect(self, mixed: Tensor) -> Tensor:
        """(rows, heads, width, size) to a vector for each token."""
        return mixed.transpose(1, 2).flatten(0, 1).index_select(0, self.slots).flatten(1)

    def _order(self, projections: int, heads: int) -> tuple[Tensor, Tensor]:
        """Which vector each place of the grid holds, and the place of each vector."""
        rows, width, count = len(self.mask), self.mask.shape[-1], len(self.slots)
        numbers = partial(torch.arange, device=self.slots.device)
        tokens = self.slots.new_zeros(rows * width).index_copy_(0, self.slots, numbers(count))
        vectors = numbers(count * projections * heads).view(count, projections, heads)
        there = vectors[tokens.view(rows, width)].permute(2, 0, 3, 1).contiguous()
        places = numbers(there.numel()).view(there.shape).permute(1, 3, 0, 2)
        return there, places.flatten(0, 1)[self.slots].flatten()


class _Gathered(torch.autograd.Function):
    """`vectors[there]`, where only the copies at `back` can have a gradient. So nothing needs to be added up."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, there: Tensor, back: Tensor) -> Tensor:
        ctx.save_for_backward(back)
        return vectors.index_select(0, there)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.index_select(0, *ctx.saved_tensors), None, None


class Attention:
    """Attention over one batch. Short articles are laid out in a grid."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.width = tokens, padded_length(max(tokens.lengths))
        self.on_cpu = tokens.input_ids.is_cpu

    def __call__(self, layer: Any, hidden: Tensor) -> Tensor:
        """What a `transformers` self-attention layer gives for each token."""
        projected = linear([layer.query, layer.key, layer.value], hidden)
        projected = projected.unflatten(1, (3, layer.num_attention_heads, -1))
        if self.on_cpu and max(self.tokens.lengths) >= ONE_AT_A_TIME_FROM:
            articles = projected.split(self.tokens.lengths)
            mixed = [_mix(layer, *each[None].permute(2, 0, 3, 1, 4)) for each in articles]
            return torch.cat([each.squeeze(0).transpose(0, 1) for each in mixed]).flatten(1)
        grid = self._shared_rows if self.on_cpu else self._own_rows
        query, key, value = grid.spread(projected)
        return grid.collect(_mix(layer, query, key, value, grid.mask))

    def first_tokens(self, layer: Any, hidden: Tensor) -> Tensor:
        """The same for each article's first token alone."""
        heads, grid = layer.num_attention_heads, self._own_rows
        query = linear([layer.query], hidden[self.tokens.starts]).unflatten(1, (heads, 1, -1))
        projected = linear([layer.key, layer.value], hidden).unflatten(1, (2, heads, -1))
        key, value = grid.spread(projected)
        return _mix(layer, query, key, value, grid.mask).flatten(1)

    @cached_property
    def _own_rows(self) -> _Grid:
        """A row for each article."""
        slots = self.tokens.rows * self.width + self.tokens.positions
        real = slots.new_zeros(len(self.tokens.lengths) * self.width, dtype=torch.bool).index_fill_(
            0, slots, True
        )
        return _Grid(slots, real.view(-1, 1, 1, self.width))

    @cached_property
    def _shared_rows(self) -> _Grid:
        """Several articles in a row. One long title then does not multiply the work on the others."""
        lengths = self.tokens.lengths
        starts, filled = [0] * len(lengths), [0]
        for article in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
            row = min(range(len(filled)), key=filled.__getitem__)
            if filled[row] + lengths[article] > self.width:
                row, filled = len(filled), [*filled, 0]
            starts[article] = row * self.width + filled[row]
            filled[row] += lengths[article]
        slots = torch.tensor(starts)[self.tokens.rows] + self.tokens.positions
        owners = torch.full((len(filled) * self.width,), -1).index_put_((slots,), self.tokens.rows)
        owners = owners.view(-1, 1, 1, self.width)
        return _Grid(slots, owners == owners.mT)


def _mix(layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention on (rows, heads, tokens, size) tensors."""
    rate = layer.dropout.p if layer.training else 0.0
    # The CPU's fused kernel has no dropout, and in bfloat16 it takes twice as long as these steps.
    if query.is_cpu and (rate or query.dtype == torch.bfloat16):
        scale = layer.attention_head_size**-0.5
        if mask is None:
            scores = (query * scale) @ key.mT
        else:
            scores = torch.add(torch.where(mask, 0, -torch.inf).to(query.dtype), query @ key.mT, alpha=scale)
        return dropped_product(layer.dropout, scores.softmax(dim=-1), value)
    return functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate)
