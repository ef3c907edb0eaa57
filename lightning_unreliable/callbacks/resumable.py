"""A checkpoint to resume from: after each epoch, on a timer, and when the job is told to stop."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelCheckpoint
from pytorch_lightning.callbacks.early_stopping import EarlyStoppingReason
from pytorch_lightning.loggers import WandbLogger

from lightning_unreliable.checkpoints import FOLDER, LAST
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.launcher import STOP_SIGNALS

log = logging.getLogger(__name__)

POLL_SECONDS, POLL_BATCHES = 2.0, 50
"""How often DDP processes ask each other whether to save or stop: whichever comes first."""


class Interrupted(SystemExit):
    """A signal stopped the run. The exit status is 128 plus the signal's number."""

    together = False
    """Whether all processes stopped at the same step, and saved it."""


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
        self._stopping = self._gradients_pending = False
        self._undo = ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # There is no public switch for Lightning's handlers, and no hook just after it sets them.
        # Outside training, a signal just ends the process.
        listens = stage == "fit" and threading.current_thread() is threading.main_thread()
        connector: Any = trainer._signal_connector
        connector.register_signal_handlers = self._set_handlers if listens else _do_nothing

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        others = (own.dirpath for own in trainer.checkpoint_callbacks if isinstance(own, ModelCheckpoint))
        self._path = Path(self.dirpath or next(others, None) or Path(trainer.default_root_dir, FOLDER), LAST)
        if trainer.is_global_zero:
            for draft in self._path.parent.glob(".*.ckpt"):  # left by a process that was killed as it wrote
                draft.unlink()
        self._saved_at = self._polled_at = time.monotonic()
        self._poll_every = self._until_poll = 1
        # Lightning restores that early stopping has struck, and yet would train another epoch.
        reasons = {own.stopping_reason for own in trainer.early_stopping_callbacks}
        trainer.should_stop |= bool(reasons - {EarlyStoppingReason.NOT_STOPPED})
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger) and "log_metrics" not in vars(logger):
                vars(logger)["log_metrics"] = _never_raising(logger.log_metrics)
                self._undo.callback(delattr, logger, "log_metrics")

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._undo.close()
        number, self._signal = self._signal, 0
        if number:  # it came after the last checkpoint
            raise Interrupted(128 + number)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._undo.close()
        number, self._signal = self._signal, 0
        if number and isinstance(exception, Exception):  # the signal also killed something that we need
            log.warning("The stop could not be saved, so the run will go on from before it: %r", exception)
            raise Interrupted(128 + number) from exception

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        done = batch_idx + 1
        self._gradients_pending = bool(done % trainer.accumulate_grad_batches) and not trainer.is_last_batch
        counted = done if trainer.check_val_every_n_epoch else trainer.fit_loop.total_batch_idx + 1
        validates = trainer.enable_validation and counted % (trainer.val_check_batch or math.inf) == 0
        ends = trainer.is_last_batch or trainer.should_stop or trainer.global_step == trainer.max_steps
        # Lightning resumes wrongly from here if gradients are pending, or if validation or the epoch's end is next.
        if not (self._gradients_pending or validates or ends):
            self._after_batch(trainer, due=time.monotonic() - self._saved_at >= self.every_minutes * 60)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # The first read syncs the epoch's metrics. A progress bar has done that on rank 0 alone, so the other
        # processes must catch up before the next collective.
        _ = trainer.callback_metrics
        self._save_or_stop(trainer, *_highest(trainer, self._signal, True))

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Processes can agree to stop only at the batches that all of them are known to have."""
        batches = trainer.num_val_batches
        if trainer.world_size > 1:
            negated = _highest(trainer, *(0 if math.isinf(count) else -int(count) for count in batches))
            batches = [-count for count in negated]
        self._shared_batches = batches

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
        if in_fit and batch_idx < self._shared_batches[dataloader_idx] and not self._gradients_pending:
            self._after_batch(trainer, due=False)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Record an interrupted validation as stopped in its first batch, so that it is done again whole."""
        if trainer.validating and self._stopping:
            progress = checkpoint["loops"]["fit_loop"]["epoch_loop.val_loop.batch_progress"]
            first_batch = {"ready": 1, "started": 1, "processed": 0, "completed": 0}
            progress.update(total=first_batch, current=first_batch, is_last_batch=False)

    def _set_handlers(self) -> None:
        for number in STOP_SIGNALS:
            self._undo.callback(signal.signal, number, signal.signal(number, self._note_signal))

    def _note_signal(self, number: int, frame: Any) -> None:
        if number == self._signal == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self._signal = self._signal or number

    def _after_batch(self, trainer: Trainer, due: bool) -> None:
        """One process acts at once. Several count down to a batch that they have agreed on, and ask each other."""
        if trainer.world_size == 1:
            self._save_or_stop(trainer, self._signal, due)
            return
        self._until_poll -= 1
        if self._until_poll == 0:
            now = time.monotonic()
            microseconds = math.ceil(1e6 * (now - self._polled_at) / self._poll_every)
            number, any_due, slowest = _highest(trainer, self._signal, due, max(microseconds, 1))
            self._poll_every = min(max(int(1e6 * POLL_SECONDS / slowest), 1), POLL_BATCHES)
            self._until_poll, self._polled_at = self._poll_every, now
            self._save_or_stop(trainer, number, any_due)

    def _save_or_stop(self, trainer: Trainer, number: int, due: int) -> None:
        self._stopping = bool(number)
        if (number or due) and not getattr(trainer, "fast_dev_run", False):
            trainer.save_checkpoint(self._path, weights_only=False)
            self._saved_at = time.monotonic()
        self._stopping = False
        if number:
            stop = Interrupted(128 + number)
            stop.together = True
            raise stop


def _highest(trainer: Trainer, *numbers: int) -> list[int]:
    """The highest value that any process has for each number."""
    if trainer.world_size == 1:
        return list(numbers)
    own = torch.tensor(numbers, dtype=torch.long, device=trainer.strategy.root_device)
    return trainer.strategy.reduce(own, reduce_op="max").tolist()


def _never_raising(log_metrics: Callable[..., None]) -> Callable[..., None]:
    """A signal to all of a job's processes also ends W&B's helper, after which a stock WandbLogger only raises."""
    warned = False

    def guarded(*args: Any, **kwargs: Any) -> None:
        nonlocal warned
        try:
            log_metrics(*args, **kwargs)
        except Exception as error:
            if not warned:
                log.warning("W&B could not log, and training goes on without it: %r", error)
            warned = True

    return guarded


def _do_nothing() -> None:
    pass
