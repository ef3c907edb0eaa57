"""Each shortcut gives what the plain way gives."""

import copy
import pickle
import platform
import resource

import numpy as np
import pytest
import torch
from torch.nn import functional

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models import kernels, packed
from lightning_unreliable.models.attention import Attention
from lightning_unreliable.models.encoder import Encoder, moved, stock_inputs
from lightning_unreliable.models.stepping import clip_gradient_norm, keep_freed_memory


def random_tokens(seed, longest):
    rng = np.random.default_rng(seed)
    ids = [rng.integers(5, 200, length) for length in rng.integers(1, longest + 1, rng.integers(1, 20))]
    return Tokens.pack(ids, [np.arange(len(each)) > 2 for each in ids], pad_id=1)


def score(encoder, tokens):
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        return encoder(tokens)[1]


def stock_copy(encoder):
    return Encoder(copy.deepcopy(encoder.transformer), packed=False).eval()


def error(ours, expected):
    return ((ours.float() - expected).norm() / expected.norm()).item()


@pytest.fixture
def encoder(tiny_roberta):
    encoder = Encoder.from_pretrained(tiny_roberta, "ab", pair=True).eval()
    for name, weights in encoder.named_parameters():
        if name.endswith("bias"):
            weights.data.normal_(std=0.1)
    return encoder


@pytest.mark.parametrize("longest", [1, 16, 17, 60, 200])
def test_scoring_equals_the_stock_models_for_any_lengths(encoder, monkeypatch, longest):
    monkeypatch.setattr(packed, "TOKENS_AT_A_TIME", 150)
    stock = stock_copy(encoder)
    for tokens in (random_tokens(seed, longest) for seed in range(5)):
        with torch.no_grad():
            expected = stock(tokens)
            torch.testing.assert_close(encoder(tokens), expected, rtol=1e-4, atol=1e-5)
        assert error(score(encoder, tokens), expected[1]) < 0.01


@pytest.mark.parametrize("longest", [30, 200])
def test_gradients_in_bfloat16_are_as_near_float32_as_the_stock_models(encoder, longest):
    def gradients(model, mixed):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            logits = model(random_tokens(0, longest))[0].float()
        loss = functional.cross_entropy(logits, torch.zeros(len(logits), dtype=torch.long))
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(model.parameters()))])

    stock = stock_copy(encoder)
    exact = gradients(stock, mixed=False)
    assert error(gradients(encoder, mixed=True), exact) < 2 * error(gradients(stock, mixed=True), exact)


@pytest.mark.parametrize("change", ["fused step", "write to data", "one element", "load"])
def test_scoring_follows_changes_to_the_weights(encoder, change):
    tokens, value = random_tokens(0, 30), encoder.transformer.base_model.encoder.layer[0].attention.self.value
    before = score(encoder, tokens)
    if change == "fused step":
        encoder(tokens)[0].sum().backward()
        torch.optim.AdamW([value.weight], lr=0.1, fused=True).step()
    elif change == "write to data":
        value.weight.data[5] += 1
    elif change == "one element":
        value.weight.detach()[5, 5] += 9
    else:
        value.load_state_dict({"weight": -value.weight, "bias": value.bias})
    after = score(encoder, tokens)
    assert not torch.equal(after, before)
    assert torch.equal(after, score(pickle.loads(pickle.dumps(encoder)), tokens))


def test_torch_without_the_private_operators_gives_the_same(encoder, monkeypatch):
    tokens = random_tokens(0, 30)
    expected = encoder(tokens)[1]
    monkeypatch.setattr(kernels, "ONEDNN_FROM", 0)
    monkeypatch.setattr(kernels, "_onednn_runs", kernels._onednn_runs.__wrapped__)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    torch.testing.assert_close(encoder(tokens)[1], expected)
    assert error(score(encoder, tokens), expected) < 0.01


def test_other_devices_get_few_attention_shapes_and_never_wait_for_a_value(encoder, monkeypatch):
    """A tensor on the meta device has no values, so whatever would wait for a GPU fails here."""
    shapes = set()

    def attend(query, key, *args, **kwargs):
        shapes.add((query.shape, key.shape))
        return query

    monkeypatch.setattr(functional, "scaled_dot_product_attention", attend)
    encoder.to("meta")
    for longest in range(20, 513, 7):
        ids = [np.ones(length) for length in (longest, 9)]
        encoder(moved(Tokens.pack(ids, ids, pad_id=1), torch.device("meta")))
    assert len(shapes) == 30  # 15 widths, and the last layer's for each


@pytest.mark.parametrize(("longest", "width"), [(17, 32), (300, 320), (450, 500)])
def test_the_stock_pass_gets_few_shapes_too_but_no_more_positions_than_it_has(encoder, longest, width):
    encoder.transformer.config.max_position_embeddings = 502
    tokens = moved(Tokens.pack([np.ones(longest)], [np.ones(longest)], pad_id=1), torch.device("meta"))
    assert {grid.shape for grid in stock_inputs(encoder.transformer, tokens).values()} == {(1, width)}


def test_the_grid_of_other_devices_gives_the_same(encoder, monkeypatch):
    def outputs_and_gradients(model):
        outputs = model(random_tokens(0, 60))
        return outputs, torch.autograd.grad(outputs[0][:, 0].sum(), list(model.parameters()))

    monkeypatch.setattr(Attention, "_shared_rows", property(lambda self: self._own_rows))
    torch.testing.assert_close(outputs_and_gradients(encoder), outputs_and_gradients(stock_copy(encoder)))


@pytest.mark.parametrize("fused", [True, False])
def test_clipping_steps_as_torchs_does(fused):
    results = []
    for ours in (True, False):
        torch.manual_seed(0)
        layer = torch.nn.Linear(9, 4)
        optimizer = torch.optim.AdamW(layer.parameters(), lr=0.1, fused=fused)
        for scale in (100, 0.001, 3):
            optimizer.zero_grad()
            (scale * layer(torch.randn(5, 9)).square().mean()).backward()
            clip_gradient_norm(optimizer, 1) if ours else torch.nn.utils.clip_grad_norm_(
                layer.parameters(), 1
            )
            optimizer.step()
        results.append((layer.state_dict(), optimizer.state_dict()["state"]))
    torch.testing.assert_close(*results)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="a setting of glibc")
def test_kept_memory_is_not_mapped_again():
    def page_faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        torch.ones(2**24)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    keep_freed_memory(True)
    kept = min(page_faults() for _ in range(10))
    keep_freed_memory(False)
    assert kept < page_faults() / 10
