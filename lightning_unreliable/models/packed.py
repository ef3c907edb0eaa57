"""A BERT-layout encoder run on real tokens only, with the stock model's own weights and the same maths."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForSequenceClassification

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models.kernels import dropout, dropped_product, linear

MODEL_TYPES = {"bert", "roberta", "xlm-roberta", "camembert"}

# From this length, the CPU attends to one article at a time: no padding, and the scores stay in cache.
ONE_AT_A_TIME_FROM = 96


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
    embeddings = base.embeddings
    # RoBERTa counts positions from after its padding index.
    positions = tokens.positions + getattr(embeddings, "padding_idx", -1) + 1
    hidden = embeddings.word_embeddings(tokens.input_ids) + embeddings.token_type_embeddings(
        tokens.token_type_ids
    )
    hidden = dropout(
        embeddings.dropout, embeddings.LayerNorm(hidden + embeddings.position_embeddings(positions))
    )
    real = tokens.pad(torch.ones_like(tokens.positions, dtype=torch.bool))[:, None, None, :]
    depths, kept = depths or [len(base.encoder.layer)], {}
    for depth, layer in enumerate(base.encoder.layer[: max(depths)], start=1):
        queries = hidden[tokens.starts] if cls_only and depth == max(depths) else hidden
        attended = _attend(layer.attention.self, queries, hidden, tokens, real)
        hidden = _add_and_norm(layer.attention.output, attended, queries)
        expanded = layer.intermediate.intermediate_act_fn(linear(layer.intermediate.dense, hidden))
        hidden = _add_and_norm(layer.output, expanded, hidden)
        if depth in depths:
            kept[depth] = hidden
    return [kept[depth] for depth in depths]


def _add_and_norm(block: Any, inputs: Tensor, residual: Tensor) -> Tensor:
    return block.LayerNorm(dropout(block.dropout, linear(block.dense, inputs)) + residual)


def _attend(attention: Any, queries: Tensor, hidden: Tensor, tokens: Tokens, real: Tensor) -> Tensor:
    """Self-attention within each article. `queries` is `hidden`, or its first row of each article."""
    heads = (attention.num_attention_heads, attention.attention_head_size)
    query = linear(attention.query, queries).unflatten(-1, heads)
    key = linear(attention.key, hidden).unflatten(-1, heads)
    value = linear(attention.value, hidden).unflatten(-1, heads)
    whole = queries is hidden
    if hidden.is_cpu and max(tokens.lengths) >= ONE_AT_A_TIME_FROM:
        articles = zip(
            query.split(tokens.lengths if whole else 1),
            key.split(tokens.lengths),
            value.split(tokens.lengths),
            strict=True,
        )
        mixed = [_mix(attention, q.unsqueeze(0), k.unsqueeze(0), v.unsqueeze(0)) for q, k, v in articles]
        return torch.cat(mixed, dim=1).squeeze(0).flatten(1)
    grid = _mix(
        attention, tokens.pad(query) if whole else query[:, None], tokens.pad(key), tokens.pad(value), real
    )
    if not whole:
        return grid.flatten(1)
    return grid.flatten(0, 1).index_select(0, tokens.rows * grid.shape[1] + tokens.positions).flatten(1)


def _mix(attention: Any, query: Tensor, key: Tensor, value: Tensor, real: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention on (articles, tokens, heads, size) tensors."""
    query, key, value = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    rate = attention.dropout.p if attention.training else 0.0
    if rate and query.is_cpu:  # the CPU's fused kernel has no dropout
        scores = (query * attention.attention_head_size**-0.5) @ key.mT
        if real is not None:
            scores = scores.masked_fill_(~real, -torch.inf)
        return dropped_product(attention.dropout, scores.softmax(dim=-1), value).transpose(1, 2)
    return functional.scaled_dot_product_attention(query, key, value, real, dropout_p=rate).transpose(1, 2)
