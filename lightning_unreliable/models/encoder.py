"""Any Hugging Face text encoder with its own classification head, as a plain torch model."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models import packed


class Encoder(nn.Module):
    """Maps tokens to logits and CLS vectors. `transformer` is a stock `...ForSequenceClassification` model."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self.train()  # `from_pretrained` returns eval mode, and Lightning would keep it

    @classmethod
    def from_pretrained(cls, name: str, classes: Sequence[str], pair: bool) -> "Encoder":
        """Load a Hugging Face name or folder in float32, with a head for `classes`."""
        transformer, loaded = AutoModelForSequenceClassification.from_pretrained(
            name,
            id2label=dict(enumerate(classes)),
            label2id={label: index for index, label in enumerate(classes)},
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,  # the head of a model that was fine-tuned on other classes
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
        )
        untrained = [*loaded["missing_keys"], *(key for key, *_ in loaded["mismatched_keys"])]
        body = f"{transformer.base_model_prefix}."
        if lost := sorted(key for key in untrained if key.startswith(body) and "pooler" not in key):
            raise ValueError(f"its files lack weights that fit {lost[0]} and {len(lost) - 1} more")
        if pair and getattr(transformer.config, "type_vocab_size", 0) == 1:
            # Both types start as the pretrained one, so the model computes what it did before.
            embeddings = transformer.base_model.embeddings
            doubled = embeddings.token_type_embeddings.weight.detach().repeat(2, 1)
            embeddings.token_type_embeddings = nn.Embedding.from_pretrained(doubled, freeze=False)
            transformer.config.type_vocab_size = 2
        return cls(transformer)

    @classmethod
    def from_weights(cls, config: dict[str, Any], weights: dict[str, Tensor]) -> "Encoder":
        """Rebuild a model from `transformer.config.to_dict()` and `transformer.state_dict()`, with no download."""
        # These keys can name code on the Hub, which a stored model must not be able to run.
        plain = {
            key: value for key, value in config.items() if not key.endswith(("_implementation", "auto_map"))
        }
        plain.pop("quantization_config", None)
        settings = AutoConfig.for_model(**plain)
        model_class: Any = AutoModelForSequenceClassification._model_mapping[type(settings)]
        return cls(model_class.from_pretrained(None, config=settings, state_dict=weights))

    @property
    def classes(self) -> list[str]:
        return [label for _, label in sorted(self.transformer.config.id2label.items())]

    def forward(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """The logits and the last layer's CLS vector of each article."""
        model = self.transformer
        if not packed.supports(model.config):
            outputs = model(**stock_inputs(model, tokens), output_hidden_states=True)
            return outputs.logits, outputs.hidden_states[-1][:, 0]
        vectors = packed.hidden_states(model.base_model, tokens, cls_only=True)
        if model.config.model_type == "bert":
            return model.classifier(model.dropout(model.base_model.pooler(vectors[:, None]))), vectors
        return model.classifier(vectors[:, None]), vectors


def takes_token_types(model: Any) -> bool:
    """Whether a `transformers` model tells two texts apart by token type."""
    accepted = "token_type_ids" in inspect.signature(model.forward).parameters
    return accepted and getattr(model.config, "type_vocab_size", 0) > 1


def stock_inputs(model: Any, tokens: Tokens) -> dict[str, Tensor]:
    """The padded inputs that a `transformers` model takes."""
    inputs = tokens.padded()
    if not takes_token_types(model):
        del inputs["token_type_ids"]
    return inputs


def longest_input(config: Any) -> int | None:
    """How many tokens a `transformers` model has positions for."""
    positions = getattr(config, "max_position_embeddings", None)
    if positions is None or positions < 0:
        return None
    # RoBERTa's family reserves the positions up to its padding index.
    reserves = "roberta" in config.model_type or config.model_type in {"camembert", "mpnet", "longformer"}
    return positions - (config.pad_token_id + 1 if reserves else 0)
