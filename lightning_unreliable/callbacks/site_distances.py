"""How far each evaluation site lies from each training site (section 4.2 of the paper)."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.utilities import move_data_to_device, rank_zero_warn
from tqdm.auto import tqdm

from lightning_unreliable.analysis import classes_of
from lightning_unreliable.callbacks.evaluation import Evaluation, EvaluationCallback, sample_of
from lightning_unreliable.callbacks.outputs import Outputs, join, sample_rank
from lightning_unreliable.callbacks.rescoring import on_device, step_outputs
from lightning_unreliable.datamodules.batches import Batch
from lightning_unreliable.datamodules.loader import Loader, fixed_sampler, part_of
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.sharding import gather, require_whole_model
from lightning_unreliable.distances import (
    DistanceOptions,
    similarity_scores,
    similarity_summary,
    site_distances,
)
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.storage import write_parquet

MOST_ARTICLES = 2000
"""The training sample shrinks towards `sample_size` a site to stay within this."""


@dataclass
class _Reference:
    """The embedded training articles."""

    vectors: np.ndarray
    sites: list[str]
    labels: dict[str, int]
    """Each site's most common class, by index."""


@dataclass(eq=False, kw_only=True)
class SiteDistances(DistanceOptions, EvaluationCallback):
    """Logs the mean of each distance, such as val/mmd, and writes PART/distances.parquet and similarity.parquet.

    After each validation it runs the evaluation step on a sample of the training articles.

    >>> import tempfile, torch, pytorch_lightning as pl
    >>> class Model(pl.LightningModule):
    ...     def training_step(self, batch): ...
    ...     def configure_optimizers(self): ...
    ...     def validation_step(self, batch):
    ...         return {"logits": batch["x"], "embedding": batch["x"], "site": batch["site"]}
    >>> def loader(site, point):
    ...     return torch.utils.data.DataLoader([{"x": torch.tensor(point), "site": site}] * 10, batch_size=5)
    >>> distances = SiteDistances(folder=tempfile.mkdtemp())
    >>> quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    >>> trainer = pl.Trainer(devices=1, max_epochs=1, callbacks=[distances], enable_checkpointing=False, **quiet)
    >>> trainer.fit(Model(), loader("alder", [0.0, 1.0]), loader("birch", [3.0, 5.0]))
    >>> trainer.callback_metrics["val/l2"].item()
    5.0
    """

    enabled: bool = True
    """Whether to measure distances at all."""
    every_n_epochs: int = 1
    """Measure them at the validations of every so many epochs. At 0, only when a checkpoint is scored."""
    per_site: int = 50
    """The most articles of a site that are used. While training, a training site gives only sample_size."""
    max_sites: int = 100
    """The most sites on each side, which bounds the number of pairs. The largest of each class are taken."""
    training_batches: int = 32
    """With data of your own: how many training batches are kept, as the sample of the training sites."""

    def __post_init__(self) -> None:
        super().__post_init__()
        least = {"every_n_epochs": 0, "per_site": self.sample_size, "max_sites": 2, "training_batches": 1}
        for name, bound in least.items():
            if (value := getattr(self, name)) < bound:
                raise InputError(f"{option(name, 'distances')} must be at least {bound}, not {value}.")
        self._least = self.min_articles or self.sample_size
        own = {field.name: getattr(self, field.name) for field in fields(DistanceOptions)}
        self._options = replace(DistanceOptions(**own), min_articles=None)  # the sites are chosen here
        self._batches: dict[int, Any] = {}
        self._reference: _Reference | None = None
        self._stored: _Reference | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self.enabled:
            require_whole_model(trainer, "SiteDistances")
        super().setup(trainer, pl_module, stage)

    def embeddings_per_site(self, trainer: Trainer) -> int:
        due = self.every_n_epochs and (trainer.current_epoch + 1) % self.every_n_epochs == 0
        return self.per_site if self.enabled and not trainer.predicting and (due or _scoring(trainer)) else 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_start(trainer, pl_module)
        self._batches = {}

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        super().on_train_batch_end(trainer, pl_module, outputs, batch, batch_idx)
        self._stored = None  # the weights have moved on
        if self.enabled and not part_of(trainer.train_dataloader):
            # Spread over the epoch, in case the loader gives one site after another.
            total = trainer.num_training_batches
            stride = max(int(total) // self.training_batches, 1) if math.isfinite(total) else 1
            slot, rest = divmod(batch_idx, stride)
            if not rest and slot < self.training_batches and slot not in self._batches:
                self._batches[slot] = move_data_to_device(batch, torch.device("cpu"))

    def state_dict(self) -> dict[str, Any]:
        """Other data cannot be asked for its training articles later, so their embeddings go with the weights."""
        if not self._stored:
            return super().state_dict()
        stored = vars(self._stored) | {"vectors": torch.from_numpy(self._stored.vectors)}
        return super().state_dict() | {"reference": stored}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if stored := state_dict.get("reference"):
            self._stored = _Reference(stored["vectors"].numpy(), stored["sites"], stored["labels"])

    def prepare(self, trainer: Trainer, pl_module: LightningModule, source: Part | None) -> None:
        self._reference = None
        if not self.embeddings_per_site(trainer):
            return
        if source and source.split:
            self._reference = self._embed_sample(trainer, pl_module, source)
        elif self._batches:
            kept = self._batches.values()
            batches = (move_data_to_device(batch, trainer.strategy.root_device) for batch in kept)
            self._reference = self._stored = self._embed(trainer, pl_module, batches, None)
        elif trainer.ckpt_path and self._stored:
            self._reference = self._stored
        else:
            rank_zero_warn(
                "No site distances, since no training articles are at hand. With data of your own, use the "
                "callback that was used in training, or give a ckpt_path that was saved after a validation."
            )

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        if not self._reference:
            return {}
        sites = evaluation.sites.to_pandas().set_index("site")
        chosen = self._largest(sites["articles"], sites["label"])
        articles, vectors = evaluation.sample(self.per_site)
        within = pc.is_in(articles["site"], pa.array(chosen, pa.string())).to_numpy()
        reference, classes = self._reference, classes_of(articles)
        distances = site_distances(
            vectors[within],
            articles["site"].filter(within),
            reference.vectors,
            reference.sites,
            self._options,
        )
        train_labels = {site: classes[label] for site, label in reference.labels.items()}
        scores = similarity_scores(distances, sites["label"].dropna().to_dict(), train_labels, self)
        for name, table in (("distances", distances), ("similarity", scores)):
            write_parquet(evaluation.folder / f"{name}.parquet", table)
            evaluation.panels.add_table(f"{evaluation.part}/{name}", table)
        others = distances.filter(pc.field("site") != pc.field("train_site"))
        means = {name: pc.mean(others[name]).as_py() for name in self.metrics if len(others)}
        return means | similarity_summary(scores, sites["accuracy"].to_dict(), self)

    def _largest(self, sizes: pd.Series, labels: pd.Series) -> list[str]:
        """Up to `max_sites` sites with enough articles: the largest of each class in turn."""
        sizes = sizes[sizes >= self._least].sort_index().sort_values(ascending=False, kind="stable")
        turns = sizes.groupby(labels[sizes.index].to_numpy(), dropna=False).cumcount()
        return turns.sort_values(kind="stable").index[: self.max_sites].tolist()

    def _embed_sample(self, trainer: Trainer, module: LightningModule, source: Part) -> _Reference | None:
        train = source.sibling("train")
        articles = train.table(["id", "site"]).to_pandas().assign(row=train.rows)
        chosen = self._largest(articles["site"].value_counts(), _usual_labels(articles))
        if not chosen:
            self._warn_of_small_sites()
            return None
        share = min(self.per_site, MOST_ARTICLES // len(chosen)) if _scoring(trainer) else 0
        articles = articles[articles["site"].isin(chosen)]
        ranks = articles["id"].map(sample_rank).groupby(articles["site"]).rank(method="first")
        rows = articles["row"][ranks <= max(share, self.sample_size)].to_numpy()
        sampler = fixed_sampler(train, rows, alone=trainer.world_size == 1)
        hidden = None if trainer.progress_bar_callback and trainer.is_global_zero else True
        loader = tqdm(Loader.of(train, sampler), "Embedding training sites", leave=False, disable=hidden)
        return self._embed(trainer, module, (on_device(trainer, module, batch) for batch in loader), train)

    def _embed(
        self, trainer: Trainer, module: LightningModule, batches: Iterable[Any], train: Part | None
    ) -> _Reference | None:
        own = Outputs(self.per_site, trainer.global_rank, trainer.world_size)
        for batch, outputs in step_outputs(trainer, module, batches):
            if not isinstance(outputs, Mapping) or outputs.get("embedding") is None:
                rank_zero_warn("No site distances, since the evaluation step returns no `embedding`.")
                break
            if isinstance(batch, Batch):
                own.add({"id": batch.id, **outputs}, train)
            else:  # a sampler that draws with replacement repeats ids
                own.add(outputs if train else {**outputs, "id": None}, train)
        shares = gather(trainer, own)
        if not any(share.ids for share in shares):
            return None
        table, embeddings = join(shares, train.classes if train else None, train)
        sample, vectors = sample_of(table.filter(table["site"].is_valid()), embeddings, self.per_site)
        labels = _usual_labels(table.select(["site", "label"]).to_pandas())
        sites = sample["site"].to_pandas()
        chosen = sites.unique() if train else self._largest(table["site"].to_pandas().value_counts(), labels)
        if not len(chosen):
            self._warn_of_small_sites()
            return None
        within, classes = sites.isin(chosen).to_numpy(), classes_of(table)
        indices = {site: classes.index(label) for site, label in labels[chosen].dropna().items()}
        return _Reference(vectors[within], sites[within].tolist(), indices)

    def _warn_of_small_sites(self) -> None:
        rank_zero_warn(
            f"No site distances: no training site has {self._least} articles in the sample. Lower "
            f"{option('min_articles', 'distances')} and sample_size, or with your own data raise training_batches."
        )


def _scoring(trainer: Trainer) -> bool:
    return trainer.state.fn != "fit"


def _usual_labels(articles: pd.DataFrame) -> pd.Series:
    """Each site's most common label."""
    counts = articles[["site", "label"]].dropna(subset="site").value_counts(dropna=False).sort_index()
    return counts.sort_values(ascending=False, kind="stable").reset_index().groupby("site")["label"].first()
