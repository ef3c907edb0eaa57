"""The DataLoaders that the DataModules return."""

import signal
import sys
import weakref
from collections.abc import Generator, Iterator
from dataclasses import asdict
from multiprocessing.util import Finalize
from typing import Any, Self

import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from lightning_unreliable.datamodules.batches import Batch, evaluation_batches
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.samplers import FixedSampler, Position, StepSampler


class Loader(DataLoader):
    """One process's batches of a part. Under DDP, the processes' loaders together hold each article once."""

    dataset: Part

    @classmethod
    def of(cls, part: Part, sampler: Sampler, num_workers: int = 0, pin_memory: bool = False) -> Self:
        return cls(
            part,
            batch_size=None,
            sampler=sampler,
            collate_fn=_unchanged,
            num_workers=num_workers,
            pin_memory=pin_memory,
            # Python's default would import the whole program again for each pass, and cannot send a lambda.
            multiprocessing_context="fork" if num_workers and sys.platform == "linux" else None,
            worker_init_fn=_outlive_stop_signals,
            generator=torch.Generator(),  # leaves the global random state alone
        )

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        batches = self._generate()
        # At exit Python would send the workers SIGTERM and wait for ever. Closing this first ends them.
        Finalize(batches, _close, [weakref.ref(batches)], exitpriority=100)
        return batches

    def _generate(self) -> Generator[Any]:
        for batch in super().__iter__():
            if isinstance(batch, Batch):
                batch.source = self.dataset  # here, since a worker would send a copy with every batch
            yield batch


class TrainLoader(Loader):
    """Gives another order on each pass, and can go on in the middle of one."""

    sampler: StepSampler

    def _generate(self) -> Generator[Any]:
        # This runs when the first batch is asked for. A resuming Trainer sets the epoch after it calls `iter`.
        position = self.sampler.start_pass()
        for batch in super()._generate():
            position.batches += 1
            yield batch

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.sampler.resume_from or self.sampler.position)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.sampler.resume_from = Position(**state)


def fixed_sampler(part: Part, rows: np.ndarray, alone: bool) -> FixedSampler:
    """Batches of some rows of a part, for evaluation."""
    return FixedSampler(evaluation_batches(rows, part.lengths[rows], part.batch_size), alone)


def part_of(loader: Any) -> Part | None:
    """The part behind a loader of ours, and None for any other loader."""
    return loader.dataset if isinstance(loader, Loader) else None


def _unchanged(batch: Any) -> Any:
    return batch


def _close(batches: weakref.ref[Generator]) -> None:
    if left := batches():
        left.close()


def _outlive_stop_signals(_worker: int) -> None:
    """Ctrl-C and schedulers signal every process. Workers wait until the trainer has saved and stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
