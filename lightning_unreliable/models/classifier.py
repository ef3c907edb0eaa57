"""The steps, the tokenizer and the checkpoint that all classifiers share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor
from torch.nn import functional
from torchmetrics import MeanMetric
from transformers import AutoConfig

from lightning_unreliable.checkpoints import (
    FORMAT_VERSION,
    KEY,
    find_checkpoint,
    loader_position,
    own_content,
    read_checkpoint,
)
from lightning_unreliable.datamodules.batches import Batch, Tokens
from lightning_unreliable.datamodules.loader import TrainLoader, part_of
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.sharding import require_whole_model
from lightning_unreliable.datamodules.tokenizer import ArticleTokenizer
from lightning_unreliable.debias import DebiasOptions, find_house_styles
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models.encoder import Encoder
from lightning_unreliable.models.inputs import Inputs
from lightning_unreliable.models.lineage import fitted_from
from lightning_unreliable.models.predicting import Predicting
from lightning_unreliable.models.pretrained import longest_input, resolve_revision
from lightning_unreliable.models.stepping import keep_freed_memory, seed_device
from lightning_unreliable.storage import VERSION_KEY, check_version
from lightning_unreliable.terminal import some
from lightning_unreliable.training_data import TrainingData

_EXTRA_STATE = "_extra_state"  # torch's key for what `get_extra_state` returns


@dataclass(eq=False, repr=False)
class Classifier(DebiasOptions, Predicting, LightningModule):
    """The base of the classifiers. Its `network` is a plain torch model, which is there from the start."""

    encoder: str = "FacebookAI/roberta-base"
    """A Hugging Face name or folder."""
    max_length: int = 128
    """The most tokens read of an article."""
    revision: str | None = field(default=None, kw_only=True)
    """The encoder's branch, tag or commit on the Hub. A run records the commit that it used."""
    classes: list[str] | None = field(default=None, kw_only=True)
    """The class names, in the order of the labels' indices. Needed only with loaders of your own."""
    _checkpoint: dict[str, Any] | None = field(default=None, kw_only=True)
    """The content of a checkpoint. The network is then built from it, and the original encoder is not needed."""

    pair = False
    """Whether the body is read after the title."""

    def __post_init__(self) -> None:
        LightningModule.__init__(self)
        self.check_debiasing("--model.")
        self.encoder = os.fspath(self.encoder)  # a Path would make the checkpoint unloadable
        checkpoint, self._checkpoint = self._checkpoint, None
        self.trained_on: TrainingData | None = None
        self.calibration = None
        self.precision = "32-true"
        """That of the last Trainer, or of the checkpoint. `predict` uses it where the hardware allows."""
        self.site_embeddings: dict[str, Tensor] = {}
        """Of a few articles of each training site, for predict to find the nearest."""
        self.held_out: pa.Table | None = None
        """Predictions of the training articles by models that lacked their outlets, if fitting made any."""
        self._position: dict[str, Any] | None = None
        self.train_accuracy, self.val_accuracy, self.val_loss = (
            MeanMetric(nan_strategy="disable") for _ in range(3)
        )
        if checkpoint:
            self._restore(checkpoint, rebuild=True)
            self.precision = checkpoint[KEY].get("precision", self.precision)
        else:
            self.revision = resolve_revision(self.encoder, self.revision)
            with self._loading_encoder():
                self.article_tokenizer = self._new_tokenizer()
                self.network = self._new_network()
            if self.classes:
                self._set_classes(self.classes)
        self.save_hyperparameters(
            {own.name: getattr(self, own.name) for own in fields(self) if own.name[0] != "_"}
        )
        self.register_load_state_dict_pre_hook(_without_extra_state)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        path = find_checkpoint(checkpoint_path)
        return super().load_from_checkpoint(path, *args, _checkpoint=read_checkpoint(path), **kwargs)

    @cached_property
    def inputs(self) -> Inputs:
        """Turns batches and texts into the tokens that the network reads."""
        options = DebiasOptions(**{own.name: getattr(self, own.name) for own in fields(DebiasOptions)})
        return Inputs(self.article_tokenizer, options, self.trained_on or TrainingData())

    @property
    def needs_bodies(self) -> bool:
        return self.pair

    def require_readable(self, source: Part) -> None:
        """Refuse a corpus whose bodies were not found. A lone article may have none, and then gets no verdict."""
        if self.needs_bodies and not source.has_bodies and len(source.corpus) > 1:
            raise InputError(
                f"{source.corpus.name}: no article has a body, and the pair model reads one. Name the column with "
                f"{option('columns.body')}. If there are only titles, fit a title model: leave out pair.yaml, or "
                f"for a frozen model set {option('pair', 'model')} to false."
            )

    def forward(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """The logits and the embedding of each article."""
        return self.network(tokens)

    def setup(self, stage: str) -> None:
        require_whole_model(self.trainer, type(self).__name__)
        self.precision = self.trainer.precision
        keep_freed_memory(self.trainer.strategy.root_device.type == "cpu")
        if stage == "fit":
            # These describe the weights that are about to change.
            self.calibration, self.site_embeddings = None, {}
            # The head needs its size before there is an optimizer, and the loader knows the classes.
            self.trainer.fit_loop.setup_data()
            self._start_training(part_of(self.trainer.train_dataloader))

    def teardown(self, stage: str) -> None:
        keep_freed_memory(False)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Dropout depends on the seed, step and process alone, so a resumed run draws what it would have drawn."""
        entropy = [int(os.environ.get("PL_GLOBAL_SEED", 0)), self.current_epoch, batch_idx, self.global_rank]
        seed_device(self.device, int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        batch = self._read(batch, training=True)
        logits, embedding = self._outputs(batch)
        loss = (batch.weight * functional.cross_entropy(logits, batch.label, reduction="none")).mean()
        self.train_accuracy.update(logits.argmax(dim=1) == batch.label)
        self.log("train/loss", loss, prog_bar=True, batch_size=len(logits))
        self.log("train/accuracy", self.train_accuracy, on_step=False, on_epoch=True, batch_size=len(logits))
        return loss + self._penalty(batch, embedding)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        outputs = self.predict_step(batch, batch_idx)
        if dataloader_idx == 0:
            logits, labels = outputs["logits"], outputs["label"]
            if not getattr(batch, "spare", False):
                self.val_accuracy.update(logits.argmax(dim=1) == labels)
                self.val_loss.update(functional.cross_entropy(logits, labels, reduction="none"))
            options: dict[str, Any] = {"batch_size": len(logits), "add_dataloader_idx": False}
            self.log("val/accuracy", self.val_accuracy, prog_bar=True, **options)
            self.log("val/loss", self.val_loss, **options)
        return outputs

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        return self.predict_step(batch, batch_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        """All that the callbacks read: each article's outputs, and what this model was trained on."""
        read = self._read(batch, training=False)
        logits, embedding = self._outputs(read)
        outputs = {"logits": logits.float(), "embedding": embedding, "label": read.label}
        if isinstance(batch, Batch):
            return outputs | {"id": batch.id, "trained_on": self.trained_on}
        given = {name: batch[name] for name in ("id", "site", "date") if name in batch}
        return outputs | {"site": [None] * len(logits), "trained_on": self.trained_on} | given

    def get_extra_state(self) -> Tensor:
        """Lightning sends a spawned process's `state_dict` back to its parent, and nothing else of the model."""
        stored = json.dumps(self.trained_on and self.trained_on.to_dict()).encode()
        return torch.frombuffer(bytearray(stored), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        if len(state) and (stored := json.loads(state.cpu().numpy().tobytes())):
            self._adopt(TrainingData.from_dict(stored))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"].pop(_EXTRA_STATE, None)
        own_content(checkpoint).update(
            model=type(self).__name__,
            trained_on=self.trained_on and self.trained_on.to_dict(),
            tokenizer=self.article_tokenizer.to_dict(),
            precision=self.precision,
            calibration=self.calibration,
            site_embeddings=self.site_embeddings,
            **self._describe_network(),
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The network is kept where it can be, with any hooks and adapters that it has been given.
        same = checkpoint.get("hyper_parameters", {}).get("encoder") == self.encoder
        self._restore(checkpoint, rebuild=not (same and checkpoint[KEY]["model"] == type(self).__name__))
        self._position = loader_position(checkpoint)

    def on_train_start(self) -> None:
        loader = self.trainer.train_dataloader
        if self._position and self.trainer.ckpt_path and isinstance(loader, TrainLoader):
            loader.load_state_dict(self._position)  # Lightning skips a loader that `setup` has made

    def _restore(self, checkpoint: dict[str, Any], rebuild: bool) -> None:
        own = checkpoint.get(KEY, {})
        check_version(Path("The checkpoint"), own.get(VERSION_KEY), FORMAT_VERSION)
        self.article_tokenizer = ArticleTokenizer(**own["tokenizer"])
        if rebuild:
            self.network = self._stored_network(own, checkpoint["state_dict"])
        trained_on = TrainingData.from_dict(own["trained_on"]) if own["trained_on"] else TrainingData()
        trained_on.classes = self._stored_classes(own)
        self.calibration, self.site_embeddings = own.get("calibration"), own.get("site_embeddings", {})
        self._adopt(trained_on)

    def _adopt(self, trained_on: TrainingData) -> None:
        self.trained_on = trained_on
        vars(self).pop("inputs", None)
        if trained_on.classes:
            self._set_classes(trained_on.classes)

    def _set_classes(self, classes: list[str]) -> None:
        self.classes = list(classes)
        if self.network.classes != self.classes:
            # DDP resets the seed before `setup`, and a new head must not depend on that.
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
                torch.default_generator.manual_seed(torch.initial_seed() ^ 1)
                self.network.set_classes(self.classes)

    def _start_training(self, train: Part | None) -> None:
        if not (train and train.split):
            asked = [own.name for own in fields(DebiasOptions) if getattr(self, own.name)]
            if asked:
                raise InputError(
                    f"{some(asked)} must see all training articles at once, which a loader of your own does not "
                    "show. Train with one of this package's DataModules or its loaders; GivenSplitDataModule "
                    "takes a DataFrame with your own parts."
                )
            self._adopt(self.trained_on or TrainingData(self.classes or self.network.classes))
            return
        self._check(train)
        if not (self.trained_on and self.trained_on.split):
            trained_on = fitted_from(self._encoder_config(), train.corpus, train.split)
            trained_on.bodies = train.has_bodies
            if self.remove_house_style:
                trained_on.house_styles = find_house_styles(train.corpus, train.split)
            self._adopt(trained_on)

    def _check(self, source: Part) -> None:
        """Refuse articles that this model would score wrongly, or too well."""
        if self.trained_on and self.trained_on.split and source.split:
            self.trained_on.split.require(source.split)
        if self.classes and self.classes != source.classes:
            raise InputError(
                f"The model has the classes {some(self.classes)}, and the data has {some(source.classes)}. Leave "
                f"out {option('classes', 'model')}, or rename the labels with {option('label_map')}."
            )
        self.require_readable(source)
        self._set_classes(source.classes)

    def _read(self, batch: Any, training: bool) -> Any:
        source = getattr(batch, "source", None)
        if source is not None:
            self._check(source)
        return move_data_to_device(self.inputs(batch, self.network.classes, training), self.device)

    def _penalty(self, batch: Batch, embedding: Tensor) -> Tensor | float:
        """What training adds to the cross-entropy."""
        return 0.0

    def _new_tokenizer(self) -> ArticleTokenizer:
        # A Hub commit never changes, so the folds of a cross-validation share one tokenizer.
        load = _load_tokenizer if self.revision else _load_tokenizer.__wrapped__
        return load(self.encoder, self.revision, self.max_length, self.pair)

    def _new_network(self) -> Any:
        return Encoder.from_pretrained(self.encoder, None, self.pair, self.revision)

    def _encoder_config(self) -> Any:
        return self.network.transformer.config

    def _describe_network(self) -> dict[str, Any]:
        """What `_stored_network` needs beside the weights."""
        return {"config": self.network.transformer.config.to_dict()}

    def _stored_classes(self, description: dict[str, Any]) -> list[str]:
        return [name for _, name in sorted(description["config"]["id2label"].items())]

    def _stored_network(self, description: dict[str, Any], state: dict[str, Tensor]) -> Any:
        weights = {key.removeprefix("network.transformer."): value for key, value in state.items()}
        network = Encoder.from_weights(description["config"], weights)
        if strange := weights.keys() - network.transformer.state_dict().keys():
            raise InputError(
                f"The checkpoint has weights that the encoder lacks ({some(sorted(strange), 2)}), as after adding "
                "adapters. Build the model and add them again, and then give the checkpoint to the Trainer as "
                "ckpt_path."
            )
        return network

    @contextmanager
    def _loading_encoder(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(
                f"The encoder {self.encoder} could not be loaded ({cause}). Give {option('encoder', 'model')} the "
                "name of a text encoder on the Hugging Face Hub, or a folder that save_pretrained wrote."
            ) from error


@lru_cache(maxsize=1)
def _load_tokenizer(encoder: str, revision: str | None, max_length: int, pair: bool) -> ArticleTokenizer:
    longest = longest_input(AutoConfig.from_pretrained(encoder, revision=revision, trust_remote_code=False))
    if longest is not None and max_length > longest:
        raise InputError(
            f"{encoder} reads at most {longest} tokens, not {max_length}. Lower {option('max_length', 'model')}."
        )
    return ArticleTokenizer.from_pretrained(encoder, max_length, pair, revision)


def _without_extra_state(module: Any, state: dict[str, Any], prefix: str, *args: Any) -> None:
    """A checkpoint's `state_dict` holds the weights alone."""
    state.setdefault(prefix + _EXTRA_STATE, torch.empty(0))
