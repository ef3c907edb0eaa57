"""The base of the callbacks that act when validation, testing or prediction ends."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pytorch_lightning import Callback, LightningModule, Trainer
from scipy.special import softmax

from lightning_unreliable.analysis import accuracy_gap, article_metrics, predictions_table
from lightning_unreliable.callbacks.folder import datamodule_of, run_folder
from lightning_unreliable.callbacks.gather import PartOutputs, gather
from lightning_unreliable.callbacks.panels import Panels
from lightning_unreliable.datamodules.articles import ArticleDataModule
from lightning_unreliable.datamodules.batches import Batch
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.probes import Probes
from lightning_unreliable.results import update_metrics
from lightning_unreliable.storage import write_parquet

EVERY_ARTICLE = 2**62


@dataclass
class Evaluation:
    """One part, as scored by all processes together."""

    part: str
    predictions: pa.Table
    """A row for each scored article, in the part's order."""
    folder: Path
    """Where this part's files go."""
    panels: Panels
    """Takes tables and charts for W&B."""
    _places: np.ndarray = field(repr=False)
    _embeddings: dict[str, np.ndarray] = field(repr=False)

    def sample(self, per_site: int) -> tuple[pa.Table, np.ndarray]:
        """The predictions and the embeddings of up to `per_site` articles of each site."""
        chosen = self.predictions.filter(self._places < per_site)
        return chosen, np.array([self._embeddings[id] for id in chosen["id"].to_pylist()])


class EvaluationCallback(Callback):
    """Subclass this and write `report` to act on each evaluated part.

    The first of these in a Trainer works for all: it gathers the steps' outputs once, writes the predictions
    and the article metrics, and then has each callback report.
    """

    def embeddings_per_site(self, trainer: Trainer) -> int:
        """How many embeddings of each site `report` will ask for."""
        return 0

    def prepare(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Runs on every process, before the reports."""

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        """Runs on the first process. Returns metrics, which are logged as PART/NAME."""
        return {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        run_folder(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._outputs: dict[str, PartOutputs] = {}
        self._samples: dict[str, set[str]] = {}
        self._metrics: dict[str, float] = {}
        self._panels = Panels(trainer)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: Any,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if not self._leads(trainer) or batch.spare:
            return
        if batch.part not in self._outputs:
            per_site = max(callback.embeddings_per_site(trainer) for callback in _members(trainer))
            data = datamodule_of(trainer)
            ids = data.corpus.table["id"].take(
                data.parts[batch.part][data.sample_order(batch.part) < per_site]
            )
            self._outputs[batch.part], self._samples[batch.part] = PartOutputs(), set(ids.to_pylist())
        self._outputs[batch.part].add(outputs, self._samples[batch.part])

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self._leads(trainer):
            return
        for callback in _members(trainer):
            callback.prepare(trainer, pl_module)
        outputs, self._outputs = gather(trainer, self._outputs), {}
        self._metrics = trainer.strategy.broadcast(self._score(trainer, outputs) if outputs else {})
        if not trainer.predicting:  # where Lightning has no `self.log`
            logged = {name: float(value) for name, value in self._metrics.items()}
            pl_module.log_dict(logged, add_dataloader_idx=False, sync_dist=True, reduce_fx="max")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._metrics and trainer.is_global_zero:
            self._panels.log(self._metrics)

    on_test_start = on_predict_start = on_validation_start
    on_test_batch_end = on_predict_batch_end = on_validation_batch_end
    on_test_epoch_end = on_predict_epoch_end = on_validation_epoch_end
    on_test_end = on_predict_end = on_validation_end

    def _leads(self, trainer: Trainer) -> bool:
        return _members(trainer)[0] is self and not trainer.sanity_checking

    def _score(self, trainer: Trainer, outputs: dict[str, PartOutputs]) -> dict[str, float]:
        data, folder = datamodule_of(trainer), run_folder(trainer)
        metrics: dict[str, float] = {}
        tables = {}
        for part, found in outputs.items():
            predictions, places = _join(data, part, found)
            tables[part] = predictions
            write_parquet(folder / part / "predictions.parquet", predictions)
            self._panels.add_confusion(part, predictions)
            evaluation = Evaluation(part, predictions, folder / part, self._panels, places, found.embeddings)
            scores = article_metrics(predictions)
            if isinstance(data, SplitDataModule):
                scores |= _site_lookup(data, part)
            for callback in _members(trainer):
                scores |= callback.report(evaluation)
            metrics |= {f"{part}/{name}": value for name, value in scores.items()}
        if {"seen", "test"} <= tables.keys():
            metrics |= {
                f"seen/{name}": gap for name, gap in accuracy_gap(tables["seen"], tables["test"]).items()
            }
        update_metrics(folder, metrics)
        return metrics


def _members(trainer: Any) -> list[EvaluationCallback]:
    return [callback for callback in trainer.callbacks if isinstance(callback, EvaluationCallback)]


def _site_lookup(data: SplitDataModule, part: str) -> dict[str, float]:
    """The accuracy of knowing nothing but each site's usual label in training."""
    probes = Probes(data.corpus)
    predictions = probes.predict(probes.site_lookup(data.split), data.split, part)
    return {"site_lookup_baseline": article_metrics(predictions, intervals=False)["accuracy"]}


def _join(data: ArticleDataModule, part: str, outputs: PartOutputs) -> tuple[pa.Table, np.ndarray]:
    """The predictions in the part's own order, and each article's place in its site's sample."""
    articles = data.articles(part)
    source = pc.index_in(articles["id"], pa.array(outputs.ids, pa.string()))
    scored = source.is_valid().to_numpy()
    if scored.sum() != len(outputs.ids):
        raise InputError(
            f"The evaluation steps returned ids that are repeated or not in the {part} part. "
            "Return batch.id unchanged."
        )
    logits = np.concatenate(outputs.logits)[source.drop_null().to_numpy()]
    probabilities = softmax(logits.astype(np.float64), axis=1)
    return predictions_table(articles.filter(scored), probabilities, data.classes), data.sample_order(part)[
        scored
    ]
