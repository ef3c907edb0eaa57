"""A DataModule for each split strategy."""

import logging
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from lightning_unreliable.datamodules.articles import ArticleDataModule
from lightning_unreliable.datamodules.batches import training_steps
from lightning_unreliable.datamodules.loader import Loader, TrainLoader
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.samplers import FixedSampler, Position, StepSampler, require_shareable
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits import (
    Split,
    SplitOptions,
    load_split,
    read_manifest,
    resolve_options,
    split_corpus,
)
from lightning_unreliable.terminal import some
from lightning_unreliable.training_data import SplitIdentity

log = logging.getLogger(__name__)

STATE_KEY = "lightning_unreliable_split"


@dataclass(eq=False, repr=False, kw_only=True)
class SplitDataModule(SplitOptions, ArticleDataModule):
    """The base of the DataModules that split a corpus. A subclass names its strategy."""

    strategy: ClassVar[str]

    split_seed: int | None = None
    """The seed of the split. Unless set, that of seed_everything at the time when the split is first used."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.stored_split: Path | None = None
        self.test_parts = ["test", "seen"]
        """The parts that `Trainer.test` scores, where the split has them."""
        self._train_loader: TrainLoader | None = None
        self._resume_from: Position | None = None
        self._checked_checkpoint: Any = None
        resolve_options(self.strategy, self._split_seed, self)

    def use_split_of(self, run: Path | str) -> Self:
        """Load the split that a run's folder stores, in place of drawing one."""
        self.stored_split = Path(run).absolute()
        vars(self).pop("split", None)
        return self

    @cached_property
    def split(self) -> Split:
        if self.stored_split:
            self._require_options_of(read_manifest(self.stored_split))
            split = load_split(self.stored_split, self.corpus)
        else:
            split = split_corpus(self.corpus, self.strategy, self._split_seed, self)
            log.info(split.summary())
        self.hparams["split_seed"] = split.manifest["seed"]
        return split

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the logits."""
        return self.corpus.classes

    def part(self, name: str) -> Part:
        if name not in self.split.parts:
            raise InputError(f"This split has no {name} part. Its parts are {some(self.split.parts)}.")
        self._check_checkpoint()
        return self._new_part(name, self.classes, self.split)

    def prepare_data(self) -> None:
        train = self.split.parts["train"]
        if self.trainer and self.trainer.state.fn == "fit":
            require_shareable(min(self.batch_size, len(train)), self.trainer.world_size)
            if self._split_seed != (drawn := self.split.manifest["seed"]):
                log.warning(
                    "The split was drawn with seed %d before the seed changed to %d, and stays as it is. "
                    "For another split, make a new DataModule.",
                    drawn,
                    self._split_seed,
                )
        super().prepare_data()

    def train_dataloader(self) -> Loader:
        part = self.part("train")
        if getattr(self.trainer, "overfit_batches", 0):  # which needs the same batches in every epoch
            steps = training_steps(part.rows, self.batch_size, least=1, seed=[_global_seed()])
            return Loader.of(part, FixedSampler(steps, alone=True), self.num_workers, self._on_gpu)
        sampler = StepSampler(part.rows, self.batch_size, _global_seed(), self._alone)
        sampler.resume_from, self._resume_from = self._resume_from, None
        self._train_loader = TrainLoader.of(part, sampler, self.num_workers, self._on_gpu)
        return self._train_loader

    def val_dataloader(self) -> Loader | list[Loader]:
        return self.evaluation_loader("val") if "val" in self.split.parts else []

    def test_dataloader(self) -> list[Loader]:
        return [self.evaluation_loader(part) for part in self.test_parts if part in self.split.parts]

    def teardown(self, stage: str) -> None:
        self._resume_from = None

    def state_dict(self) -> dict[str, Any]:
        """Which split this is, and how far training has come."""
        position = self._train_loader.state_dict() if self._train_loader else None
        return {STATE_KEY: SplitIdentity.of(self.split)._asdict(), "position": position}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Refuse the checkpoint of another split, whatever module it holds."""
        if STATE_KEY in state_dict:
            SplitIdentity(**state_dict[STATE_KEY]).require(self.split)
            self._checked_checkpoint = self.trainer and self.trainer.ckpt_path
        fitting = self.trainer is None or self.trainer.state.fn == "fit"
        if fitting and state_dict["position"]:
            # Lightning does not restore a loader that was made early, as for `estimated_stepping_batches`.
            self._resume_from = Position(**state_dict["position"])
            if self._train_loader:
                self._train_loader.sampler.resume_from = self._resume_from

    @property
    def _split_seed(self) -> int:
        return _global_seed() if self.split_seed is None else self.split_seed

    def _check_checkpoint(self) -> None:
        """Lightning gives a DataModule only the state of its own class, so look for that of another strategy."""
        if self.trainer and (path := self.trainer.ckpt_path) and path != self._checked_checkpoint:
            for state in self.trainer.strategy.checkpoint_io.load_checkpoint(
                path, weights_only=None
            ).values():
                if isinstance(state, dict) and STATE_KEY in state:
                    SplitIdentity(**state[STATE_KEY]).require(self.split)
            self._checked_checkpoint = path

    def _require_options_of(self, manifest: dict[str, Any]) -> None:
        options = resolve_options(self.strategy, self._split_seed, self)
        asked = {"strategy": self.strategy, "seed": self._split_seed, **options}
        stored = {"strategy": manifest["strategy"], "seed": manifest["seed"], **manifest["options"]}
        for name, value in asked.items():
            if value != stored.get(name, value):
                raise InputError(
                    f"The run in {self.stored_split} was split with {name} {stored[name]}, not {value}. Another "
                    "split would leak its training articles into evaluation. Use the run's own options and "
                    f"{option('split_seed')}, which the command line takes from the checkpoint, or start a new run."
                )


