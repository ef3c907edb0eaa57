"""What the callbacks can learn from the loaders that a Trainer runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lightning_fabric.utilities.distributed import DistributedSamplerWrapper
from pytorch_lightning import Trainer
from torch.utils.data import BatchSampler, DistributedSampler

from lightning_unreliable.datamodules.loader import part_of
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.samplers import FixedSampler


@dataclass
class Running:
    """One loader of a validation, test or prediction."""

    part: str
    """Names its metrics and its folder."""
    source: Part | None
    """Its articles, if it is a loader of ours."""
    real: int | None
    """How many articles it gives before the repeats that even out the processes, where that is known."""


def running_loaders(trainer: Trainer) -> list[Running]:
    """The loaders of the stage that is starting, in the order of `dataloader_idx`."""
    stage = "test" if trainer.testing else "predict" if trainer.predicting else "val"
    loaders = getattr(trainer, f"{stage}_dataloaders")
    loaders = getattr(loaders, "iterables", loaders)  # a CombinedLoader
    if isinstance(loaders, Mapping):
        named = {re.sub(r"\W+", "_", str(name)): loader for name, loader in loaders.items()}
    elif isinstance(loaders, list | tuple):
        named = {f"{stage}_{index}" if index else stage: loader for index, loader in enumerate(loaders)}
    else:
        named = {stage: loaders}
    found: list[Running] = []
    for name, loader in named.items():
        source = part_of(loader)
        own = source is not None and all(source.name != earlier.part for earlier in found)
        found.append(Running(source.name if source and own else name, source, _real_articles(loader)))
    return found


def _real_articles(loader: Any) -> int | None:
    sampler, batches = getattr(loader, "sampler", None), getattr(loader, "batch_sampler", None)
    if isinstance(sampler, FixedSampler):
        return sum(map(len, sampler.own_batches()))
    stock: Any = sampler if type(sampler) in (DistributedSampler, DistributedSamplerWrapper) else None
    if stock is not None and (batches is None or type(batches) is BatchSampler):
        return len(range(stock.rank, len(stock.dataset), stock.num_replicas))
    return None
