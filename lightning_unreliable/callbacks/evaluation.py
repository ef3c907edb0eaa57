"""The base of the callbacks that act when validation, testing or prediction ends."""

import multiprocessing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pytorch_lightning import LightningModule, Trainer

from lightning_unreliable.analysis import score
from lightning_unreliable.callbacks.folder import InRunFolder, own_datamodule, run_folder
from lightning_unreliable.callbacks.loaders import Running, running_loaders
from lightning_unreliable.callbacks.memory import TrainingMemory
from lightning_unreliable.callbacks.outputs import Outputs, has_sites_of, join, sample_rank
from lightning_unreliable.callbacks.panels import Panels
from lightning_unreliable.datamodules.batches import Batch
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.sharding import gather
from lightning_unreliable.results import PREDICTIONS, gap_metrics, update_metrics
from lightning_unreliable.storage import write_parquet
from lightning_unreliable.training_data import TrainingData


@dataclass
class Evaluation:
    """One part, as scored by all processes together."""

    part: str
    predictions: pa.Table
    """A row for each scored article, in the part's order."""
    sites: pa.Table
    """A row for each site, with its vote."""
    folder: Path
    """Where this callback's files on this part go."""
    panels: Panels
    """Takes tables and charts for W&B."""
    source: Part | None = field(repr=False)
    """The articles with their text, if they came from a DataModule of this package."""
    embeddings: dict[str, np.ndarray] = field(repr=False)

    def sample(self, per_site: int) -> tuple[pa.Table, np.ndarray]:
        """The predictions and the embeddings of up to `per_site` articles of each site."""
        return sample_of(self.predictions, self.embeddings, per_site)


def sample_of(
    articles: pa.Table, embeddings: Mapping[str, np.ndarray], per_site: int
) -> tuple[pa.Table, np.ndarray]:
    kept = articles.select(["id", "site"]).to_pandas().loc[lambda frame: frame["id"].isin(embeddings.keys())]
    ranks = kept["id"].map(sample_rank).groupby(kept["site"], dropna=False).rank(method="first")
    chosen = kept[ranks <= per_site]
    return articles.take(chosen.index.to_numpy()), np.array([embeddings[id] for id in chosen["id"]])


