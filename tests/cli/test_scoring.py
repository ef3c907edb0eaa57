"""validate, test, predict and export, from a checkpoint."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from lightning_unreliable.checkpoints import KEY
from lightning_unreliable.cli import main
from lightning_unreliable.results import read_metrics
from tests.running import NO_WANDB, assert_same_predictions, run, write_corpus


def refusal(capsys, *args):
    with pytest.raises(SystemExit) as stop:
        run(*args)
    assert stop.value.code == 2
    return capsys.readouterr().err


def altered(trained, tmp_path, change):
    """A copy of a run whose best checkpoint was changed."""
    copy = shutil.copytree(trained, tmp_path / "copy")
    checkpoint = torch.load(copy / "checkpoints/best.ckpt", weights_only=True)
    change(checkpoint)
    torch.save(checkpoint, copy / "checkpoints/best.ckpt")
    return copy


@pytest.mark.parametrize(("command", "parts"), [("validate", ["val"]), ("test", ["test", "seen"])])
def test_a_checkpoint_alone_repeats_the_runs_scores_without_splitting_again(
    trained, tmp_path, monkeypatch, command, parts
):
    monkeypatch.setattr("lightning_unreliable.datamodules.splits.split_corpus", None)
    run(command, tmp_path, "--ckpt_path", trained / "checkpoints/best.ckpt")
    assert_same_predictions(tmp_path, trained, parts)
    scores = {name: value for name, value in read_metrics(tmp_path).items() if name != "val/loss"}
    assert scores == {
        name: value for name, value in read_metrics(trained).items() if name.startswith(tuple(parts))
    }


def test_the_runs_options_may_be_given_again(trained, small_corpus, tmp_path):
    run("test", tmp_path, "--config", "site_split.yaml", "--data.path", small_corpus, "--ckpt_path", trained)
    assert_same_predictions(tmp_path, trained, atol=1e-6)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--seed_everything", "1"], "seed 0, not 1"),
        (["--data", "RandomSplitDataModule"], "strategy site, not random"),
        (["--data.balance", "false"], "balance True, not False"),
        (["--data.path", "demo"], "is not the corpus"),
        (["--model.max_length", "20"], "--model.max_length 128, not 20"),
        (["--model", "PairClassifier"], "PairClassifier"),
    ],
)
def test_options_that_contradict_the_checkpoint_are_refused(trained, tmp_path, capsys, args, words):
    assert words in refusal(capsys, "test", tmp_path, "--ckpt_path", trained, *args)


def test_predict_gives_verdicts_on_unlabelled_articles_with_only_the_checkpoint(
    recipe, tiny_roberta, small_corpus, tmp_path, capsys
):
    articles = pd.read_parquet(small_corpus).rename(columns={"title": "lead", "site": "who"})
    articles.to_csv(tmp_path / "old.csv", index=False)
    articles[["id", "lead", "who"]].to_csv(tmp_path / "new.csv", index=False)
    encoder = shutil.copytree(tiny_roberta, tmp_path / "encoder")
    reading = [
        "--data.path",
        tmp_path / "old.csv",
        "--data.columns.title",
        "lead",
        "--data.columns.site",
        "who",
    ]
    folder = run("fit", tmp_path / "run", *recipe, *reading, "--model.encoder", encoder, *NO_WANDB)
    checkpoint = shutil.copy(folder / "checkpoints/best.ckpt", tmp_path)
    shutil.rmtree(encoder)

    out = run("predict", tmp_path / "out", "--ckpt_path", checkpoint, "--data.path", tmp_path / "new.csv")
    verdicts = pd.read_parquet(out / "predict/predictions.parquet").set_index("id")
    tested = pd.read_parquet(folder / "test/predictions.parquet").set_index("id")
    assert sorted(verdicts.index) == sorted(articles.id)
    assert verdicts.label.isna().all()
    np.testing.assert_allclose(
        np.stack(verdicts.probabilities[tested.index]), np.stack(tested.probabilities), atol=1e-6
    )
    sites = pd.read_parquet(out / "predict/sites.parquet")
    training = json.loads((folder / "manifest.json").read_text())["parts"]["train"]["sites"]
    assert len(sites) == articles.who.nunique()
    assert set(sites.site[sites.in_training.eq(True)]) == set(training)
    assert f"were in the training data: {len(training)} of" in capsys.readouterr().out


def test_predict_scores_a_new_corpus_whose_labels_name_the_classes(trained, tmp_path):
    path = write_corpus(tmp_path / "later.parquet", articles=100, sites=8)
    out = run("predict", tmp_path / "out", "--ckpt_path", trained, "--data.path", path)
    table = pd.read_parquet(out / "predict/predictions.parquet")
    sites = pd.read_parquet(out / "predict/sites.parquet")
    table = table.merge(sites.site[sites.in_training.ne(True)])
    assert read_metrics(out)["predict/accuracy"] == pytest.approx((table.label == table.prediction).mean())


@pytest.mark.parametrize(("command", "words"), [("test", "--ckpt_path"), ("predict", "--data.path")])
def test_a_missing_checkpoint_or_input_is_asked_for(trained, tmp_path, capsys, command, words):
    assert words in refusal(
        capsys, command, tmp_path, *(["--ckpt_path", trained] if command == "predict" else [])
    )


@pytest.mark.parametrize("pair", [False, True])
@pytest.mark.parametrize("kind", ["roberta", "bert", "distilbert"])
def test_an_export_gives_the_same_predictions_in_plain_transformers(
    tiny_encoder, small_corpus, tmp_path, kind, pair
):
    model = [
        "--model.encoder",
        tiny_encoder(kind),
        "--model.learning_rate",
        "0.01",
        "--model.max_length",
        "64",
    ]
    short = ["--trainer.max_steps", "4", "--distances.enabled", "false", *NO_WANDB]
    stacked = ["--config", "pair.yaml"] * pair
    folder = run(
        "fit",
        tmp_path / "run",
        "--config",
        "site_split.yaml",
        *stacked,
        *model,
        *short,
        "--data.path",
        small_corpus,
    )
    main(["export", "--ckpt_path", str(folder), "--out", str(tmp_path / "model")])

    ours = pd.read_parquet(folder / "test/predictions.parquet")
    articles = pd.read_parquet(small_corpus).set_index("id").loc[ours.id]
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")
    texts = [list(articles.title), list(articles.body)][: 1 + pair]
    inputs = tokenizer(*texts, truncation="only_second" if pair else True, padding=True, return_tensors="pt")
    probabilities = model(**inputs).logits.softmax(dim=1).detach().numpy()
    np.testing.assert_allclose(probabilities, np.stack(ours.probabilities), atol=1e-5)
    assert [model.config.id2label[index] for index in probabilities.argmax(axis=1)] == list(ours.prediction)


def test_a_damaged_checkpoint_is_named(trained, tmp_path, capsys):
    whole = (trained / "checkpoints/best.ckpt").read_bytes()
    middle = len(whole) // 2
    for content in (whole[:middle], b"", b"text", whole[:middle] + b"\xff" * 64 + whole[middle + 64 :]):
        (tmp_path / "bad.ckpt").write_bytes(content)
        assert "bad.ckpt is damaged" in refusal(
            capsys, "test", tmp_path / "out", "--ckpt_path", tmp_path / "bad.ckpt"
        )


def test_a_checkpoint_of_a_later_format_is_refused(trained, tmp_path, capsys):
    copy = altered(trained, tmp_path, lambda checkpoint: checkpoint[KEY].update(format_version=99))
    assert "Upgrade lightning_unreliable" in refusal(capsys, "test", tmp_path / "out", "--ckpt_path", copy)


class _Pickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("where", ["pickle", "model", "data", "nested", "callbacks", "config"])
def test_a_checkpoint_cannot_make_predict_run_code(trained, small_corpus, tmp_path, monkeypatch, where):
    mark = tmp_path / "ran"
    (tmp_path / f"planted_{where}.py").write_text(f"open({str(mark)!r}, 'w').close()\nclass Thing: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    planted = {"class_path": f"planted_{where}.Thing"}
    (tmp_path / "planted.yaml").write_text(json.dumps({"model": planted}))

    def plant(checkpoint):
        options = checkpoint[KEY]["options"]
        target, key, value = {
            "pickle": (checkpoint, "extra", _Pickled(str(mark))),
            "model": (options, "model", planted),
            "data": (options, "data", planted["class_path"]),
            "nested": (options["model"]["init_args"], "encoder", planted),
            "callbacks": (options["trainer"], "callbacks", [planted]),
            "config": (options, "config", str(tmp_path / "planted.yaml")),
        }[where]
        target[key] = value

    copy = altered(trained, tmp_path, plant)
    if where in ("data", "callbacks", "config"):  # predict has no use for these
        run("predict", tmp_path / "out", "--ckpt_path", copy, "--data.path", small_corpus)
    else:
        with pytest.raises(SystemExit):
            run("predict", tmp_path / "out", "--ckpt_path", copy, "--data.path", small_corpus)
    assert not mark.exists()
