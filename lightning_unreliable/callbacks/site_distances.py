"""How far each evaluation site lies from each training site (section 4.2 of the paper)."""

import copy
import inspect
import itertools
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from pytorch_lightning import LightningModule, Trainer
from tqdm.auto import tqdm

from lightning_unreliable.analysis import site_votes
from lightning_unreliable.callbacks.evaluation import Evaluation, EvaluationCallback
from lightning_unreliable.callbacks.folder import datamodule_of
from lightning_unreliable.callbacks.gather import PartOutputs, gather
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.distances import (
    DistanceOptions,
    similarity_scores,
    similarity_summary,
    site_distances,
)
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import write_parquet

log = logging.getLogger(__name__)


@dataclass(eq=False, kw_only=True)
class SiteDistances(DistanceOptions, EvaluationCallback):
    """Writes PART/distances.parquet and PART/similarity.parquet. It needs a pass over training articles."""

    enabled: bool = True
    """Whether to measure distances at all."""
    every_n_epochs: int = 0
    """How often to measure them while training. At 0 they are measured only when a checkpoint is scored."""
    per_site: int = 50
    """The most articles of a site that are embedded and kept, which bounds time and memory."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.every_n_epochs < 0 or self.per_site < self.sample_size:
            raise InputError(
                "--distances.every_n_epochs must be 0 or more, and --distances.per_site at least the sample size "
                f"({self.sample_size}). They are {self.every_n_epochs} and {self.per_site}."
            )
        self._least = self.min_articles or self.sample_size
        self._per_site = max(self.per_site, self._least)

    def embeddings_per_site(self, trainer: Trainer) -> int:
        due = self.every_n_epochs and (trainer.current_epoch + 1) % self.every_n_epochs == 0
        wanted = self.enabled and (due or trainer.state.fn != "fit")
        return self._per_site if wanted and isinstance(datamodule_of(trainer), SplitDataModule) else 0

    def prepare(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._reference: tuple[np.ndarray, pa.ChunkedArray] | None = None
        if not self.embeddings_per_site(trainer):
            return
        data: Any = datamodule_of(trainer)
        loader = data.reference_dataloader(self._per_site, self._least)
        if loader is None:
            log.info(
                "No site distances: no training site has %d articles (--distances.min_articles).", self._least
            )
            return
        own, twin = PartOutputs(), _twin(pl_module)
        step = twin.test_step if trainer.testing else twin.validation_step
        hidden = None if trainer.progress_bar_callback and trainer.is_global_zero else True
        for index, batch in enumerate(tqdm(loader, "Embedding training sites", leave=False, disable=hidden)):
            batch = pl_module._on_before_batch_transfer(trainer.precision_plugin.convert_input(batch))
            with trainer.precision_plugin.forward_context():
                outputs = step(pl_module._apply_batch_transfer_handler(batch), *_indices(step, index))
            if not batch.spare:
                own.add(outputs, set(batch.id))
        if whole := gather(trainer, {"train": own}):
            train = data.articles("train")
            embeddings = whole["train"].embeddings
            sample = train.filter([id in embeddings for id in train["id"].to_pylist()])
            self._reference = np.array([embeddings[id] for id in sample["id"].to_pylist()]), sample["site"]
            self._train_labels = (
                train.to_pandas().groupby("site")["label"].agg(lambda own: own.mode()[0]).to_dict()
            )

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        if self._reference is None:
            return {}
        articles, vectors = evaluation.sample(self._per_site)
        distances = site_distances(vectors, articles["site"], *self._reference, self)
        sites = site_votes(evaluation.predictions).to_pandas().set_index("site")
        scores = similarity_scores(distances, sites["label"].to_dict(), self._train_labels, self)
        for name, table in (("distances", distances), ("similarity", scores)):
            write_parquet(evaluation.folder / f"{name}.parquet", table)
            evaluation.panels.add_table(f"{evaluation.part}/{name}", table)
        return similarity_summary(scores, sites["accuracy"].to_dict(), self)


def _indices(step: Any, batch_idx: int) -> list[int]:
    """The indices that a step takes after the batch. Lightning lets it leave them out."""
    return [batch_idx, 0][: len(inspect.signature(step).parameters) - 1]


def _twin(module: LightningModule) -> Any:
    """A copy with the same weights that logs nothing, so training articles reach none of the module's metrics."""
    attributes = (value for value in vars(module).values() if isinstance(value, torch.Tensor))
    shared = itertools.chain(module.parameters(), module.buffers(), attributes)
    twin: Any = copy.deepcopy(module, {id(tensor): tensor for tensor in shared})
    twin.trainer, twin.log = module.trainer, lambda *args, **kwargs: None
    return twin
