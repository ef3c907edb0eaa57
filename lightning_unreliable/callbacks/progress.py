"""Progress for a log file, where a progress bar shows nothing until it ends."""

import logging
import math
import time
from datetime import timedelta
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar

log = logging.getLogger("lightning_unreliable.progress")


class ProgressLines(ProgressBar):
    """Takes the progress bar's place, and logs a line after the first step and then `every_seconds`.

    The time left is the remaining work at the pace so far. For training, that pace includes the validations.
    """

    def __init__(self, every_seconds: float = 60.0) -> None:
        super().__init__()
        self.every_seconds = every_seconds
        self._enabled = True
        self._printed_at = time.monotonic()

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._training_since, self._first_step = time.monotonic(), trainer.global_step
        self._last_step = trainer.estimated_stepping_batches
        self._printed_at = -math.inf

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step
        if step > self._first_step and not trainer.should_stop and self._is_due():
            epochs = trainer.max_epochs if trainer.max_epochs and trainer.max_epochs > 0 else math.inf
            line = f"Epoch {_share(trainer.current_epoch + 1, epochs)}, step {_share(step, self._last_step)}"
            # The logged metrics are not read, since that can start a collective on this process alone.
            if isinstance(outputs, dict) and "loss" in outputs:
                line += f", loss {float(outputs['loss']) * trainer.accumulate_grad_batches:.3f}"
            self._print(line, self._training_since, step - self._first_step, self._last_step - step)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if (
            self._printed_at == -math.inf
        ):  # training was too short for a line, so scoring need not have one at once
            self._printed_at = time.monotonic()

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._scoring_since, self._scored = time.monotonic(), 0

    def on_validation_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if not trainer.sanity_checking:
            self._count("Validating", trainer.num_val_batches)

    def on_test_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        self._count("Scoring", trainer.num_test_batches)

    def on_predict_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        self._count("Predicting", trainer.num_predict_batches)

    on_test_start = on_predict_start = on_validation_start

    def _count(self, doing: str, batches: Any) -> None:
        self._scored += 1
        if self._is_due():
            total = sum(batches) if isinstance(batches, list) else batches
            line = f"{doing}, batch {_share(self._scored, total)}"
            self._print(line, self._scoring_since, self._scored, total - self._scored)

    def _is_due(self) -> bool:
        return self._enabled and time.monotonic() - self._printed_at >= self.every_seconds

    def _print(self, line: str, since: float, done: int, left: float) -> None:
        self._printed_at = time.monotonic()
        if 0 <= left < math.inf:
            line += f"; about {timedelta(seconds=round((self._printed_at - since) * left / done))} left"
        log.info(line)


def _share(done: int, total: float) -> str:
    """Say how far a count has come.

    >>> _share(1200, 5000), _share(3, math.inf)
    ('1,200 of 5,000', '3')
    """
    return f"{done:,} of {int(total):,}" if 0 < total < math.inf else f"{done:,}"
