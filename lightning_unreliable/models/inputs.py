"""From the batch of any loader to what a classifier reads: its own tokens, and its own weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from xxhash import xxh32_intdigest

from lightning_unreliable.analysis.predictions import NONE
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.datamodules.batches import Batch, Tokens, as_list, site_names
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.datamodules.tokenizer import ArticleTokenizer
from lightning_unreliable.debias import DebiasOptions, clean_texts, training_weights, without_house_style
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some
from lightning_unreliable.training_data import TrainingData


class Inputs:
    """Prepares one model's inputs. What it derives from a whole corpus is made once and kept."""

    def __init__(self, tokenizer: ArticleTokenizer, options: DebiasOptions, trained_on: TrainingData) -> None:
        self.tokenizer, self.options, self.trained_on = tokenizer, options, trained_on
        self._tokens: tuple[Corpus, CorpusTokens] | None = None
        self._weights: tuple[Part, np.ndarray] | None = None

    def __deepcopy__(self, memo: dict) -> Inputs:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tokens": None, "_weights": None}

    def __call__(self, batch: Any, classes: Sequence[str], training: bool) -> Batch:
        """The batch with `tokens`, and for training with the debiasing weights."""
        if not isinstance(batch, Batch):
            return self._of_columns(batch, classes)
        source = batch.source
        if source is None:
            return batch
        given = source.tokens and source.tokens.tokenizer.digest == self.tokenizer.digest
        if not given or self.options.remove_house_style:
            batch = replace(batch, tokens=self.tokens(source.corpus).take(batch.rows))
        if training and (self.options.site_balance or self.options.giveaway_ngrams):
            factors = self.weights(source)[batch.rows] / source.weights[batch.rows]
            batch = replace(batch, weight=batch.weight * batch.weight.new_tensor(factors))
        return batch

    def tokens(self, corpus: Corpus) -> CorpusTokens:
        """The tokens of a whole corpus, as this model reads it."""
        if not (self._tokens and self._tokens[0] is corpus):
            cleans = self.options.remove_house_style
            read = without_house_style(corpus, self.trained_on.house_styles) if cleans else corpus
            self._tokens = corpus, CorpusTokens(read, self.tokenizer)
        return self._tokens[1]

    def weights(self, train: Part) -> np.ndarray:
        """The weight of each row of the corpus in training."""
        if not (self._weights and self._weights[0] is train):
            weights = np.ones(len(train.corpus))
            if train.split and train.name == "train":
                weights[train.rows] = training_weights(
                    self.tokens(train.corpus).corpus, train.split, self.options
                )
            self._weights = train, weights
        return self._weights[1]

    def cleaned(
        self, titles: list[str], bodies: list[str], sites: Sequence[str | None]
    ) -> tuple[list[str], list[str]]:
        """The titles and bodies without house style, if the model was trained so."""
        if not self.options.remove_house_style:
            return titles, bodies
        known = self.trained_on.sites.domains if self.trained_on.sites else None
        return clean_texts(titles, bodies, sites, self.trained_on.house_styles, known)

    def of_texts(self, titles: list[str], bodies: list[str]) -> Batch:
        """A batch of texts that are already `cleaned`, without labels or sites."""
        ids, types = self.tokenizer.encode(titles, bodies).columns
        tokens = Tokens.pack(ids.to_numpy(False), types.to_numpy(False), self.tokenizer.pad_id)
        unknown, weight = torch.full((len(titles),), NONE), torch.ones(len(titles))
        return Batch([], unknown, unknown, weight, part="", tokens=tokens, title=titles, body=bodies)

    def _of_columns(self, batch: Any, classes: Sequence[str]) -> Batch:
        """What a stock DataLoader makes of articles that are dictionaries."""
        if not (isinstance(batch, Mapping) and {"title", "body"} & batch.keys()):
            raise InputError(
                "The shipped models read the batches of this package's DataModules, or a dict of lists with title "
                "or body, and label (class indices), site, id and weight where there are any. Leave out "
                f"{option('collate_fn')}, or have it return such a dict."
            )
        size = len(batch["title"] if "title" in batch else batch["body"])
        titles, bodies = ([text or "" for text in batch.get(name, [""] * size)] for name in ("title", "body"))
        sites = site_names(batch.get("site", [None] * size))
        indices: dict[Any, int] = {name: index for index, name in enumerate(classes)}
        indices |= {index: index for index in range(NONE, len(classes))}
        labels = as_list(batch.get("label", [NONE] * size))
        if unknown := set(labels) - indices.keys():
            raise InputError(
                f"The batch has the labels {some(sorted(map(str, unknown)))}, and the model has the classes "
                f"{some(classes)}. Give the model the class names, in the order of their indices, as classes."
            )
        return replace(
            self.of_texts(*self.cleaned(titles, bodies, sites)),
            id=[str(id) for id in as_list(batch.get("id", []))],
            label=torch.tensor([indices[label] for label in labels]),
            site=torch.tensor([NONE if site is None else xxh32_intdigest(site.encode()) for site in sites]),
            weight=torch.tensor(as_list(batch.get("weight", [1.0] * size)), dtype=torch.float32),
        )
