"""A checkpoint to resume from: after each epoch, on a timer, and when the job is told to stop."""

import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelCheckpoint

from lightning_unreliable.checkpoints import FOLDER, LAST
from lightning_unreliable.errors import InputError, option

# SLURM warns of a time limit with SIGUSR1.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]


class Interrupted(SystemExit):
    """A signal stopped the run. The exit status is 128 plus the signal's number."""


@dataclass(eq=False, kw_only=True)
class Resumable(Checkpoint):
    """Keeps checkpoints/last.ckpt, and stops all processes at the same step when any of them is signalled.

    Lightning's own handling saves nothing, exits with 0, and can hang under DDP.
    """

    dirpath: str | Path | None = None
    """Where last.ckpt goes. Unless set: beside the ModelCheckpoint's files, or in default_root_dir/checkpoints."""
    every_minutes: float = 15.0
    """The longest time between two checkpoints within an epoch."""

    def __post_init__(self) -> None:
        if self.every_minutes < 0:
            raise InputError(
                f"{option('every_minutes', 'last')} must be 0 or more, not {self.every_minutes}."
            )
        self._signal = 0
        self._stopping = False
        self._handlers: dict[int, Any] = {}
        self._saved_at = time.monotonic()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # There is no public switch for Lightning's handlers. Outside training, a signal just ends the process.
        listens = stage == "fit" and threading.current_thread() is threading.main_thread()
        connector: Any = trainer._signal_connector
        connector.register_signal_handlers = self._set_handlers if listens else lambda: None

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        others = (own.dirpath for own in trainer.checkpoint_callbacks if isinstance(own, ModelCheckpoint))
        self._path = Path(self.dirpath or next(others, None) or Path(trainer.default_root_dir, FOLDER), LAST)
        if trainer.is_global_zero:
            for draft in self._path.parent.glob(".*.ckpt"):  # left by a process that was killed as it wrote
                draft.unlink()

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._restore_handlers()
        if self._signal:  # it came after the last checkpoint
            raise Interrupted(128 + self._signal)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        done = batch_idx + 1
        # Lightning resumes wrongly from here if gradients are pending, or if validation or the epoch's end is next.
        validates = trainer.enable_validation and done % (trainer.val_check_batch or done + 1) == 0
        ends = trainer.is_last_batch or trainer.should_stop or trainer.global_step == trainer.max_steps
        if not (done % trainer.accumulate_grad_batches or validates or ends):
            self._save_or_stop(trainer, due=time.monotonic() - self._saved_at >= self.every_minutes * 60)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # The first read syncs the epoch's metrics. A progress bar has done that on rank 0 alone, so the other
        # processes must catch up before the next collective.
        _ = trainer.callback_metrics
        self._save_or_stop(trainer, due=True)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Processes can agree to stop only at the batches that all of them have."""
        batches = torch.tensor(trainer.num_val_batches, device=pl_module.device)
        self._shared_batches = int(trainer.strategy.reduce(batches, reduce_op="min").sum())

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        in_fit = trainer.state.fn == "fit" and not trainer.sanity_checking
        if in_fit and batch_idx < self._shared_batches and not trainer.fit_loop._should_accumulate():
            self._save_or_stop(trainer, due=False)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Record an interrupted validation as stopped in its first batch, so that it is done again whole."""
        if trainer.validating and self._stopping:
            progress = checkpoint["loops"]["fit_loop"]["epoch_loop.val_loop.batch_progress"]
            progress["total"] = progress["current"] = {
                "ready": 1,
                "started": 1,
                "processed": 0,
                "completed": 0,
            }
            progress["is_last_batch"] = False

    def _set_handlers(self) -> None:
        self._signal = 0
        self._handlers = {number: signal.signal(number, self._note_signal) for number in STOP_SIGNALS}

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _note_signal(self, number: int, frame: Any) -> None:
        if number == self._signal == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self._signal = number

    def _save_or_stop(self, trainer: Any, due: bool) -> None:
        if trainer.fast_dev_run:
            return
        flags = torch.tensor([self._signal, due])
        if trainer.world_size > 1:
            flags = trainer.strategy.reduce(flags.to(trainer.strategy.root_device), reduce_op="max")
        number, due = flags.tolist()
        self._stopping = bool(number)
        if number or due:
            trainer.save_checkpoint(self._path, weights_only=False)
            self._saved_at = time.monotonic()
        if number:
            raise Interrupted(128 + number)
