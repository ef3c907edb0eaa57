"""Any Hugging Face text model with its own classification head, as a plain torch model."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModelForSequenceClassification

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models import packed as packing
from lightning_unreliable.models.attention import padded_length
from lightning_unreliable.models.pretrained import longest_input

# Without the second, transformers downloads kernels from the Hub and runs them once a model is on a GPU.
NO_REMOTE_CODE: dict[str, Any] = {"trust_remote_code": False, "use_kernels": False}


class Encoder(nn.Module):
    """Maps tokens to logits and embeddings.

    Args:
        transformer: A stock `...ForSequenceClassification` model.
        packed: Whether a BERT or RoBERTa runs without padding, which is faster. Even so, the stock forward pass is
            taken while the model has hooks, adapters, gradient checkpointing or a chosen attention implementation.
    """

    def __init__(self, transformer: Any, packed: bool = True) -> None:
        super().__init__()
        self.transformer, self.packed = transformer, packed
        self.head_pretrained = False
        """Whether the head's weights were loaded, rather than drawn at random."""
        self.reads_last_token = False
        """Whether the last token stands for an article, as in a decoder, whose first token sees no other."""
        self._stock_layout = packing.stock_layout(transformer.config)
        if self._stock_layout is None:
            self._try_out()
        self.train()  # `from_pretrained` returns eval mode, and Lightning would keep it

    @classmethod
    def from_pretrained(
        cls,
        name: str,
        classes: Sequence[str] | None = None,
        pair: bool = False,
        revision: str | None = None,
        packed: bool = True,
    ) -> Encoder:
        """Load a Hugging Face name or folder in float32, with a head for `classes` or else for its own classes.

        With `pair`, a model of one token type gets a second, for the body.
        """
        transformer, loaded = AutoModelForSequenceClassification.from_pretrained(
            name,
            revision=revision,
            ignore_mismatched_sizes=True,  # reported below, in plain words
            dtype=torch.float32,
            output_loading_info=True,
            **NO_REMOTE_CODE,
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
        encoder = cls(transformer, packed)
        encoder.head_pretrained = not untrained
        if classes is not None:
            encoder.set_classes(classes)
        return encoder

    @classmethod
    def from_weights(cls, config: dict[str, Any], weights: dict[str, Tensor], packed: bool = True) -> Encoder:
        """Rebuild a model from `transformer.config.to_dict()` and `transformer.state_dict()`, with no download."""
        # These keys can name code on the Hub, which a stored model must not be able to run.
        plain = {
            key: value for key, value in config.items() if not key.endswith(("_implementation", "auto_map"))
        }
        plain.pop("quantization_config", None)
        settings = AutoConfig.for_model(**plain)
        model_class: Any = AutoModelForSequenceClassification._model_mapping[type(settings)]
        transformer = model_class.from_pretrained(None, config=settings, state_dict=weights, **NO_REMOTE_CODE)
        encoder = cls(transformer, packed)
        encoder.head_pretrained = True
        return encoder

    @property
    def classes(self) -> list[str]:
        return [label for _, label in sorted(self.transformer.config.id2label.items())]

    @torch.no_grad()
    def set_classes(self, classes: Sequence[str]) -> None:
        """Make the head predict `classes`, in that order. The rest of the model is left as it is.

        A head with the same names, in any order and letter case, keeps what it has learned. Any other gets a new
        output layer.
        """
        model = _unwrapped(self.transformer)
        config, rows = model.config, _matching_rows(self.classes, list(classes))
        body = set(model.base_model.modules())
        for layer in model.modules():
            if isinstance(layer, nn.Linear) and layer not in body and layer.out_features == config.num_labels:
                for weights in layer.parameters(recurse=False):
                    if rows is not None:
                        weights.data = weights[rows]
                    else:
                        weights.data = weights.new_zeros(len(classes), *weights.shape[1:])
                    weights.grad = None
                if rows is None:
                    layer.weight.normal_(std=getattr(config, "initializer_range", 0.02))
                layer.out_features = len(classes)
        self.head_pretrained &= rows is not None
        config.id2label = dict(enumerate(classes))
        config.label2id = {label: index for index, label in enumerate(classes)}
        config.problem_type = "single_label_classification"
        model.num_labels = len(classes)

    @property
    def runs_packed(self) -> bool:
        """Whether the next forward pass is the packed one."""
        return self.packed and packing.is_untouched(self.transformer, self._stock_layout)

    def forward(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """The logits of each article, and the last layer's vector of its first token (of its last, in a decoder)."""
        model = self.transformer
        if not self.runs_packed:
            logits, hidden = self._run_stock(tokens)
            places = last_positions(model.config, tokens) if self.reads_last_token else 0
            return logits, hidden[torch.arange(len(hidden), device=hidden.device), places]
        (vectors,) = packing.hidden_states(model.base_model, tokens, cls_only=True)
        if model.config.model_type == "bert":
            return model.classifier(model.dropout(model.base_model.pooler(vectors[:, None]))), vectors
        return model.classifier(vectors[:, None]), vectors

    def _run_stock(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """The logits, and the last layer's padded vectors. An encoder's CLS vector is the first of them."""
        model, inputs = _unwrapped(self.transformer), stock_inputs(self.transformer, tokens)
        summary = getattr(getattr(model, "sequence_summary", None), "summary_type", None)
        if summary == "last":  # XLNet reads the last column, so its padding goes before the text
            order = inputs["attention_mask"].argsort(dim=1, stable=True)
            inputs = {name: grid.gather(1, order) for name, grid in inputs.items()}
        # `output_hidden_states` would keep every layer's vectors, and leave hooks behind that cannot be pickled.
        hidden = []
        with model.base_model.register_forward_hook(lambda module, args, outputs: hidden.append(outputs[0])):
            logits = self.transformer(**inputs).logits
        return logits, hidden[0].flip(1) if summary == "last" else hidden[0]

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _try_out(self) -> None:
        """Run a model of unknown layout once, to learn which token it reads and which weights it leaves unused."""
        model, config = self.transformer.eval(), self.transformer.config
        end = np.ravel(getattr(config, "eos_token_id", None) or 0)[0].item()
        if getattr(config, "pad_token_id", None) is None:
            config.pad_token_id = end  # a decoder finds the end of a text by it
        ending = [end] if config.is_encoder_decoder else []
        ids = np.array([[10, *range(first, first + 7), *ending] for first in (20, 30)])
        tokens = Tokens.pack(list(ids), list(ids * 0), config.pad_token_id)
        logits, hidden = self._run_stock(moved(tokens, model.device))
        self.reads_last_token = config.is_encoder_decoder or torch.allclose(
            hidden[0, 0], hidden[1, 0], atol=1e-6
        )
        # DDP waits for a gradient of every weight that asks for one.
        if weights := [each for each in model.parameters() if each.requires_grad]:
            gradients = torch.autograd.grad(logits.sum(), weights, allow_unused=True)
            for each, gradient in zip(weights, gradients, strict=True):
                each.requires_grad_(gradient is not None)


def _matching_rows(old: list[str], new: list[str]) -> list[int] | None:
    """Where each new class is among the old ones, if they are the same classes."""
    for spell in (str, str.casefold):
        rows = {spell(name): row for row, name in enumerate(old)}
        if len(rows) == len(old) and sorted(rows) == sorted(map(spell, new)):
            return [rows[spell(name)] for name in new]
    return None


def _unwrapped(model: Any) -> Any:
    """The `transformers` model itself, inside a wrapper such as PEFT's."""
    return next(module for module in model.modules() if hasattr(type(module), "base_model_prefix"))


def moved(tokens: Tokens, device: torch.device) -> Tokens:
    """`tokens` on `device`."""
    return apply_to_collection(tokens, Tensor, Tensor.to, device)


def last_positions(config: Any, tokens: Tokens) -> Tensor:
    """Where each article's last token is. A decoder skips a closing token that it also pads with."""
    return tokens.pad(tokens.positions * (tokens.input_ids != config.pad_token_id)).amax(dim=1)


def takes_token_types(model: Any) -> bool:
    """Whether a `transformers` model tells two texts apart by token type."""
    accepted = "token_type_ids" in inspect.signature(type(_unwrapped(model)).forward).parameters
    return accepted and getattr(model.config, "type_vocab_size", 0) > 1


def stock_inputs(model: Any, tokens: Tokens) -> dict[str, Tensor]:
    """The padded inputs that a `transformers` model takes."""
    # A decoder's tokenizer may have no padding token, so the model's own is used.
    pad_id = tokens.pad_id if model.config.pad_token_id is None else model.config.pad_token_id
    inputs, longest = (
        tokens.padded() | {"input_ids": tokens.pad(tokens.input_ids, pad_id)},
        max(tokens.lengths),
    )
    if not tokens.input_ids.is_cpu:
        width = min(padded_length(longest), longest_input(model.config) or sys.maxsize)
        inputs = {
            name: functional.pad(grid, (0, max(width - longest, 0)), value=pad_id * (name == "input_ids"))
            for name, grid in inputs.items()
        }
    if not takes_token_types(model):
        del inputs["token_type_ids"]
    return inputs
