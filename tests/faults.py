"""Callbacks that make things go wrong at a chosen moment of a run."""

import json
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from pytorch_lightning import Callback

from lightning_unreliable.datamodules import SiteSplitDataModule
from tests.wandb_server import helper_processes


def signal_all(leader, number):
    """As a scheduler does it. W&B's helper has a session of its own, which a signal to the group misses."""
    for helper in helper_processes(leader):
        os.kill(helper, number)
    os.killpg(leader, number)


def fault(kind="Signal", **options):
    """The arguments that add a callback of this module to a run."""
    return ["--trainer.callbacks", json.dumps([{"class_path": f"tests.faults.{kind}", "init_args": options}])]


@dataclass(eq=False)
class Signal(Callback):
    """Sends a real signal when a hook is called for the `at`th time."""

    name: str = "SIGTERM"
    hook: str = "train"
    at: int = 1
    rank: int = 0
    group: bool = False
    """To all that the process has started, too: its workers and W&B's helper."""
    once: str | None = None
    """A file that is made when the signal is sent, and then holds it back."""

    def _count(self, trainer, hook):
        self.at -= hook == self.hook
        if hook != self.hook or self.at != 0 or trainer.global_rank != self.rank:
            return
        if self.once:
            if Path(self.once).exists():
                return
            Path(self.once).touch()
        (signal_all if self.group else os.kill)(os.getpid(), getattr(signal, self.name))

    def on_train_batch_start(self, trainer, *args):
        self._count(trainer, "train")

    def on_validation_batch_start(self, trainer, *args):
        self._count(trainer, "val")

    def on_test_batch_start(self, trainer, *args):
        self._count(trainer, "test")


@dataclass(eq=False)
class Outage(Callback):
    """Takes the stand-in for W&B's server down as the first validation starts."""

    url: str

    def on_validation_start(self, *args):
        with suppress(HTTPError):
            urlopen(f"{self.url}/go_down").close()


class Slow(Callback):
    """Stretches a tiny run, so that a signal from outside lands within it."""

    def on_train_batch_start(self, *args):
        time.sleep(0.02)


class SlowOnSecondNode(SiteSplitDataModule):
    def prepare_data(self):
        time.sleep(20 * self.trainer.node_rank)
        super().prepare_data()
