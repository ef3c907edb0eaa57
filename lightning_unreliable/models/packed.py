"""A BERT-layout encoder run on real tokens only, with the stock model's own weights and the same maths."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models.kernels import dropout, dropped_product, linear

MODEL_TYPES = {"bert", "roberta", "xlm-roberta", "camembert"}

# From this length, the CPU attends to one article at a time: no padding, and the scores stay in cache.
ONE_AT_A_TIME_FROM = 96


def supports(config: Any) -> bool:
    """Whether a `transformers` model has the layout that this module runs."""
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in MODEL_TYPES and absolute and not config.is_decoder


def hidden_states(base: Any, tokens: Tokens, depth: int | None = None, cls_only: bool = False) -> Tensor:
    """Each token's vector after `depth` layers, all by default.

    With `cls_only` it is each article's first vector, and the last layer computes no other.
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
    layers = base.encoder.layer[:depth]
    for layer in layers:
        queries = hidden[tokens.starts] if cls_only and layer is layers[-1] else hidden
        attended = _attend(layer.attention.self, queries, hidden, tokens, real)
        hidden = _add_and_norm(layer.attention.output, attended, queries)
        expanded = layer.intermediate.intermediate_act_fn(linear(layer.intermediate.dense, hidden))
        hidden = _add_and_norm(layer.output, expanded, hidden)
    return hidden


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
