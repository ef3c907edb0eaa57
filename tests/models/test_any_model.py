"""The encoder with what users bring: their hooks and adapters, other layouts, fine-tuned heads and revisions."""

import pickle

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from torch import nn

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.errors import InputError
from lightning_unreliable.models.encoder import Encoder, stock_inputs
from lightning_unreliable.models.frozen_encoder import FrozenEncoder
from lightning_unreliable.models.pretrained import resolve_revision

ARTICLES = [[4, 9, 8, 7, 6, 2], [4, 11, 0, 2], [4, 30, 31, 32, 2]]
TOKENS = Tokens.pack(ARTICLES, [np.arange(len(ids)) > 2 for ids in ARTICLES], pad_id=0)
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
LAYOUTS = {
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "eos_token_id": 3, "bos_token_id": 3},
    "llama": SMALL | {"eos_token_id": 3},
    "bart": {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1},
    "t5": {
        "d_model": 16,
        "d_ff": 16,
        "num_layers": 2,
        "eos_token_id": 2,
        "pad_token_id": 1,
        "decoder_start_token_id": 1,
    },
    "xlnet": {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16},
    "electra": SMALL,
}


def save(kind, folder):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=50, **LAYOUTS[kind])
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return str(folder)


class LowRank(nn.Linear):
    """An adapter that passes for the layer that it replaces."""

    def forward(self, inputs):
        return super().forward(inputs) + inputs.flip(-1)


class Wrapper(nn.Module):
    """Holds a whole model, as PEFT does."""

    def __init__(self, model):
        super().__init__()
        self.model, self.config = model, model.config

    def forward(self, **inputs):
        return self.model(**inputs)


