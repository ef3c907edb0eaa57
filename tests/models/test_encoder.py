import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models import kernels
from lightning_unreliable.models.encoder import Encoder, stock_inputs

SHORT, LONG = (5, 17, 3, 9), (130, 4, 512, 97)


def random_tokens(lengths, pair, pad_id):
    rng = np.random.default_rng(0)
    ids = [rng.integers(5, 200, length) for length in lengths]
    return Tokens.pack(ids, [(np.arange(length) > 2) * pair for length in lengths], pad_id)


def outputs_and_gradients(model, logits, vectors):
    loss = functional.cross_entropy(logits, torch.tensor([0, 1, 2, 1]))
    return logits, vectors, loss, *torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("onednn_from", [0, 2**62])
@pytest.mark.parametrize(("lengths", "pair"), [(SHORT, False), (SHORT, True), (LONG, True)])
@pytest.mark.parametrize("kind", ["roberta", "bert", "distilbert"])
def test_outputs_and_all_gradients_equal_the_stock_models(
    tiny_encoder, monkeypatch, kind, lengths, pair, onednn_from
):
    monkeypatch.setattr(kernels, "ONEDNN_FROM", onednn_from)
    encoder = Encoder.from_pretrained(tiny_encoder(kind), "abc", pair).eval()
    model = encoder.transformer
    assert encoder.runs_packed == (kind != "distilbert")
    if kind == "roberta" and pair:
        model.base_model.embeddings.token_type_embeddings.weight.data[1].normal_()
    tokens = random_tokens(lengths, pair, model.config.pad_token_id)

    stock = model(**stock_inputs(model, tokens), output_hidden_states=True)
    expected = outputs_and_gradients(model, stock.logits, stock.hidden_states[-1][:, 0])
    torch.testing.assert_close(outputs_and_gradients(model, *encoder(tokens)), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("lengths", [SHORT, LONG])
@pytest.mark.parametrize("kind", ["roberta", "bert"])
def test_dropout_acts_in_the_stock_models_places(tiny_encoder, monkeypatch, kind, lengths):
    """With each dropout replaced by a scaling of its own, the results agree only if the places do."""
    encoder = Encoder.from_pretrained(tiny_encoder(kind), "abc", pair=True)
    model = encoder.transformer
    for index, layer in enumerate(m for m in model.modules() if isinstance(m, torch.nn.Dropout)):
        assert layer.training
        layer.p = 0.05 * (index + 1)
    monkeypatch.setattr(functional, "dropout", lambda inputs, p, *args, **kwargs: inputs * (1 - p))
    monkeypatch.setattr(kernels, "_draws_here", lambda layer, inputs: False)
    tokens = random_tokens(lengths, True, model.config.pad_token_id)
    assert encoder.runs_packed
    logits = encoder(tokens)[0]
    model.set_attn_implementation("eager")
    torch.testing.assert_close(logits, model(**stock_inputs(model, tokens)).logits)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.999999])
def test_dropout_has_its_rate_keeps_the_mean_and_masks_the_gradient_alike(rate):
    torch.manual_seed(0)
    inputs = torch.ones(1001, 999, requires_grad=True)
    outputs = kernels.dropout(torch.nn.Dropout(rate), inputs)
    dropped = (outputs == 0).float()
    assert dropped.mean() == pytest.approx(rate, abs=0.002)
    # Neighbours are independent.
    assert (dropped[:, 1:] * dropped[:, :-1]).mean() == pytest.approx(rate**2, abs=0.002)
    if rate < 0.9:
        assert outputs.mean().item() == pytest.approx(1, abs=0.005)
    assert torch.equal(torch.autograd.grad(outputs.sum(), inputs)[0], outputs)
    assert kernels.dropout(torch.nn.Dropout(rate).eval(), inputs) is inputs


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_dropout_scales_what_it_keeps_and_follows_torchs_seed(dtype):
    inputs, layer = torch.randn(33, 21, dtype=dtype).T, torch.nn.Dropout(0.5)
    torch.manual_seed(0)
    first, second = kernels.dropout(layer, inputs), kernels.dropout(layer, inputs)
    assert torch.equal(first, torch.where(first == 0, 0, 2 * inputs))
    assert ((first == 0) == (second == 0)).float().mean() == pytest.approx(0.5, abs=0.1)
    torch.manual_seed(0)
    assert torch.equal(kernels.dropout(layer, inputs), first)


def test_the_dropped_product_has_the_result_and_gradients_of_its_two_steps():
    layer = torch.nn.Dropout(0.3)
    weights, values = torch.rand(2, 7, 9, requires_grad=True), torch.rand(2, 9, 4, requires_grad=True)
    results = []
    for product in (kernels.dropped_product, lambda layer, w, v: kernels.dropout(layer, w) @ v):
        torch.manual_seed(0)
        outputs = product(layer, weights, values)
        results.append((outputs, *torch.autograd.grad(outputs.square().sum(), (weights, values))))
    torch.testing.assert_close(*results)


def test_robertas_second_token_type_starts_as_its_first(tiny_roberta):
    title, pair = (Encoder.from_pretrained(tiny_roberta, "ab", pair).transformer for pair in (False, True))
    pretrained, doubled = (
        model.base_model.embeddings.token_type_embeddings.weight for model in (title, pair)
    )
    assert torch.equal(doubled, pretrained.repeat(2, 1))
    assert doubled.requires_grad


def test_a_stored_configuration_cannot_name_code_on_the_hub(tiny_roberta):
    model = Encoder.from_pretrained(tiny_roberta, "ab", pair=False).transformer
    planted = {
        "attn_implementation": "someone/kernel",
        "auto_map": {"AutoModel": "someone/model--code.Model"},
    }
    rebuilt = Encoder.from_weights(model.config.to_dict() | planted, model.state_dict()).transformer
    assert "someone" not in f"{rebuilt.config._attn_implementation} {rebuilt.config.to_dict()}"
    torch.testing.assert_close(rebuilt.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_the_encoder_and_batches_import_without_lightning_or_datasets():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['pytorch_lightning', 'datasets', 'wandb', 'duckdb']));"
        "import lightning_unreliable.models.encoder, lightning_unreliable.datamodules.tokenizer"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
