"""The checkpoint that a run's results come from."""

from pathlib import Path
from typing import Any, Literal

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.utilities import rank_zero_warn

from lightning_unreliable.callbacks.evaluation import EvaluationCallback
from lightning_unreliable.callbacks.folder import InRunFolder
from lightning_unreliable.checkpoints import BEST, FOLDER
from lightning_unreliable.errors import InputError, option


class BestCheckpoint(InRunFolder, ModelCheckpoint):
    """Keeps the weights that did best on val, as checkpoints/best.ckpt in the run's folder.

    The file has no optimizer, but it has what this package's callbacks remember of training. Without any
    validation it holds the last weights.

    Args:
        monitor: The metric to choose by, such as val/macro_f1. null chooses the last weights.
        mode: Whether the highest or the lowest value is best.
        folder: The run's folder. Unless set, the one that the other callbacks use.
    """

    def __init__(
        self,
        monitor: str | None = "val/accuracy",
        mode: Literal["max", "min"] = "max",
        folder: str | Path | None = None,
    ) -> None:
        if monitor is not None and not monitor.startswith("val/"):
            raise InputError(
                f"{option('monitor', 'best')} must be a metric of val, such as val/accuracy, not {monitor}."
            )
        super().__init__(
            filename=BEST.removesuffix(self.FILE_EXTENSION),
            monitor=monitor,
            mode=mode,
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )
        self.folder = folder
        self._saving = False
        self._saved_step: int | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        InRunFolder.setup(self, trainer, pl_module, stage)
        if stage != "fit":
            return
        self.dirpath = str(self.own_folder(trainer) / FOLDER)
        ModelCheckpoint.setup(self, trainer, pl_module, stage)
        self._path = str(Path(self.dirpath, BEST))
        self._present = self.file_exists(self._path, trainer)
        if not self._present:  # the scores of an earlier run would keep this one from saving
            self.best_k_models, self.best_model_score, self.best_model_path = {}, None, ""

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        """Have Lightning validate the last weights, even if `max_steps` falls within an epoch."""
        trainer.should_stop |= trainer.global_step == trainer.max_steps

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saving = True
        super().on_validation_end(trainer, pl_module)
        self._saving = False

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        if (
            self.best_model_score is None
            and self._saved_step != trainer.global_step
            and not trainer.fast_dev_run
        ):
            self._saving, self.best_model_path = True, self._path
            trainer.save_checkpoint(self._path, weights_only=False)
            self._saving = False

    def on_save_checkpoint(
        self, trainer: Any, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Lightning's own `save_weights_only` would also drop the state of every callback."""
        if self._saving:
            self._saved_step = trainer.global_step
            del checkpoint["optimizer_states"], checkpoint["lr_schedulers"]
            ours = {own.state_key for own in trainer.callbacks if isinstance(own, EvaluationCallback)}
            checkpoint["callbacks"] = {
                key: own for key, own in checkpoint["callbacks"].items() if key in ours
            }

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._resuming = trainer.state.fn == "fit"

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Follow a run's folder that was moved. Lightning would forget the best score, and replace its weights."""
        if self._resuming and not self._present and state_dict["best_model_score"] is not None:
            rank_zero_warn(
                f"{self._path} is missing, so the best weights are chosen among the epochs from here on."
            )
        if not (self._resuming and self._present):
            return
        self.best_model_path = self._path
        if (score := state_dict["best_model_score"]) is not None:
            paths = {"best_model_path": self._path, "kth_best_model_path": self._path}
            super().load_state_dict(
                state_dict | paths | {"dirpath": self.dirpath, "best_k_models": {self._path: score}}
            )