def _global_seed() -> int:
    """The seed of the last `seed_everything`."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


class RandomSplitDataModule(SplitDataModule):
    """Articles at random: the leaky baseline, in which evaluation sites are training sites."""

    strategy = "random"


class SiteSplitDataModule(SplitDataModule):
    """Each outlet in one part, and a seen part of new articles from training sites.

    >>> data = SiteSplitDataModule("demo", split_seed=0, batch_size=4)
    >>> train, test = data.dataset("train"), data.dataset("test")
    >>> train.features["label"].names, set(train["site"]) & set(test["site"])
    (['reliable', 'unreliable'], set())

    With a `collate_fn`, a batch is whatever that function returns:

    >>> data = SiteSplitDataModule("demo", batch_size=4, collate_fn=lambda rows: [row["title"] for row in rows])
    >>> [type(title) for title in next(iter(data.train_dataloader()))] == [str] * 4
    True
    """

    strategy = "site"


class SiteFoldDataModule(SplitDataModule):
    """One fold of a cross-validation over outlets: it tests on all articles of that fold's outlets.

    >>> tests = [SiteFoldDataModule("demo", folds=3, fold=fold).dataset("test") for fold in range(3)]
    >>> sum(map(len, tests)) == len(SiteFoldDataModule("demo").corpus)
    True
    """

    strategy = "site_fold"


class TimeSplitDataModule(SplitDataModule):
    """Earlier days for training, later ones for evaluation."""

    strategy = "time"


class SiteTimeSplitDataModule(SplitDataModule):
    """Other outlets and later days at once, as the paper recommends."""

    strategy = "site_time"


class RandomLabelDataModule(SplitDataModule):
    """A random split after the sites' labels are permuted: accuracy above chance is memorised sites."""

    strategy = "random_label"


class GivenSplitDataModule(SplitDataModule):
    """The parts that the corpus already has."""

    strategy = "given"
