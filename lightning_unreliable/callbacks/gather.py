"""The outputs of evaluation steps, kept within bounds and brought together from all processes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from lightning_unreliable.errors import InputError


@dataclass
class PartOutputs:
    """The logits of every article of a part, and the embeddings of a sample."""

    ids: list[str] = field(default_factory=list)
    logits: list[np.ndarray] = field(default_factory=list)
    embeddings: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, outputs: Any, sample: Collection[str]) -> None:
        """Keep one step's outputs."""
        needed = ["id", "logits", *(["embedding"] if sample else [])]
        if not isinstance(outputs, Mapping) or not all(name in outputs for name in needed):
            raise InputError(
                f"The callbacks need each evaluation step to return a dict with {', '.join(needed)}, as in "
                '{"id": batch.id, "logits": logits, "embedding": cls_vectors}.'
            )
        ids = list(outputs["id"])
        for name in needed[1:]:
            if (
                not isinstance(outputs[name], Tensor)
                or outputs[name].ndim != 2
                or len(outputs[name]) != len(ids)
            ):
                raise InputError(f"An evaluation step's {name} must be a matrix with a row for each id.")
        self.ids += ids
        self.logits.append(_to_numpy(outputs["logits"]))
        if kept := [row for row, id in enumerate(ids) if id in sample]:
            vectors = _to_numpy(outputs["embedding"][kept])
            self.embeddings.update(zip((ids[row] for row in kept), vectors, strict=True))


def gather(trainer: Trainer, own: dict[str, PartOutputs]) -> dict[str, PartOutputs]:
    """All processes' outputs on the first, and nothing on the others. Every process must call this."""
    if trainer.world_size == 1:
        return own
    shares: list[Any] = [{}] * trainer.world_size
    torch.distributed.gather_object(own, shares if trainer.is_global_zero else None)
    whole: dict[str, PartOutputs] = {}
    for share in shares:
        for part, outputs in share.items():
            joined = whole.setdefault(part, PartOutputs())
            joined.ids += outputs.ids
            joined.logits += outputs.logits
            joined.embeddings |= outputs.embeddings
    return whole


def _to_numpy(values: Tensor) -> np.ndarray:
    # A copy, since a view would keep the whole batch's activations alive.
    return values.detach().to("cpu", torch.float32, copy=True).numpy()
