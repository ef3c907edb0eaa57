"""What the callbacks remember of training, so that they can tell seen sites from unseen ones later."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from pytorch_lightning import LightningModule, Trainer

from lightning_unreliable.analysis import TrainingSites
from lightning_unreliable.callbacks.folder import own_datamodule
from lightning_unreliable.datamodules.batches import site_names
from lightning_unreliable.datamodules.loader import part_of
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.sharding import gather
from lightning_unreliable.storage import VERSION_KEY, read_json, write_json
from lightning_unreliable.training_data import TrainingData, trained_further

FORMAT_VERSION = 1
FILE = "training_sites.json"

_trained: WeakKeyDictionary[LightningModule, tuple[bytes, TrainingData]] = WeakKeyDictionary()
"""The modules that this process has trained, each with a glimpse of its last weights."""


class TrainingMemory:
    """With a loader of ours, the split says what was trained on. With another, the training steps do."""

    def __init__(self) -> None:
        self.trained_on: TrainingData | None = None
        self._subject: tuple[int, Any] | None = None
        """The module, and the checkpoint if any, that `trained_on` is known to describe."""
        self._of_steps: list[Any] = []
        self._of_batches: list[Any] = []
        self._batches_name_sites = False
        self._first_weights: bytes | None = None

    def start(self, trainer: Trainer, module: LightningModule) -> None:
        """Note the start of training."""
        source, described = part_of(trainer.train_dataloader), self._describes(trainer, module)
        earlier = self.trained_on if described else _trained_before(trainer, module)
        if source and source.split:
            self._require_split(trainer, module, source)
            remedy = "Build a new module for each split or fold."
            self.trained_on = trained_further(earlier, source.corpus, source.split, "This module", remedy)
        elif not described:
            on_our_split = own_datamodule(trainer) and not earlier  # through a subclass's own loaders
            self.trained_on = None if on_our_split else TrainingData(sites=earlier.sites if earlier else None)
        self._subject = id(module), trainer.ckpt_path
        self._first_weights = _glimpse(module)

    def end(self, module: LightningModule) -> None:
        """Leave word for the callbacks of other Trainers."""
        if self.trained_on and (weights := _glimpse(module)) != self._first_weights:
            _trained[module] = weights, self.trained_on

    def add_step(self, outputs: Any, batch: Any) -> None:
        """Note a training step's sites. They stay on their device until `update`."""
        if self.trained_on and self.trained_on.split:
            return
        for found, kept in ((outputs, self._of_steps), (batch, self._of_batches)):
            if (sites := _sites(found)) is not None:
                kept.append(sites)
                return

    def compare(self, outputs: Any, batch: Any) -> None:
        """A batch's sites are used only once an evaluation step has shown that it writes them the same way."""
        if (
            self._of_batches
            and (ours := _sites(outputs)) is not None
            and (given := _sites(batch)) is not None
        ):
            self._batches_name_sites = site_names(ours) == site_names(given)

    def update(self, trainer: Trainer, folder: Path) -> None:
        """Bring together the sites that the processes have trained on. Every process must call this."""
        if self.trained_on and self.trained_on.split:
            return
        own = {site for sites in self._of_batches for site in site_names(sites)}
        self._of_batches = [list(own)] if own else []
        own = own if self._batches_name_sites else set()
        own |= {site for sites in self._of_steps for site in site_names(sites)}
        self._of_steps = []
        earlier = self.trained_on.sites.domains if self.trained_on and self.trained_on.sites else {}
        if names := sorted({site for share in gather(trainer, own) for site in share if site} | {*earlier}):
            self.trained_on = TrainingData(sites=TrainingSites.of_names(names))
            write_json(folder / FILE, {VERSION_KEY: FORMAT_VERSION, "sites": names})

    def recall(
        self, trainer: Trainer, module: LightningModule, source: Part | None, folder: Path
    ) -> TrainingData | None:
        """What `module` was trained on, as far as is known when it is scored on `source`. Every process calls it."""
        if self._first_weights is not None and self._describes(trainer, module):
            self.update(trainer, folder)  # this evaluation may have shown how batches name their sites
        if not self._describes(trainer, module) and (earlier := _trained_before(trainer, module)):
            if source and source.split and earlier.split and earlier.is_from(source.corpus):
                earlier.split.require(source.split)
            return earlier
        own_loaders = self._describes(trainer, module) and self.trained_on and not self.trained_on.split
        if source and source.split and not own_loaders:
            self._require_split(trainer, module, source)
            return TrainingData.of(source.corpus, source.split)
        if self.trained_on is None and trainer.state.fn != "fit" and (folder / FILE).exists():
            # A spawned process took its memory with it.
            return TrainingData(
                sites=TrainingSites.of_names(read_json(folder / FILE, FORMAT_VERSION)["sites"])
            )
        return self.trained_on

    def state_dict(self) -> dict[str, Any]:
        return {"trained_on": self.trained_on.to_dict()} if self.trained_on else {}

    def load(self, trainer: Trainer, module: LightningModule, state: dict[str, Any]) -> None:
        self.trained_on = TrainingData.from_dict(state["trained_on"])
        self._subject = id(module), trainer.ckpt_path

    def _describes(self, trainer: Trainer, module: LightningModule) -> bool:
        subject = self._subject
        return subject is not None and subject[0] == id(module) and trainer.ckpt_path in (None, subject[1])

    def _require_split(self, trainer: Trainer, module: LightningModule, source: Part) -> None:
        if self._describes(trainer, module) and self.trained_on and self.trained_on.split and source.split:
            self.trained_on.split.require(source.split)


def _trained_before(trainer: Trainer, module: LightningModule) -> TrainingData | None:
    """What an earlier Trainer taught `module`, unless its weights have been replaced since."""
    weights, trained_on = _trained.get(module, (None, None))
    return trained_on if trained_on and not trainer.ckpt_path and weights == _glimpse(module) else None


def _glimpse(module: LightningModule) -> bytes:
    """A few values of each weight. Sharded and unbuilt ones are left out."""
    plain = (own for own in module.parameters() if type(own) is torch.nn.Parameter and not own.is_meta)
    return b"".join(own.detach().flatten()[:4].cpu().float().numpy().tobytes() for own in plain)


def _sites(values: Any) -> Any:
    return values.get("site") if isinstance(values, Mapping) else getattr(values, "site", None)
