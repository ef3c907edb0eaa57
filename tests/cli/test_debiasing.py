"""The frozen encoder and the debiasing options, through the command line."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

from lightning_unreliable.models import load_classifier
from lightning_unreliable.models.frozen_encoder import FrozenEncoder
from lightning_unreliable.results import read_metrics
from tests.running import NO_WANDB, Job, assert_same_predictions, run, weights, write_corpus

QUICK = ["--distances.enabled", "false", *NO_WANDB]
FROZEN = ["--config", "site_split.yaml", "--config", "frozen.yaml"]


def probabilities(folder, part):
    table = pd.read_parquet(folder / part / "predictions.parquet")
    return pd.DataFrame(np.stack(table["probabilities"]), table["id"])


@pytest.fixture(scope="module")
def robust_options(small_corpus, tiny_roberta):
    model = ["--model.encoder", tiny_roberta, "--model.remove_house_style", "true"]
    return ["--config", "robust.yaml", "--data.path", small_corpus, *model, *QUICK]


@pytest.fixture(scope="module")
def robust(robust_options, tmp_path_factory):
    return run("fit", tmp_path_factory.mktemp("robust") / "run", *robust_options)


@pytest.mark.parametrize("kind", ["roberta", "distilbert"])
def test_the_frozen_model_is_transformers_and_scikit_learn(kind, tiny_encoder, small_corpus, tmp_path):
    encoder = tiny_encoder(kind)
    options = ["--model.pair", "false", "--model.layer", "1", "--model.pooling", "[mean, cls]"]
    run("fit", tmp_path, *FROZEN, "--data.path", small_corpus, "--model.encoder", encoder, *options, *QUICK)

    articles = pd.read_parquet(tmp_path / "split.parquet").merge(
        pd.read_parquet(small_corpus)[["id", "title"]]
    )
    inputs = AutoTokenizer.from_pretrained(encoder)(
        list(articles["title"]), padding=True, return_tensors="pt"
    )
    mask = inputs["attention_mask"]
    with torch.no_grad():
        outputs = AutoModel.from_pretrained(encoder)(inputs["input_ids"], mask, output_hidden_states=True)
    hidden = outputs.hidden_states[1]
    vectors = torch.cat([(hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), hidden[:, 0]], 1)
    vectors = pd.DataFrame(vectors.numpy(), articles["id"])
    train, ours = articles.query("part == 'train'"), probabilities(tmp_path, "test")
    head = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / 0.01))
    head.fit(vectors.loc[train["id"]], train["label"])
    np.testing.assert_allclose(ours, head.predict_proba(vectors.loc[ours.index]), atol=2e-3)


def test_another_seed_and_strategy_embed_nothing(robust_options, tmp_path, monkeypatch):
    # House styles are learned from each split's training articles, so with them the text can differ.
    options = [*robust_options, "--model.remove_house_style", "false"]
    first = run("fit", tmp_path / "first", *options)
    monkeypatch.delattr(FrozenEncoder, "_embed")
    other = run(
        "fit", tmp_path / "other", *options, "--data", "RandomSplitDataModule", "--seed_everything", "3"
    )
    assert read_metrics(other)["test/articles"] != read_metrics(first)["test/articles"]


def test_predict_cleans_a_few_raw_articles_as_training_did(robust, small_corpus, tmp_path):
    seen = probabilities(robust, "seen")[:3]
    few = pd.read_parquet(small_corpus).query("id in @seen.index").drop(columns="label")
    few.to_parquet(tmp_path / "few.parquet")
    run(
        "predict", tmp_path / "run", "--ckpt_path", robust, "--data.path", tmp_path / "few.parquet", *NO_WANDB
    )
    np.testing.assert_allclose(probabilities(tmp_path / "run", "predict").loc[seen.index], seen, atol=1e-5)
    ours = load_classifier(robust).predict(few["title"], few["body"], few["site"]).set_axis(few["id"])
    np.testing.assert_allclose(np.stack(ours["probabilities"][seen.index]), seen, atol=1e-5)


def test_two_processes_fit_the_head_of_one(robust, robust_options, tmp_path):
    Job("fit", tmp_path / "run", *robust_options, ranks=2).succeed()
    assert_same_predictions(tmp_path / "run", robust, atol=1e-5)


def test_the_robust_recipe_also_serves_a_corpus_without_bodies(robust_options, tmp_path):
    titles = write_corpus(tmp_path / "titles.parquet", drop=["body"])
    folder = run("fit", tmp_path / "run", *robust_options, "--data.path", titles)
    assert read_metrics(folder)["test/articles"] == len(probabilities(folder, "test"))


def test_a_head_is_refused_once_its_encoder_has_changed(robust_options, tiny_roberta, tmp_path, capsys):
    encoder = shutil.copytree(tiny_roberta, tmp_path / "encoder")
    folder = run("fit", tmp_path / "run", *robust_options, "--model.encoder", encoder)
    changed = AutoModel.from_pretrained(tiny_roberta)
    changed.embeddings.LayerNorm.bias.data += 1
    changed.save_pretrained(encoder)
    with pytest.raises(SystemExit):
        run("test", tmp_path / "test", "--ckpt_path", folder)
    assert "has changed since this head was fitted" in capsys.readouterr().err


def test_each_option_changes_fine_tuning_and_they_compose(recipe, tmp_path):
    options = [
        ["--model.site_balance", "1"],
        ["--model.remove_house_style", "true"],
        ["--model.giveaway_ngrams", "5"],  # before the cleaning, the demo's giveaways have no counterexample
        ["--model.align", "mmd"],
    ]
    results = set()
    for count in range(len(options) + 1):
        chosen = [word for option in options[:count] for word in option]
        folder = run("fit", tmp_path / str(count), *recipe, *QUICK, "--trainer.max_steps", "3", *chosen)
        results.add(sum(tensor.double().sum().item() for tensor in weights(folder).values()))
    assert len(results) == len(options) + 1
