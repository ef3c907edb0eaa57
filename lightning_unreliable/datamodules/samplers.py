"""Which batches each process gets.

These subclass `DistributedSampler` because Lightning replaces any other sampler with one that repeats articles.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch.distributed
from torch.utils.data import DistributedSampler, SequentialSampler

from lightning_unreliable.datamodules.batches import training_steps
from lightning_unreliable.datamodules.part import Order
from lightning_unreliable.errors import InputError, option


class _Shared(DistributedSampler):
    """Asks for its rank on use, since a loader can be made before the processes have joined."""

    def __init__(self, alone: bool) -> None:
        self.alone = alone
        """Whether this process takes every batch, as a Trainer on one device does within a larger job."""

    def place(self) -> tuple[int, int]:
        """This process's rank, and the number of processes."""
        if self.alone or not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return 0, 1
        return torch.distributed.get_rank(), torch.distributed.get_world_size()


class FixedSampler(_Shared, SequentialSampler):
    """Deals whole batches in turn, so no batch depends on how many processes there are."""

    def __init__(self, batches: list[np.ndarray], alone: bool) -> None:
        super().__init__(alone)
        self.batches = batches

    def own_batches(self) -> list[np.ndarray]:
        rank, world = self.place()
        return self.batches[rank::world]

    def __len__(self) -> int:
        return max(len(self.own_batches()), 1)

    def __iter__(self) -> Iterator[Order]:  # type: ignore[override]
        # Lightning skips the hooks on a process without batches, and the others would wait for it for ever.
        return iter([Order(rows) for rows in self.own_batches()] or [Order(self.batches[-1][:1], scale=0)])


@dataclass
class Position:
    """How far training has come. A checkpoint stores it."""

    epoch: int = 0
    batches: int = 0
    """How many batches of that epoch have been given out."""
    steps: int | None = None
    """The length of an epoch. On resume it shows whether `batches` still means the same articles."""


class StepSampler(_Shared):
    """Shuffles the articles anew for each epoch, and shares each step out between the processes."""

    def __init__(self, rows: np.ndarray, batch_size: int, seed: int, alone: bool) -> None:
        super().__init__(alone)
        self.rows, self.batch_size, self.seed = rows, batch_size, seed
        self.epoch = 0
        """The epoch that the next pass gives. Each pass moves it on, and a Trainer calls `set_epoch`."""
        self.position = Position()
        self.resume_from: Position | None = None

    def __len__(self) -> int:
        return len(self._steps(0))

    def __iter__(self) -> Iterator[Order]:
        rank, world = self.place()
        for step in self._steps(self.position.epoch)[self.position.batches :]:
            rows = step[rank::world]
            yield Order(rows, scale=len(rows) * world / len(step))

    def start_pass(self) -> Position:
        """Move to the next epoch, or to the rest of the one that was interrupted."""
        stored, self.resume_from, steps = self.resume_from, None, len(self)
        if stored and stored.steps not in (None, steps):
            raise InputError(
                f"The checkpoint's epochs have {stored.steps:,} steps and these have {steps:,}, so "
                "resuming would repeat or skip articles. Use the run's own batch size and number of devices."
            )
        done = stored.batches if stored and stored.epoch == self.epoch else 0
        self.position = Position(self.epoch, done, steps)
        self.epoch += 1
        return self.position

    def _steps(self, epoch: int) -> list[np.ndarray]:
        world = self.place()[1]
        require_shareable(min(self.batch_size, len(self.rows)), world)
        return training_steps(self.rows, self.batch_size, least=world, seed=[self.seed, epoch])


def require_shareable(articles: int, world: int) -> None:
    if world > articles:
        raise InputError(
            f"A step of {articles} articles cannot be shared between {world} processes. "
            f"Raise {option('batch_size')}, which counts all processes together, or use fewer devices."
        )
