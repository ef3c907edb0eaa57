"""Callbacks that make things go wrong at a chosen moment of a run."""

import os
import signal
import time

from pytorch_lightning import Callback

from lightning_unreliable.datamodules import SiteSplitDataModule


class Signal(Callback):
    """Sends a real signal when a hook is called for the `at`th time, to one process or to its workers too."""

    def __init__(
        self, name: str = "SIGTERM", hook: str = "train", at: int = 1, rank: int = 0, group: bool = False
    ):
        self.number, self.hook, self.left, self.rank, self.group = (
            getattr(signal, name),
            hook,
            at,
            rank,
            group,
        )

    def _count(self, trainer, hook):
        self.left -= hook == self.hook
        if hook == self.hook and self.left == 0 and trainer.global_rank == self.rank:
            (os.killpg if self.group else os.kill)(os.getpid(), self.number)

    def on_train_batch_start(self, trainer, *args):
        self._count(trainer, "train")

    def on_validation_batch_start(self, trainer, *args):
        self._count(trainer, "val")

    def on_test_batch_start(self, trainer, *args):
        self._count(trainer, "test")


class Slow(Callback):
    """Stretches a tiny run, so that a signal from outside lands within it."""

    def on_train_batch_start(self, *args):
        time.sleep(0.02)


class SlowOnSecondNode(SiteSplitDataModule):
    def prepare_data(self):
        time.sleep(20 * self.trainer.node_rank)
        super().prepare_data()
