"""The Trainer's strategies that this package cannot serve."""

from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DeepSpeedStrategy, FSDPStrategy, ModelParallelStrategy

from lightning_unreliable.errors import InputError, option


def require_whole_model(trainer: Trainer, what: str) -> None:
    """Refuse a strategy that spreads the weights over the processes. `what` is the piece that cannot work so."""
    if isinstance(trainer.strategy, FSDPStrategy | DeepSpeedStrategy | ModelParallelStrategy):
        raise InputError(
            f"{what} cannot run under {type(trainer.strategy).__name__}, which spreads the weights over the "
            "processes. To count each article once, processes here score different numbers of batches, and "
            f"each needs the whole model for that. Set {option('strategy', 'trainer')} to ddp. To save memory, "
            "use gradient checkpointing or accumulate_grad_batches."
        )
