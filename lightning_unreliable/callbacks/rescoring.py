"""Running a module's evaluation step on training articles, without any effect on the module."""

import copy
import inspect
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from torchmetrics import Metric


def step_outputs(
    trainer: Trainer, module: LightningModule, batches: Iterable[Any]
) -> Iterator[tuple[Any, Any]]:
    """Each batch, with what the step of the running stage returns for it."""
    twin = _twin(module)
    step = twin.test_step if trainer.testing else twin.validation_step
    # Lightning lets a step leave out the indices that follow the batch.
    indices = len(inspect.signature(step).parameters) - 1
    for index, batch in enumerate(batches):
        with trainer.precision_plugin.forward_context():
            outputs = step(batch, *[index, 0][:indices])
        yield batch, outputs


def on_device(trainer: Trainer, module: LightningModule, batch: Any) -> Any:
    """A loader's batch as a step would get it."""
    batch = module.on_before_batch_transfer(trainer.precision_plugin.convert_input(batch), 0)
    return trainer.strategy.batch_to_device(batch)


def _twin(module: LightningModule) -> Any:
    """A copy with the same layers that logs nothing, so training articles reach none of the module's metrics."""
    layers = (
        layer for layer in module.children() if not any(isinstance(own, Metric) for own in layer.modules())
    )
    tensors = (value for value in vars(module).values() if isinstance(value, torch.Tensor))
    shared = itertools.chain(layers, module.parameters(), module.buffers(), tensors)
    twin: Any = copy.deepcopy(module, {id(own): own for own in shared})
    twin.trainer, twin.log = module.trainer, lambda *args, **kwargs: None
    return twin