CHANGES = {
    "forward hook": lambda layer: layer.register_forward_hook(
        lambda module, inputs, outputs: outputs.flip(-1)
    ),
    "pre-hook": lambda layer: layer.output.dense.register_forward_pre_hook(
        lambda module, inputs: inputs[0] * 9
    ),
    "replaced layer": lambda layer: setattr(layer.attention.self, "value", LowRank(32, 32)),
    "wrapped layer": lambda layer: setattr(
        layer.output, "dense", nn.Sequential(layer.output.dense, nn.ReLU())
    ),
    "other weights": lambda layer: setattr(layer.output, "dense", nn.Linear(64, 32, bias=False)),
    "patched forward": lambda layer: setattr(layer.output, "forward", lambda inputs, residual: residual),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_a_layer_takes_effect(tiny_roberta, change):
    encoder = Encoder.from_pretrained(tiny_roberta, "ab", pair=True).eval()
    model, before = encoder.transformer, encoder(TOKENS)[0]
    CHANGES[change](model.base_model.encoder.layer[0])
    encoder.set_classes("ab")
    stock = model(**stock_inputs(model, TOKENS), output_hidden_states=True)
    assert not torch.allclose(stock.logits, before, atol=1e-3)
    torch.testing.assert_close(encoder(TOKENS), (stock.logits, stock.hidden_states[-1][:, 0]))


def test_the_stock_pass_is_taken_only_while_something_asks_for_it(tiny_roberta):
    encoder = Encoder.from_pretrained(tiny_roberta)
    model = encoder.transformer
    model(input_ids=torch.tensor(ARTICLES[:1]), output_hidden_states=True)
    for register in (
        model.base_model.encoder.register_full_backward_hook,
        nn.modules.module.register_module_forward_hook,
    ):
        with register(print):
            assert not encoder.runs_packed
        assert encoder.runs_packed
    model.set_attn_implementation("eager")
    assert not encoder.runs_packed
    assert not Encoder.from_pretrained(tiny_roberta, packed=False).runs_packed


def test_gradient_checkpointing_computes_layers_again(tiny_roberta, monkeypatch):
    encoder, calls = Encoder.from_pretrained(tiny_roberta), []
    block = type(encoder.transformer.base_model.encoder.layer[0].intermediate)
    monkeypatch.setattr(block, "forward", lambda *args, stock=block.forward: calls.append(1) or stock(*args))
    encoder.transformer.activation_checkpointing_enable()
    encoder(Tokens.pack(ARTICLES, [np.zeros(len(ids)) for ids in ARTICLES], 1))[0].sum().backward()
    assert len(calls) == 4


def test_a_wrapped_model_still_gets_its_token_types(tiny_encoder):
    encoder = Encoder.from_pretrained(tiny_encoder("bert"), "ab", pair=True).eval()
    expected = encoder(TOKENS)
    encoder.transformer = Wrapper(encoder.transformer)
    torch.testing.assert_close(encoder(TOKENS), expected)


@pytest.mark.parametrize(
    ("kind", "token"), [("gpt2", -1), ("llama", -1), ("bart", -1), ("t5", -1), ("xlnet", -1), ("electra", 0)]
)
def test_other_layouts_give_each_article_what_it_gets_alone(kind, token, tmp_path):
    folder = save(kind, tmp_path)
    encoder = pickle.loads(pickle.dumps(Encoder.from_pretrained(folder))).eval()
    tokens = Tokens.pack(ARTICLES, [np.zeros(len(ids)) for ids in ARTICLES], pad_id=0)
    logits, vectors = encoder(tokens)
    frozen = FrozenEncoder(folder, ["cls"], -1)(tokens)
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    for row, ids in enumerate(ARTICLES):
        alone = stock(input_ids=torch.tensor([ids]), output_hidden_states=True)
        two_parts = stock.config.is_encoder_decoder
        vector = (alone.decoder_hidden_states if two_parts else alone.hidden_states)[-1][0, token]
        torch.testing.assert_close((logits[row], vectors[row]), (alone.logits[0], vector))
        states = alone.encoder_hidden_states if two_parts else alone.hidden_states
        torch.testing.assert_close(frozen[row], states[-1][0, -1 if kind in ("gpt2", "llama") else 0])
    encoder.set_classes("abcd")
    assert encoder(tokens)[0].shape == (3, 4)


def test_every_weight_that_asks_for_a_gradient_gets_one(tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(save("electra", tmp_path))
    model.base_model.pooler = nn.Linear(2, 2)
    with torch.inference_mode():
        encoder = Encoder(model)
    encoder(TOKENS)[0].sum().backward()
    for name, weights in encoder.named_parameters():
        assert weights.requires_grad == (weights.grad is not None) == ("pooler" not in name)


@pytest.mark.parametrize("kind", ["roberta", "bert", "distilbert"])
def test_a_fine_tuned_head_is_matched_by_name_or_made_afresh(tiny_encoder, kind, tmp_path):
    tuned = Encoder.from_pretrained(tiny_encoder(kind), ["REAL", "Satire", "FAKE"], pair=True).eval()
    assert not tuned.head_pretrained
    tuned.transformer.save_pretrained(tmp_path)
    logits, vectors = tuned(TOKENS)

    own = Encoder.from_pretrained(str(tmp_path)).eval()
    assert own.head_pretrained
    assert own.classes == ["REAL", "Satire", "FAKE"]
    own.set_classes(["fake", "real", "satire"])
    assert own.head_pretrained
    torch.testing.assert_close(own(TOKENS)[0], logits[:, [2, 0, 1]])

    for classes in (["left", "centre", "right"], ["fake", "real"]):
        other = Encoder.from_pretrained(str(tmp_path), classes).eval()
        assert (other.classes, other.head_pretrained) == (classes, False)
        assert not torch.isin(other(TOKENS)[0], logits).any()
        torch.testing.assert_close(other(TOKENS)[1], vectors)
        other(TOKENS)[0].sum().backward()


def test_a_revision_is_resolved_and_loaded_offline(tiny_roberta, tmp_path, monkeypatch):
    repository, commits = tmp_path / "models--someone--encoder", {"main": "a" * 40, "old": "b" * 40}
    (repository / "refs").mkdir(parents=True)
    for branch, commit in commits.items():
        model = transformers.AutoModel.from_pretrained(tiny_roberta)
        model.embeddings.LayerNorm.bias.data.fill_(len(branch))
        model.save_pretrained(repository / "snapshots" / commit)
        (repository / "refs" / branch).write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    assert resolve_revision("someone/encoder") == commits["main"]
    assert resolve_revision("someone/encoder", "old") == commits["old"]
    old = Encoder.from_pretrained("someone/encoder", revision="old")
    assert old.transformer.base_model.embeddings.LayerNorm.bias[0] == len("old")
    frozen = [FrozenEncoder("someone/encoder", ["mean"], -1, revision) for revision in (None, "old")]
    assert [each.revision for each in frozen] == list(commits.values())
    assert frozen[0].digest != frozen[1].digest
    assert resolve_revision(tiny_roberta) is None
    for name in ("someone/encoder", tiny_roberta):
        with pytest.raises(InputError, match=r"--model\.revision"):
            resolve_revision(name, "absent")
