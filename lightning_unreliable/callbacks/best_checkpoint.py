"""The checkpoint that a run's results come from."""

from typing import Any, Literal

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

from lightning_unreliable.callbacks.folder import run_folder
from lightning_unreliable.checkpoints import BEST, FOLDER
from lightning_unreliable.errors import InputError


class BestCheckpoint(ModelCheckpoint):
    """Keeps the weights that did best on val, as checkpoints/best.ckpt in the run's folder.

    Args:
        monitor: The metric to choose by, such as val/macro_f1. null chooses the last weights.
        mode: Whether the highest or the lowest value is best.
    """

    def __init__(self, monitor: str | None = "val/accuracy", mode: Literal["max", "min"] = "max") -> None:
        if monitor is not None and not monitor.startswith("val/"):
            raise InputError(f"--best.monitor must be a metric of val, such as val/accuracy, not {monitor}.")
        super().__init__(
            filename=BEST.removesuffix(self.FILE_EXTENSION),
            monitor=monitor,
            mode=mode,
            save_weights_only=True,
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.dirpath = str(run_folder(trainer) / FOLDER)
        super().setup(trainer, pl_module, stage)
        self._path = str(run_folder(trainer) / FOLDER / BEST)
        self._present = self.file_exists(self._path, trainer)

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        """Have Lightning validate the last weights, even if `max_steps` falls within an epoch."""
        trainer.should_stop |= trainer.global_step == trainer.max_steps

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Follow a run's folder that was moved. Lightning would forget the best score, and replace its weights."""
        if self._present and (score := state_dict["best_model_score"]) is not None:
            paths = {"best_model_path": self._path, "kth_best_model_path": self._path}
            super().load_state_dict(
                state_dict | paths | {"dirpath": self.dirpath, "best_k_models": {self._path: score}}
            )
        elif self._present:
            self.best_model_path = self._path
