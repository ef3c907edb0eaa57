"""The loader that the DataModules return."""

import signal
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.util import Finalize
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.datamodules.batches import Batch
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.errors import InputError


@dataclass
class Order:
    """What one batch is to hold."""

    rows: np.ndarray
    weight: np.ndarray
    spare: bool = False


@dataclass
class Batches(Dataset):
    """Makes a part's batches from rows of the corpus."""

    part: str
    corpus: Corpus
    tokens: CorpusTokens | None
    labels: np.ndarray
    sites: np.ndarray

    def __getitem__(self, order: Order) -> Batch:
        rows = order.rows
        columns = {
            name: self.corpus.table[name] for name in (["id"] if self.tokens else ["id", "title", "body"])
        }
        return Batch(
            **{name: [column[row].as_py() for row in rows] for name, column in columns.items()},
            label=torch.as_tensor(self.labels[rows]),
            site=torch.as_tensor(self.sites[rows]),
            weight=torch.as_tensor(order.weight, dtype=torch.float32),
            part=self.part,
            tokens=self.tokens.take(rows) if self.tokens else None,
            spare=order.spare,
        )


@dataclass
class Loader:
    """One process's batches.

    It is no `DataLoader`, because Lightning would replace a DataLoader's sampler with one that repeats articles.
    """

    batches: Batches
    plan: Callable[[], Sequence[Order]]
    """Called when the first batch is asked for, by which time a resumed Trainer knows where it stands."""
    length: int
    num_workers: int = 0

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Batch]:
        batches = self._generate()
        # At exit Python would send the workers SIGTERM and wait for ever. Closing this first ends them.
        Finalize(batches, _close, [weakref.ref(batches)], exitpriority=100)
        return batches

    def _generate(self) -> Generator[Batch, None, None]:
        yield from DataLoader(
            self.batches,
            batch_size=None,
            sampler=self.plan(),
            num_workers=self.num_workers,
            worker_init_fn=_outlive_stop_signals,
            generator=torch.Generator(),  # leaves the global random state alone
        )

    def state_dict(self) -> dict[str, Any]:
        """The position itself is the Trainer's. This is what gives it a meaning."""
        return {"steps": self.length}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["steps"] != self.length:
            raise InputError(
                f"The checkpoint's epochs have {state['steps']:,} steps and these have {self.length:,}, so "
                "resuming would repeat or skip articles. Use the run's own batch size and number of devices."
            )


def _close(batches: weakref.ref[Generator]) -> None:
    if left := batches():
        left.close()


def _outlive_stop_signals(_worker: int) -> None:
    """Ctrl-C and schedulers signal every process. Workers wait until the trainer has saved and stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