@dataclass(eq=False, kw_only=True)
class EvaluationCallback(InRunFolder):
    """Subclass this and write `report` to act on each evaluated part.

    The first of these in a Trainer works for all: it gathers the steps' outputs once, writes the predictions
    and their metrics, and then has each callback report.
    """

    folder: str | Path | None = None
    """Where the files go. Unless set, a new folder under the Trainer's default_root_dir."""
    classes: Sequence[str] | None = None
    """The class names, in the order of the logits. Needed only with data of your own, which has 0, 1 and so on
    unless this or the LightningModule's `classes` names them."""

    def embeddings_per_site(self, trainer: Trainer) -> int:
        """How many embeddings of each site `report` will ask for."""
        return 0

    def prepare(self, trainer: Trainer, pl_module: LightningModule, source: Part | None) -> None:
        """Runs on every process, before the reports. `source` is a part that was scored, if it is one of ours."""

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        """Runs on the first process. Returns metrics, which are logged as PART/NAME."""
        return {}

    @cached_property
    def _memory(self) -> TrainingMemory:
        return TrainingMemory()

    def state_dict(self) -> dict[str, Any]:
        return self._memory.state_dict()

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # Not `load_state_dict`, since another of these callbacks may have been the first in training.
        for state in checkpoint.get("callbacks", {}).values():
            if self._leads(trainer) and "trained_on" in state:
                self._memory.load(trainer, pl_module, state)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._leads(trainer):
            self._memory.start(trainer, pl_module)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._leads(trainer):
            self._memory.add_step(outputs, batch)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._leads(trainer):
            # Reading them syncs the processes. A progress bar has done that on the first process alone.
            _ = trainer.callback_metrics
            self._memory.update(trainer, run_folder(trainer))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._leads(trainer):
            self._memory.end(pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._metrics: dict[str, float] = {}
        self._panels = Panels(trainer)
        if not self._leads(trainer):
            return
        per_site = max(callback.embeddings_per_site(trainer) for callback in _members(trainer))
        self._loaders = running_loaders(trainer)
        self._outputs = [
            Outputs(per_site, trainer.global_rank, trainer.world_size, loader.real)
            for loader in self._loaders
        ]
        self._trained_on: TrainingData | None = None

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if not self._leads(trainer):
            return
        loader = self._loaders[dataloader_idx]
        if isinstance(outputs, Mapping):
            self._trained_on = outputs.get("trained_on")
            if isinstance(batch, Batch):
                outputs = {"id": batch.id, **outputs}
            elif not loader.source and "id" in outputs and "site" not in outputs:
                loader.source = _part_of_datamodule(trainer, loader.part)
        self._memory.compare(outputs, batch)
        self._outputs[dataloader_idx].add(outputs, loader.source)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self._leads(trainer):
            return
        source = next((loader.source for loader in self._loaders if loader.source), None)
        # Every process asks, so that all of them refuse another split together.
        remembered = self._memory.recall(trainer, pl_module, source, run_folder(trainer))
        for callback in _members(trainer):
            callback.prepare(trainer, pl_module, source)
        shares, self._outputs = gather(trainer, self._outputs), []
        metrics = self._score(trainer, pl_module, shares, remembered) if shares else {}
        self._metrics = trainer.strategy.broadcast(metrics)
        if trainer.predicting:  # where Lightning has no `self.log`
            return
        for name, value in _for_lightning(trainer, self._metrics).items():
            # A test of the val part scores the chosen checkpoint, which is no new point of val's curves.
            to_loggers = False if trainer.testing and name.startswith("val/") else None
            pl_module.log(
                name,
                float(value),
                logger=to_loggers,
                add_dataloader_idx=False,
                sync_dist=True,
                reduce_fx="max",
            )

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._metrics and trainer.is_global_zero:
            # The summary gets the metrics as metrics.json has them. `self.log` rounds them to float32.
            self._panels.log(self._metrics if trainer.predicting else {}, summary=self._metrics)

    on_test_start = on_predict_start = on_validation_start
    on_test_batch_end = on_predict_batch_end = on_validation_batch_end
    on_test_epoch_end = on_predict_epoch_end = on_validation_epoch_end
    on_test_end = on_predict_end = on_validation_end

    def _leads(self, trainer: Trainer) -> bool:
        return _members(trainer)[0] is self and not trainer.sanity_checking

    def _score(
        self,
        trainer: Trainer,
        module: LightningModule,
        shares: list[list[Outputs]],
        remembered: TrainingData | None,
    ) -> dict[str, float]:
        folder, members = run_folder(trainer), _members(trainer)
        records = [record for record in (self._trained_on, remembered) if record]
        # A split knows more than an old checkpoint does, such as its sites' labels.
        records.sort(key=lambda record: not (record.sites and record.sites.labels))
        trained_on = next((record for record in records if record.sites), TrainingData())
        named = [getattr(own, "classes", None) for own in (*members, *records, module)]
        metrics: dict[str, float] = {}
        tables = {}
        for loader, outputs in zip(self._loaders, zip(*shares, strict=True), strict=True):
            if not any(share.ids for share in outputs):
                continue
            part, source = loader.part, loader.source
            classes = source.classes if source else next((own for own in named if _are_names(own)), None)
            tables[part], embeddings = join(outputs, classes, source)
            training = trained_on.sites if not source or has_sites_of(source, tables[part]) else None
            domains = _other_domains(loader, trained_on)
            scores = score(tables[part], training, domains)
            write_parquet(folder / part / PREDICTIONS, tables[part])
            measured, own = tables[part], dict(scores.metrics)
            if training and source and not source.split and (outlets := own.get("outlets_in_training")):
                # No split vouches for these articles, so those of a training outlet may be the training articles.
                measured = training.parted(measured, domains)[0]
                own = score(measured).metrics | {"outlets_in_training": outlets}
            self._panels.add_confusion(part, measured)
            for callback in members:
                where = callback.own_folder(trainer) / part
                own |= callback.report(
                    Evaluation(part, tables[part], scores.sites, where, self._panels, source, embeddings)
                )
            metrics |= {f"{part}/{name}": value for name, value in own.items()}
        metrics |= gap_metrics(tables)
        update_metrics(folder, metrics)
        return metrics


def _for_lightning(trainer: Trainer, metrics: dict[str, float]) -> dict[str, float]:
    """The metrics to `self.log`: all, or in a spawned process up to 150, of which the intervals come last.

    Under ddp_spawn and ddp_notebook Lightning sends them to the parent through a pipe that it reads only after
    the process has ended. More than about 200 fill the pipe, and both wait for ever.
    """
    if trainer.world_size == 1 or multiprocessing.parent_process() is None:
        return metrics
    return dict(sorted(metrics.items(), key=lambda item: item[0].endswith(("_low", "_high")))[:150])


def _members(trainer: Any) -> list[EvaluationCallback]:
    return [callback for callback in trainer.callbacks if isinstance(callback, EvaluationCallback)]


def _are_names(classes: Any) -> bool:
    return isinstance(classes, list | tuple) and bool(classes) and all(isinstance(c, str) for c in classes)


def _part_of_datamodule(trainer: Trainer, name: str) -> Part | None:
    """For a subclass of one of our DataModules that makes loaders of its own."""
    data = own_datamodule(trainer)
    return data.part(name) if data else None


def _other_domains(loader: Running, trained_on: TrainingData) -> dict[str, str] | None:
    """The domains of a corpus that the model was not trained on, which may have other names for its outlets."""
    source = loader.source
    if source is None or source.split or trained_on.is_from(source.corpus):
        return None
    return source.corpus.domains
