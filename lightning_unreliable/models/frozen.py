"""A frozen encoder with a linear head: it embeds each article once, and then fits any split in seconds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from lightning_unreliable.analysis.predictions import site_codes
from lightning_unreliable.datamodules.batches import Batch, Tokens
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.models.classifier import Classifier
from lightning_unreliable.models.frozen_encoder import FrozenEncoder, Pooling
from lightning_unreliable.models.linear_head import fit_head


class FrozenNetwork(nn.Module):
    """Maps tokens to logits and vectors. Only the head is in its `state_dict`."""

    def __init__(self, encoder: FrozenEncoder, classes: list[str]) -> None:
        super().__init__()
        self.encoder, self.classes = encoder, classes
        self.head = nn.Linear(encoder.width, len(classes))

    def forward(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        vectors = self.encoder(tokens)
        with torch.autocast(vectors.device.type, enabled=False):  # the bias cancels the vectors' large mean
            return self.head(vectors.to(self.head.weight.dtype)), vectors


@dataclass(eq=False, repr=False)
class FrozenClassifier(Classifier):
    """Logistic regression on an encoder's standardised vectors. A checkpoint holds the head, and names the encoder."""

    max_length: int = 256
    pair: bool = True
    """Whether the body is read after the title, if the corpus has bodies."""
    pooling: Pooling | list[Pooling] = "mean"
    """An article's vector: the mean over its tokens, its first token (cls), or the mean over its title. A list,
    such as [mean, cls], joins several."""
    layer: int | None = None
    """The layer that gives the vectors, from 1, or from the end if negative. The last unless set."""
    c: float | None = 0.01
    """The inverse strength of the head's L2 penalty, as in scikit-learn. null chooses it on held-out training sites."""
    whole_corpus: bool = True
    """Have fit also embed the articles that its split leaves out, so that no other seed or strategy has to."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._poolings = [self.pooling] if isinstance(self.pooling, str) else list(self.pooling)
        if not (
            (self.c is None or self.c > 0)
            and self._poolings
            and set(self._poolings) <= set(get_args(Pooling))
        ):
            raise InputError(
                "--model.c must be above 0 or null, and --model.pooling mean, cls, title or a list of them. "
                f"They are {self.c} and {self.pooling}."
            )
        self._source = str(Path(self.encoder).absolute()) if Path(self.encoder).is_dir() else self.encoder

    @property
    def needs_bodies(self) -> bool:
        """One recipe serves corpora with and without bodies, but a head that was fitted on bodies needs them."""
        return self.pair and bool(self.trained_on and self.trained_on.get("bodies"))

    def setup(self, stage: str) -> None:
        super().setup(stage)
        data = getattr(self.trainer, "datamodule", None)
        if stage == "fit":
            if not isinstance(data, SplitDataModule):
                raise InputError(
                    "The head is fitted on a whole training part at once. Pass a DataModule of "
                    "lightning_unreliable, as in trainer.fit(model, datamodule=SiteSplitDataModule(path))."
                )
            self._fit_head(data)

    def teardown(self, stage: str) -> None:
        self.network.encoder.save()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """`setup` has fitted the head. This one step leads Lightning on to validation and checkpoints."""
        self.trainer.should_stop = True
        return self(batch.tokens)[0].sum() * 0

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0)

    def _new_network(self, classes: list[str]) -> FrozenNetwork:
        return FrozenNetwork(
            FrozenEncoder(self._source, self._poolings, -1 if self.layer is None else self.layer), classes
        )

    def _describe_network(self) -> dict[str, Any]:
        return {"classes": self.classes, "source": self._source, "digest": self.network.encoder.digest}

    def _stored_network(self, description: dict[str, Any], state: dict[str, Tensor]) -> FrozenNetwork:
        if not Path(self.encoder).is_dir():
            self._source = description["source"]
        with self._loading_encoder():
            network = self._new_network(description["classes"])
        if network.encoder.digest != description["digest"]:
            raise InputError(
                f"The encoder {self._source} has changed since this head was fitted on it. Restore the encoder, "
                "or fit again."
            )
        network.load_state_dict({key.removeprefix("network."): value for key, value in state.items()})
        return network

    def _fit_head(self, data: SplitDataModule) -> None:
        train = data.parts["train"]
        vectors = self._embed(data, train, keep=True)
        others = (
            np.arange(len(data.corpus)) if self.whole_corpus else np.concatenate(list(data.parts.values()))
        )
        self._embed(data, np.setdiff1d(others, train), keep=False)
        labels = np.searchsorted(self.classes, data.split.labels[train].astype(str))
        sites = site_codes(data.articles("train")["site"])[1]
        weight, bias = fit_head(vectors, labels, sites, data.training_weights(), self.c)
        self.network.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})

    def _embed(self, data: SplitDataModule, rows: np.ndarray, keep: bool) -> np.ndarray:
        """Each process embeds a share of the rows, and gets all vectors: nodes need not share a cache."""
        trainer, tokens = self.trainer, data.tokens()
        assert tokens
        shares = [rows[rank :: trainer.world_size] for rank in range(trainer.world_size)]
        size, device = data.eval_batch_size or data.batch_size, trainer.strategy.root_device
        with trainer.precision_plugin.forward_context():
            own = self.network.encoder.embed_rows(tokens, shares[trainer.global_rank], size, device, keep)
        if trainer.world_size == 1:
            return own
        vectors = np.empty((len(rows) if keep else 0, own.shape[1]), own.dtype)
        for rank in range(trainer.world_size):
            vectors[rank :: trainer.world_size] = trainer.strategy.broadcast(own, src=rank)
        self.network.encoder.save()
        return vectors
