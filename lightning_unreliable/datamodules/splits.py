"""A DataModule for each split strategy."""

import logging
import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from lightning_unreliable.datamodules.articles import ArticleDataModule
from lightning_unreliable.datamodules.batches import training_steps
from lightning_unreliable.datamodules.loader import Loader, Order
from lightning_unreliable.debias import DebiasOptions, training_weights
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import (
    Split,
    SplitOptions,
    load_split,
    read_manifest,
    resolve_options,
    split_corpus,
)

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False, kw_only=True)
class SplitDataModule(SplitOptions, ArticleDataModule):
    """The base of the DataModules that split a corpus. A subclass names its strategy."""

    strategy: ClassVar[str]

    split_seed: int | None = None
    """The seed of the split. Unless set, it is that of seed_everything."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        self.stored_split: Path | None = None
        """A run's folder. If set, the split is loaded from there and not drawn."""
        self.test_parts = ["test", "seen"]
        """The parts that `Trainer.test` scores, where the split has them."""
        resolve_options(self.strategy, self._split_seed, self)

    @cached_property
    def split(self) -> Split:
        if self.stored_split:
            self._require_options_of(read_manifest(self.stored_split))
            return load_split(self.stored_split, self.corpus)
        split = split_corpus(self.corpus, self.strategy, self._split_seed, self)
        log.info(split.summary())
        return split

    @property
    def classes(self) -> list[str]:
        return self.split.manifest["classes"]

    @property
    def parts(self) -> dict[str, np.ndarray]:
        return self.split.parts

    @cached_property
    def labels(self) -> pa.Array:
        return pa.array(self.split.labels, pa.string())

    def prepare_data(self) -> None:
        world = self._rank_and_world()[1]
        if "val" not in self.parts:
            raise InputError("The checkpoint is chosen on a val part. Set --data.val_share above 0.")
        if (
            self.trainer
            and self.trainer.state.fn == "fit"
            and world > (articles := min(self.batch_size, len(self.parts["train"])))
        ):
            raise InputError(
                f"A step of {articles} articles cannot be shared between {world} processes. "
                "Raise --data.batch_size, which counts all processes together, or use fewer devices."
            )
        super().prepare_data()

    def train_dataloader(self) -> Loader:
        weights = np.zeros(len(self.corpus))
        weights[self.parts["train"]] = self.training_weights()
        plan = partial(self._rest_of_epoch, weights)
        return Loader(self._batches("train"), plan, len(self._steps(0)), self.num_workers)

    def training_weights(self) -> np.ndarray:
        """A weight for each training article, by the LightningModule's `DebiasOptions` if it has them."""
        module = self.trainer and self.trainer.lightning_module
        options = module if isinstance(module, DebiasOptions) else DebiasOptions()
        return training_weights(self.corpus_as_read(), self.split, options)

    def val_dataloader(self) -> Loader:
        return self.evaluation_loader("val")

    def test_dataloader(self) -> list[Loader]:
        return [self.evaluation_loader(part) for part in self.test_parts if part in self.parts]

    def reference_dataloader(self, per_site: int, least: int = 1) -> Loader | None:
        """Up to `per_site` training articles of each site that has `least`, or None if there is no such site."""
        sites, places = self._site_codes[self.parts["train"]], self.sample_order("train")
        chosen = (places < per_site) & (sites >= 0) & np.isin(sites, sites[places == least - 1])
        return self.evaluation_loader("train", self.parts["train"][chosen]) if chosen.any() else None

    @property
    def _split_seed(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    def _require_options_of(self, manifest: dict[str, Any]) -> None:
        options = resolve_options(self.strategy, self._split_seed, self)
        asked = {"strategy": self.strategy, "seed": self._split_seed, **options}
        stored = {"strategy": manifest["strategy"], "seed": manifest["seed"], **manifest["options"]}
        for name, value in asked.items():
            if value != stored.get(name, value):
                raise InputError(
                    f"The run in {self.stored_split} was split with {name} {stored[name]}, not {value}. Another "
                    "split would leak its training articles into evaluation. Leave out the options of the "
                    "split, since the checkpoint has them, or start a new run."
                )

    def _steps(self, epoch: int) -> list[np.ndarray]:
        world = self._rank_and_world()[1]
        return training_steps(self.parts["train"], self.batch_size, least=world, seed=[self.seed, epoch])

    def _rest_of_epoch(self, weights: np.ndarray) -> list[Order]:
        epoch = done = 0
        if self.trainer:
            epoch, done = (
                self.trainer.current_epoch,
                self.trainer.fit_loop.epoch_loop.batch_progress.current.ready,
            )
        rank, world = self._rank_and_world()
        orders = []
        for step in self._steps(epoch)[done:]:
            rows = step[rank::world]
            orders.append(Order(rows, weights[rows] * (len(rows) * world / len(step))))
        return orders


class RandomSplitDataModule(SplitDataModule):
    """Articles at random: the leaky baseline, in which evaluation sites are training sites."""

    strategy = "random"


class SiteSplitDataModule(SplitDataModule):
    """Each site in one part, and a seen part of new articles from training sites."""

    strategy = "site"


class TimeSplitDataModule(SplitDataModule):
    """Earlier days for training, later ones for evaluation."""

    strategy = "time"


class SiteTimeSplitDataModule(SplitDataModule):
    """Other sites and later days at once, as the paper recommends."""

    strategy = "site_time"


class RandomLabelDataModule(SplitDataModule):
    """A random split after the sites' labels are permuted: accuracy above chance is memorised sites."""

    strategy = "random_label"


class GivenSplitDataModule(SplitDataModule):
    """The parts that the corpus already has."""

    strategy = "given"
