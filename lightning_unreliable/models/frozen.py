"""A frozen encoder with a linear head: it embeds each article once, and then fits any split in seconds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse
from scipy.special import softmax
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from transformers import AutoConfig

from lightning_unreliable.analysis.predictions import predictions_table, site_codes
from lightning_unreliable.corpus.outlets import outlet_column
from lightning_unreliable.datamodules.batches import Batch, Tokens
from lightning_unreliable.datamodules.loader import part_of
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.sharding import gather
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models.classifier import Classifier
from lightning_unreliable.models.encoder import moved
from lightning_unreliable.models.frozen_encoder import FrozenEncoder, Pooling
from lightning_unreliable.models.linear_head import BUCKETS, fit_head, hashed_counts
from lightning_unreliable.probes.counts import Input
from lightning_unreliable.probes.tfidf import tfidf
from lightning_unreliable.spilling import Spool, row_blocks, stacked
from lightning_unreliable.terminal import some

BLOCK_ROWS = 8192
"""How many articles the processes embed before the first one collects their vectors."""
THREADS_FROM = 20_000
"""The number of training articles from which the head is fitted on several threads."""
Examples = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, sparse.csr_array | None]
"""The vectors, labels, outlets, weights and word counts of the training articles."""


class FrozenNetwork(nn.Module):
    """Maps tokens to logits and vectors. Only the head is in its `state_dict`."""

    idf: Tensor | None
    word_weight: Tensor | None

    def __init__(self, encoder: FrozenEncoder, classes: list[str], tfidf: bool = False) -> None:
        super().__init__()
        self.encoder, self.classes = encoder, classes
        self.head = nn.Linear(encoder.width, len(classes))
        self.register_buffer("idf", torch.zeros(BUCKETS) if tfidf else None)
        self.register_buffer("word_weight", torch.zeros(BUCKETS, len(classes)) if tfidf else None)

    def set_classes(self, classes: list[str]) -> None:
        if len(classes) != len(self.classes):
            self.head = nn.Linear(self.encoder.width, len(classes), device=self.head.weight.device)
            if self.word_weight is not None:
                self.word_weight = self.word_weight.new_zeros(BUCKETS, len(classes))
        self.classes = list(classes)

    def forward(self, tokens: Tokens, counts: sparse.csr_array | None = None) -> tuple[Tensor, Tensor]:
        vectors = self.encoder(tokens)
        with torch.autocast(vectors.device.type, enabled=False):  # the bias cancels the vectors' large mean
            logits = self.head(vectors.to(self.head.weight.dtype))
        if self.idf is None or self.word_weight is None:
            return logits, vectors
        if counts is None:
            raise InputError(
                "With tfidf the model also reads words, which tokens do not hold. Call its predict."
            )
        idf, weight = (values.float().cpu().numpy() for values in (self.idf, self.word_weight))
        return logits + logits.new_tensor(tfidf(counts, idf) @ weight), vectors


@dataclass(eq=False, repr=False)
class FrozenClassifier(Classifier):
    """Logistic regression on an encoder's standardised vectors. A checkpoint holds the head, and names the encoder.

    >>> import pytorch_lightning as pl
    >>> from lightning_unreliable.datamodules import SiteSplitDataModule
    >>> model, data = FrozenClassifier("FacebookAI/roberta-base", pair=False), SiteSplitDataModule("demo")
    >>> quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    >>> pl.Trainer(devices=1, max_epochs=1, **quiet).fit(model, data)
    >>> list(model.network.state_dict())
    ['head.weight', 'head.bias']
    """

    max_length: int = 256
    pair: bool = True
    """Whether the body is read after the title, if the corpus has bodies."""
    pooling: Pooling | list[Pooling] = "mean"
    """An article's vector: the mean over its tokens, its first token (cls), the mean over its title, or its tokens'
    standard deviation (std). A list, such as [mean, cls], joins several."""
    layer: int | None = None
    """The layer that gives the vectors, from 1, or from the end if negative. The last unless set."""
    c: float | None = 0.01
    """The inverse strength of the head's L2 penalty, as in scikit-learn. null chooses it on held-out training sites."""
    whole_corpus: bool = True
    """Have fit also embed the articles that its split leaves out, so that no other seed or strategy has to."""
    tfidf: bool = False
    """Add a head on the TF-IDF of the whole text, with the share that does best on held-out training sites."""

    def __post_init__(self) -> None:
        self._poolings = [self.pooling] if isinstance(self.pooling, str) else list(self.pooling)
        if not (
            (self.c is None or self.c > 0)
            and self._poolings
            and set(self._poolings) <= set(get_args(Pooling))
        ):
            raise InputError(
                f"{option('c', 'model')} must be above 0 or null, and pooling one or a list of "
                f"{some(get_args(Pooling))}. They are {self.c} and {self.pooling}."
            )
        self._source = (
            str(Path(self.encoder).absolute()) if Path(self.encoder).is_dir() else os.fspath(self.encoder)
        )
        super().__post_init__()

    @property
    def needs_bodies(self) -> bool:
        """One recipe serves corpora with and without bodies, but a head that was fitted on bodies needs them."""
        return self.pair and bool(self.trained_on and self.trained_on.bodies)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            self._fit_head(self.trainer.train_dataloader)

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        self.network.encoder.save()

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        """`setup` has fitted the head. This one step leads Lightning on to validation and checkpoints."""
        self.trainer.should_stop = True
        return self._outputs(self._read(batch, training=False))[0].sum() * 0

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._restore(checkpoint, rebuild=True)  # which checks that the encoder is still the same

    def _new_network(self) -> FrozenNetwork:
        layer = -1 if self.layer is None else self.layer
        encoder = FrozenEncoder(self._source, self._poolings, layer, self.revision)
        return FrozenNetwork(encoder, ["0", "1"], self.tfidf)

    def _outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.network(batch.tokens, self._counts(batch))

    def _counts(self, batch: Batch) -> sparse.csr_array | None:
        if not self.tfidf:
            return None
        if batch.source is not None:
            return self._corpus_counts(batch.source)[batch.rows]
        return hashed_counts(pa.table({"title": batch.title, "body": batch.body}), self._input)

    def _corpus_counts(self, part: Part) -> sparse.csr_array:
        return _counts_in(self.inputs.tokens(part.corpus).corpus.files[0], self._input)

    @property
    def _input(self) -> Input:
        return "pair" if self.pair else "title"

    def _encoder_config(self) -> Any:
        return AutoConfig.from_pretrained(self._source, revision=self.revision, trust_remote_code=False)

    def _describe_network(self) -> dict[str, Any]:
        network = self.network
        return {"classes": network.classes, "source": self._source, "digest": network.encoder.digest}

    def _stored_classes(self, description: dict[str, Any]) -> list[str]:
        return description["classes"]

    def _stored_network(self, description: dict[str, Any], state: dict[str, Tensor]) -> FrozenNetwork:
        if not Path(self.encoder).is_dir():
            self._source = description["source"]
        with self._loading_encoder():
            network = self._new_network()
        if network.encoder.digest != description["digest"]:
            raise InputError(
                f"The encoder {self._source} has changed since this head was fitted on it. Restore the encoder, "
                "or fit again."
            )
        network.set_classes(description["classes"])
        network.load_state_dict({key.removeprefix("network."): value for key, value in state.items()})
        return network

    def _fit_head(self, loader: Any) -> None:
        """All processes embed. The first alone gets the vectors, fits the head, and sends it to the others."""
        train, state, self.held_out = part_of(loader), {}, None
        with self.trainer.precision_plugin.forward_context():
            examples = self._examples_of(train) if train and train.split else self._examples_in(loader)
        if examples:
            # NumPy and SciPy each have a pool of threads, and on a small problem they only wait for each other.
            with threadpool_limits(1 if len(examples[0]) < THREADS_FROM else None):
                head = fit_head(*examples, self.c)
            state = {"head.weight": head.weight.T, "head.bias": head.bias}
            if self.tfidf:
                state |= {"idf": head.idf, "word_weight": head.word_weight}
            if train and train.split and head.held_out is not None:
                probabilities = softmax(head.held_out, axis=1)
                self.held_out = predictions_table(
                    train.table(), probabilities, train.classes, train.corpus.outlets
                )
        state = self.trainer.strategy.broadcast(state)
        self.network.load_state_dict({name: torch.tensor(values) for name, values in state.items()})

    def _examples_of(self, train: Part) -> Examples | None:
        assert train.split
        rows, vectors = train.rows, Spool()
        for own in self._embed(train, rows):
            if shares := gather(self.trainer, own):  # nodes need not share a cache
                block = np.empty((sum(map(len, shares)), own.shape[1]), own.dtype)
                for rank, share in enumerate(shares):
                    block[rank :: len(shares)] = share
                vectors.add(block)
        used = np.concatenate(list(train.split.parts.values()))
        others = np.arange(len(train.corpus)) if self.whole_corpus else used
        for _ in self._embed(train, np.setdiff1d(others, rows)):
            pass
        self.trainer.strategy.barrier()
        self.network.encoder.save()  # which finds what the others have saved
        if not self.trainer.is_global_zero:
            return None
        outlets = site_codes(outlet_column(train.table(["site"])["site"], train.corpus.outlets))[1]
        counts = stacked(row_blocks(self._corpus_counts(train), rows)) if self.tfidf else None
        return vectors.array(), train.labels[rows], outlets, self.inputs.weights(train)[rows], counts

    def _examples_in(self, loader: Any) -> Examples | None:
        """One pass over a loader of the user's. Under DDP, each process brings its share."""
        trainer, own = self.trainer, []
        for batch in loader:
            read = self.inputs(batch, self.network.classes, training=True)
            assert read.tokens
            vectors = self.network.encoder(moved(read.tokens, trainer.strategy.root_device))
            arrays = [values.cpu().numpy() for values in (vectors, read.label, read.site, read.weight)]
            own.append([*arrays, self._counts(read)])
        if not (shares := gather(trainer, own)):
            return None
        *columns, counts = zip(*(batch for share in shares for batch in share), strict=True)
        vectors, labels, sites, weights = map(np.concatenate, columns)
        if set(labels) != set(range(len(self.network.classes))):
            raise InputError(
                f"The training articles must have a label each, and hold all of the classes "
                f"{some(self.network.classes)}. Give the model its class names as classes."
            )
        return vectors, labels, sites, weights, sparse.vstack(counts) if self.tfidf else None

    def _embed(self, train: Part, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The vectors of this process's share of each block of `rows`."""
        trainer, blocks = self.trainer, np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))
        shares = [block[trainer.global_rank :: trainer.world_size] for block in blocks]
        tokens, device = self.inputs.tokens(train.corpus), trainer.strategy.root_device
        return self.network.encoder.embed_blocks(tokens, shares, train.batch_size, device)


@lru_cache(maxsize=1)  # the folds of a cross-validation count once
def _counts_in(texts: Path, input: Input) -> sparse.csr_array:
    """The word counts of a corpus, by its file of texts, whose name in the cache stands for its content."""
    return hashed_counts(pa.ipc.open_stream(pa.memory_map(str(texts))).read_all(), input)
