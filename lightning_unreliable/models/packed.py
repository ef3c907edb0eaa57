"""A BERT-layout encoder run on real tokens only, with the stock model's own weights and the same maths."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models.attention import Attention
from lightning_unreliable.models.kernels import dropout, linear

MODEL_TYPES = {"bert", "roberta", "xlm-roberta", "camembert"}

# Scoring on the CPU takes about this many tokens at a time, so that their vectors stay in cache.
TOKENS_AT_A_TIME = 2048

HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def stock_layout(config: Any) -> list[type] | None:
    """The types of a stock classifier's modules, in order. None if this module cannot run such a model."""
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    if config.model_type not in MODEL_TYPES or not absolute or config.is_decoder:
        return None
    with torch.device("meta"):
        model = AutoModelForSequenceClassification.from_config(copy.deepcopy(config), trust_remote_code=False)
    return [type(module) for module in model.modules()]


def is_untouched(model: Any, layout: list[type] | None) -> bool:
    """Whether a classifier has its `stock_layout`, and nothing added that only its own forward pass would run."""
    modules = list(model.modules())
    return (
        [type(module) for module in modules] == layout
        and model.config._attn_implementation == "sdpa"
        and not any(getattr(nn.modules.module, f"_global{kind}") for kind in HOOKS)
        and not any(_has_additions(vars(module)) for module in modules)
    )


def _has_additions(attributes: dict[str, Any]) -> bool:
    if (
        "forward" in attributes
        or attributes.get("gradient_checkpointing")
        or attributes.get("_compiled_call_impl")
    ):
        return True
    if any(type(each) is not nn.Parameter for each in attributes["_parameters"].values()):
        return True  # quantised, sharded or removed
    # transformers leaves idle hooks of its own on a model that was once asked for its hidden states.
    return any(
        getattr(hook, "__name__", "") != "output_capturing_hook"
        for kind in HOOKS
        for hook in attributes[kind].values()
    )


def hidden_states(
    base: Any, tokens: Tokens, depths: Sequence[int] = (), cls_only: bool = False
) -> list[Tensor]:
    """Each token's vector after each of `depths` layers, or after the last layer.

    With `cls_only` the deepest is each article's first vector, and that layer computes no other.
    """
    depths = depths or [len(base.encoder.layer)]
    if torch.is_grad_enabled() or not tokens.input_ids.is_cpu:
        return _run(base, tokens, depths, cls_only)
    results = [_run(base, part, depths, cls_only) for part in _parts(tokens)]
    return [torch.cat(pieces) for pieces in zip(*results, strict=True)]


def _parts(tokens: Tokens) -> list[Tokens]:
    starts = tokens.starts.numpy()
    ids, types = (np.split(each.numpy(), starts[1:]) for each in (tokens.input_ids, tokens.token_type_ids))
    count = -(-len(tokens.input_ids) // TOKENS_AT_A_TIME)
    cuts = np.unique(starts * count // len(tokens.input_ids), return_index=True)[1].tolist()
    return [Tokens.pack(ids[a:b], types[a:b], tokens.pad_id) for a, b in pairwise([*cuts, len(ids)])]


def _run(base: Any, tokens: Tokens, depths: Sequence[int], cls_only: bool) -> list[Tensor]:
    embeddings = base.embeddings
    # RoBERTa counts positions from after its padding index.
    positions = tokens.positions + getattr(embeddings, "padding_idx", -1) + 1
    hidden = embeddings.word_embeddings(tokens.input_ids) + embeddings.token_type_embeddings(
        tokens.token_type_ids
    )
    hidden = dropout(
        embeddings.dropout, embeddings.LayerNorm(hidden + embeddings.position_embeddings(positions))
    )
    attention, kept = Attention(tokens), {}
    for depth, layer in enumerate(base.encoder.layer[: max(depths)], start=1):
        if cls_only and depth == max(depths):
            attended, hidden = attention.first_tokens(layer.attention.self, hidden), hidden[tokens.starts]
        else:
            attended = attention(layer.attention.self, hidden)
        hidden = _add_and_norm(layer.attention.output, attended, hidden)
        expanded = linear([layer.intermediate.dense], hidden, layer.intermediate.intermediate_act_fn)
        hidden = _add_and_norm(layer.output, expanded, hidden)
        if depth in depths:
            kept[depth] = hidden
    return [kept[depth] for depth in depths]


def _add_and_norm(block: Any, inputs: Tensor, residual: Tensor) -> Tensor:
    return block.LayerNorm(dropout(block.dropout, linear([block.dense], inputs)) + residual)
