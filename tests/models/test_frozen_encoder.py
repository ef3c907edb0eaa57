import os
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModel

from lightning_unreliable import pruning
from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models import frozen_encoder
from lightning_unreliable.models.frozen_encoder import FrozenEncoder

ARTICLES = [np.random.default_rng(length).integers(5, 200, length) for length in (9, 5, 30, 5, 12)]
TOKENS = Tokens.pack(ARTICLES, [np.arange(len(ids)) > 2 for ids in ARTICLES], pad_id=1)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def embed(folder, poolings=("mean", "cls"), layer=-1):
    encoder = FrozenEncoder(folder, list(poolings), layer)
    vectors = encoder(TOKENS)
    encoder.save()
    return vectors


def test_layers_and_poolings_are_those_of_the_stock_model(tiny_roberta):
    embed(tiny_roberta, ["cls"], 1)  # one piece is cached already
    model = AutoModel.from_pretrained(tiny_roberta)
    for ids, vector in zip(
        ARTICLES, embed(tiny_roberta, ["mean", "cls", "title", "std"], [-1, 1]), strict=True
    ):
        layers = model(torch.tensor(ids)[None], output_hidden_states=True).hidden_states
        pieces = [
            p
            for (h,) in (layers[2], layers[1])
            for p in (h.mean(0), h[0], h[:3].mean(0), h.std(0, correction=0))
        ]
        torch.testing.assert_close(vector, torch.cat(pieces))


def test_throwaway_vectors_are_not_cached(tiny_roberta, cache):
    encoder = FrozenEncoder(tiny_roberta, ["mean", "cls"], -1)
    vectors = encoder(TOKENS, cached=False)
    encoder.save()
    assert not list(cache.rglob("*.vectors"))
    assert torch.equal(vectors, embed(tiny_roberta))


def test_reading_vectors_counts_as_using_them(tiny_roberta, cache):
    embed(tiny_roberta)
    for path in cache.rglob("*"):
        os.utime(path, (1, 1))
    embed(tiny_roberta)
    (entry,) = pruning.entries()
    assert entry.used > 1


def test_cached_pieces_need_no_weights(tiny_roberta, monkeypatch):
    whole = embed(tiny_roberta, ["mean", "cls"], [1, 2])
    monkeypatch.delattr(frozen_encoder, "_load")
    assert torch.equal(embed(tiny_roberta, ["cls"], -1), whole[:, -32:])


@pytest.mark.parametrize("seed", range(12))
def test_changed_bytes_never_change_a_vector(tiny_roberta, cache, seed, monkeypatch):
    expected, rng = embed(tiny_roberta), np.random.default_rng(seed)
    for path in (path for path in cache.rglob("*") if path.is_file() and path.stat().st_size):
        content = path.read_bytes()
        at = rng.integers(min(len(content), 64) if seed % 2 else len(content))
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        path.write_bytes([flipped, content[:at], content[:at].ljust(len(content), b"\0")][seed % 3])
    torch.testing.assert_close(embed(tiny_roberta), expected)
    embed(tiny_roberta)
    monkeypatch.delattr(FrozenEncoder, "_embed")
    torch.testing.assert_close(embed(tiny_roberta), expected)


def test_an_encoder_that_is_saved_again_gets_new_vectors(tiny_roberta, tmp_path):
    folder = str(shutil.copytree(tiny_roberta, tmp_path / "encoder"))
    before = embed(folder)
    changed = AutoModel.from_pretrained(tiny_roberta)
    changed.encoder.layer[-1].output.LayerNorm.bias.data += 1
    changed.save_pretrained(folder)
    torch.testing.assert_close(embed(folder), before + 1)
