"""The steps, the tokenizer and the checkpoint that all classifiers share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn import functional
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassAccuracy
from transformers import AutoConfig

from lightning_unreliable.checkpoints import FORMAT_VERSION, KEY, own_content
from lightning_unreliable.datamodules.batches import Batch, Tokens
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.datamodules.tokenizer import ArticleTokenizer
from lightning_unreliable.debias import DebiasOptions, find_house_styles
from lightning_unreliable.errors import InputError
from lightning_unreliable.models.encoder import Encoder, longest_input
from lightning_unreliable.storage import VERSION_KEY, check_version


class Outputs(TypedDict):
    """What an evaluation step returns, with an entry for each article."""

    id: list[str]
    logits: Tensor
    embedding: Tensor


@dataclass(eq=False, repr=False)
class Classifier(DebiasOptions, LightningModule):
    """The base of the classifiers. The classes are those of the DataModule that it is first fitted on."""

    encoder: str = "FacebookAI/roberta-base"
    """A Hugging Face name or folder."""
    max_length: int = 128
    """The most tokens read of an article."""

    pair = False
    """Whether the body is read after the title."""

    def __post_init__(self) -> None:
        LightningModule.__init__(self)
        self.check_debiasing("--model.")
        self.encoder = os.fspath(self.encoder)  # a Path would make the checkpoint unloadable
        self.save_hyperparameters(asdict(self))
        self.classes: list[str] = []
        self.trained_on: dict[str, Any] | None = None
        """The split's digest and strategy, the corpus, the training sites with their domains, whether there were
        bodies, the house styles that were removed, and the calibration of `SiteVote`."""

    @cached_property
    def article_tokenizer(self) -> ArticleTokenizer:
        with self._loading_encoder():
            longest = longest_input(AutoConfig.from_pretrained(self.encoder, trust_remote_code=False))
            if longest is not None and self.max_length > longest:
                raise InputError(
                    f"{self.encoder} reads at most {longest} tokens, not {self.max_length}. "
                    "Lower --model.max_length."
                )
            return ArticleTokenizer.from_pretrained(self.encoder, self.max_length, self.pair)

    def forward(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """The logits and the embedding of each article."""
        return self.network(tokens)

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if self.trained_on is None and isinstance(data, SplitDataModule):
            manifest = data.split.manifest
            self.trained_on = {
                "digest": data.split.digest,
                "strategy": manifest["strategy"],
                "corpus": {key: manifest["corpus"][key] for key in ("name", "fingerprint", "synthetic")},
                "sites": {
                    site: data.corpus.domains.get(site) for site in manifest["parts"]["train"]["sites"]
                },
                "bodies": data.has_bodies,
                "house_styles": find_house_styles(data.corpus) if self.remove_house_style else {},
            }
            with self._loading_encoder():
                self._adopt(self._new_network(data.classes))
        self._require_own_split()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        own_content(checkpoint).update(
            model=type(self).__name__,
            trained_on=self.trained_on,
            tokenizer=self.article_tokenizer.to_dict(),
            **self._describe_network(),
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        own = checkpoint.get(KEY, {})
        check_version(Path("The checkpoint"), own.get(VERSION_KEY), FORMAT_VERSION)
        self.trained_on = own["trained_on"]
        self._require_own_split()
        self.article_tokenizer = ArticleTokenizer(**own["tokenizer"])
        self._adopt(self._stored_network(own, checkpoint["state_dict"]))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Dropout depends on the seed, step and process alone, so a resumed run draws what it would have drawn."""
        entropy = [int(os.environ.get("PL_GLOBAL_SEED", 0)), self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        logits, embedding = self(batch.tokens)
        loss = (batch.weight * functional.cross_entropy(logits, batch.label, reduction="none")).mean()
        self.train_accuracy.update(logits, batch.label)
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch.id))
        self.log(
            "train/accuracy", self.train_accuracy, on_step=False, on_epoch=True, batch_size=len(batch.id)
        )
        return loss + self._penalty(batch, embedding)

    def validation_step(self, batch: Batch, batch_idx: int) -> Outputs:
        outputs = self.predict_step(batch, batch_idx)
        if not batch.spare:
            self.val_accuracy.update(outputs["logits"], batch.label)
            self.val_loss.update(functional.cross_entropy(outputs["logits"], batch.label, reduction="none"))
        self.log("val/accuracy", self.val_accuracy, prog_bar=True, batch_size=len(batch.id))
        self.log("val/loss", self.val_loss, batch_size=len(batch.id))
        return outputs

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Outputs:
        return self.predict_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Outputs:
        logits, embedding = self(batch.tokens)
        return {"id": batch.id, "logits": logits.float(), "embedding": embedding}

    def _penalty(self, batch: Batch, embedding: Tensor) -> Tensor | float:
        """What training adds to the cross-entropy."""
        return 0.0

    def _new_network(self, classes: list[str]) -> Any:
        return Encoder.from_pretrained(self.encoder, classes, self.pair)

    def _describe_network(self) -> dict[str, Any]:
        """What `_stored_network` needs beside the weights. With it, the original encoder is not needed."""
        return {"config": self.network.transformer.config.to_dict()}

    def _stored_network(self, description: dict[str, Any], state: dict[str, Tensor]) -> Any:
        weights = {key.removeprefix("network.transformer."): value for key, value in state.items()}
        return Encoder.from_weights(description["config"], weights)

    def _adopt(self, network: Any) -> None:
        self.network = network
        self.classes = network.classes
        self.train_accuracy = MulticlassAccuracy(len(self.classes), average="micro", validate_args=False)
        self.val_accuracy = self.train_accuracy.clone()
        self.val_loss = MeanMetric(nan_strategy="disable")

    def _require_own_split(self) -> None:
        data = getattr(self._trainer, "datamodule", None)
        if (
            isinstance(data, SplitDataModule)
            and self.trained_on
            and self.trained_on["digest"] != data.split.digest
        ):
            raise InputError(
                f"This model was trained on another split ({self.trained_on['strategy']}, of "
                f"{self.trained_on['corpus']['name']}), so its training articles could leak into evaluation. "
                "Use the run's own corpus, options and seed, or score new articles with predict."
            )

    @contextmanager
    def _loading_encoder(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(
                f"The encoder {self.encoder} could not be loaded ({cause}). Give --model.encoder the name of a "
                "text encoder on the Hugging Face Hub, or a folder that save_pretrained wrote."
            ) from error
