"""Work that processes share: bringing it together, and the strategies under which that cannot be done."""

from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DeepSpeedStrategy, FSDPStrategy, ModelParallelStrategy

from lightning_unreliable.errors import InputError, option


def gather(trainer: Trainer, own: Any) -> list[Any]:
    """Every process's `own` on the first process, and an empty list on the others. All must call this."""
    if trainer.world_size == 1:
        return [own]
    shares: list[Any] = [None] * trainer.world_size
    torch.distributed.gather_object(own, shares if trainer.is_global_zero else None)
    return shares if trainer.is_global_zero else []


def require_whole_model(trainer: Trainer, what: str) -> None:
    """Refuse a strategy that spreads the weights over the processes. `what` is the piece that cannot work so."""
    if isinstance(trainer.strategy, FSDPStrategy | DeepSpeedStrategy | ModelParallelStrategy):
        raise InputError(
            f"{what} cannot run under {type(trainer.strategy).__name__}, which spreads the weights over the "
            "processes. To count each article once, processes here score different numbers of batches, and "
            f"each needs the whole model for that. Set {option('strategy', 'trainer')} to ddp. To save memory, "
            "use gradient checkpointing or accumulate_grad_batches."
        )
