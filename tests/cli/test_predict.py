"""predict: verdicts and their reasons, one article, explanations, and anyone's classifier."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from lightning_unreliable import score_systems
from lightning_unreliable.cli import main
from lightning_unreliable.corpus.sites import site_of
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import load_classifier
from lightning_unreliable.results import read_metrics
from lightning_unreliable.splits import read_manifest
from lightning_unreliable.study.single import run_report
from tests.offline_wandb import offline_runs
from tests.running import NO_WANDB, run, write_corpus

SAMPLES = Path(__file__).parents[1] / "samples/v1"
UNLIKE = "unlike the training articles"
QUICK = ["--distances.enabled", "false", *NO_WANDB]


def predict(folder, model, *args):
    """The tables of articles and of sites."""
    run("predict", folder, "--ckpt_path", model, *NO_WANDB, *args)
    return [pd.read_parquet(folder / f"predict/{name}.parquet") for name in ("predictions", "sites")]


def refusal(capsys, *args):
    with pytest.raises(SystemExit) as stop:
        predict(*args)
    assert stop.value.code == 2
    return capsys.readouterr().err


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Enough sites for verdicts. A word in its body gives each article's label away."""
    path = write_corpus(tmp_path_factory.mktemp("news") / "news.parquet", articles=640, sites=32)
    articles = pd.read_parquet(path)
    articles["body"] = (
        articles["label"].map({"reliable": "Verified. ", "unreliable": "Rumoured. "}) + articles["body"]
    )
    articles.to_parquet(path)
    return path


@pytest.fixture(scope="module")
def articles(corpus):
    return pd.read_parquet(corpus)


@pytest.fixture(scope="module")
def model(corpus, articles, tiny_roberta, tmp_path_factory):
    aliases = json.dumps({site: f"{site}x" for site in articles["site"].unique()})
    options = ["--config", "robust.yaml", "--data.path", corpus, "--model.encoder", tiny_roberta, *QUICK]
    return run("fit", tmp_path_factory.mktemp("model") / "run", *options, "--data.site_aliases", aliases)


@pytest.fixture(scope="module")
def stranger(tiny_roberta, tmp_path_factory):
    """A classifier of plain transformers, whose classes are in the other order and letter case."""
    folder = tmp_path_factory.mktemp("stranger")
    torch.manual_seed(0)
    classifier = AutoModelForSequenceClassification.from_pretrained(
        tiny_roberta, id2label={0: "UNRELIABLE", 1: "Reliable"}
    )
    classifier.classifier.out_proj.weight.data *= 100
    classifier.save_pretrained(folder)
    AutoTokenizer.from_pretrained(tiny_roberta).save_pretrained(folder)
    return folder


def test_familiar_sites_get_verdicts_and_other_text_gets_none(model, articles, tmp_path, capsys):
    gibberish = pd.DataFrame(
        {"site": "nonsense", "title": "Xq zzv", "body": [f"Brrk {n}wub nub." for n in range(9)]}
    )
    pd.concat([articles[["site", "title", "body"]], gibberish]).to_csv(tmp_path / "new.csv", index=False)
    judged, sites = predict(tmp_path / "out", model, "--data.path", tmp_path / "new.csv")
    assert judged.query("site == 'nonsense'")["reason"].tolist() == [UNLIKE] * 9
    sites = sites.set_index("site")
    assert sites.loc["nonsense", "reason"] == UNLIKE
    labels = articles.groupby(articles["site"].map(site_of) + "x")["label"].first()
    given = sites.dropna(subset="verdict")
    assert len(given) >= 20
    assert (given["verdict"] == labels[given.index]).all()
    assert (judged["verdict"].isna() == judged["reason"].notna()).all()
    # The run's aliases hold, or no site would be known.
    trained = json.loads((model / "manifest.json").read_text())["parts"]["train"]["sites"]
    assert set(sites.index[sites["in_training"].eq(True)]) == set(trained)
    assert "Calibrated on" in capsys.readouterr().out


def test_a_checkpoint_holds_no_article_text(model):
    own = torch.load(model / "checkpoints/best.ckpt", weights_only=True)["lightning_unreliable"]
    del own["tokenizer"]
    assert own["calibration"]["familiarity"]
    assert "rumoured" not in str(own).lower()


@pytest.mark.parametrize("source", ["text", "file", "stdin"])
def test_one_article_is_printed_and_python_agrees(source, model, articles, tmp_path, capsys, monkeypatch):
    title, body = articles.loc[0, ["title", "body"]]
    (tmp_path / "one.txt").write_text(text := f"{title}\n{body}", encoding="utf-8")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    args = {
        "text": ["--text", text],
        "file": ["--data.path", tmp_path / "one.txt"],
        "stdin": ["--data.path", "-"],
    }
    (row,) = predict(tmp_path / "out", model, *args[source])[0].itertuples()
    assert f"{row.prediction} {max(row.probabilities):.0%}" in capsys.readouterr().out
    assert title[:20] not in (tmp_path / "out/config.yaml").read_text()
    ours = load_classifier(model).predict([title], [body]).iloc[0]
    assert (ours["prediction"], ours["verdict"]) == (row.prediction, row.verdict)
    assert ours["probability_reliable"] == pytest.approx(row.probabilities[0], abs=1e-5)


def test_a_bare_headline_gets_no_verdict_and_no_score_is_shown(model, tmp_path, capsys):
    assert predict(tmp_path, model, "--text", "null: [1", "--explain", "true")[0]["reason"].tolist() == [
        UNLIKE
    ]
    printed = capsys.readouterr().out
    assert "Give the body too" in printed
    assert "%" not in printed
    assert set(load_classifier(model).explain("null: [1")["reason"]) == {UNLIKE}


def test_python_scores_as_the_run_did_and_leaves_the_mode_alone(model, articles):
    tested = pd.read_parquet(model / "test/predictions.parquet").merge(articles[["id", "title", "body"]])
    classifier = load_classifier(model).train()
    ours = classifier.predict(tested["title"], tested["body"])
    np.testing.assert_allclose(np.stack(ours["probabilities"]), np.stack(tested["probabilities"]), atol=1e-5)
    assert classifier.training
    sites = classifier.predict_sites(tested["title"], tested["body"], tested["site"])
    pd.testing.assert_series_equal(sites["verdict"], pd.read_parquet(model / "test/sites.parquet")["verdict"])
    named = classifier.predict_sites(articles["title"], articles["body"], articles["site"])
    assert named["in_training"].sum() == len(read_manifest(model)["parts"]["train"]["sites"])
    with pytest.raises(InputError, match="2 for title, 1 for body"):
        classifier.predict(["a", "b"], ["c"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model, frame: model.predict(frame[["title", "body"]]), "single columns"),
        (lambda model, frame: model.predict(frame["title"], frame[["body"]]), "single columns"),
        (lambda model, frame: model.predict(frame.iloc[0].to_dict()), "single columns"),
        (lambda model, frame: model.predict(zip(frame["title"], frame["body"], strict=True)), "one text"),
        (lambda model, frame: model.predict([], []), "no articles"),
        (lambda model, frame: model.predict_sites(frame["title"], None, [None] * 6), "No article has a site"),
        (lambda model, frame: model.explain(frame["title"], frame["body"]), "one article"),
    ],
)
def test_python_refuses_what_it_would_misread(model, articles, call, words):
    with pytest.raises(InputError, match=words):
        call(load_classifier(model), articles[:6])


def test_the_command_and_python_count_copies_and_junk_alike(model, articles, tmp_path):
    own = articles[articles["site"] == articles["site"].mode()[0]][["site", "title", "body"]]
    junk = own[:2].assign(title=["Access denied", ""], body=["Try later.", ""])
    (mixed := pd.concat([own[:3], own[:3], junk])).to_csv(tmp_path / "mixed.csv", index=False)
    by_command = predict(tmp_path / "out", model, "--data.path", tmp_path / "mixed.csv")[1]
    in_python = load_classifier(model).predict_sites(mixed["title"], mixed["body"], mixed["site"])
    for (site,) in (by_command.itertuples(), in_python.itertuples()):
        assert (site.usable_articles, site.reason) == (3, "too few articles")


def test_outlets_that_trained_the_model_are_left_out_of_its_accuracy(model, corpus, tmp_path, capsys):
    judged, sites = predict(tmp_path, model, "--data.path", corpus, "--wandb.mode", "offline")
    is_seen = judged["site"].isin(sites["site"][sites["in_training"].eq(True)])
    metrics = read_metrics(tmp_path)
    assert 0 < metrics["predict/articles"] == (~is_seen).sum() < len(judged)
    assert f"not measured on {metrics['predict/outlets_in_training']} outlets" in capsys.readouterr().out
    cells = offline_runs(tmp_path)[0].table("predict/confusion_table")
    assert sum(cell["nPredictions"] for cell in cells) == metrics["predict/articles"]
    assert run_report(tmp_path).facts[0] == f"{metrics['predict/articles']} articles"
    (system,) = score_systems(tmp_path).systems.values()
    assert (len(system.predictions), len(system.seen)) == ((~is_seen).sum(), is_seen.sum())


def test_an_explanation_is_what_removing_the_sentence_does(model, articles, tmp_path, capsys):
    two = articles.groupby("label")["site"].agg(lambda sites: sites.mode()[0])
    articles[articles["site"].isin(two)].to_parquet(tmp_path / "two.parquet")
    predict(tmp_path / "out", model, "--data.path", tmp_path / "two.parquet", "--explain", "true")
    assert capsys.readouterr().out.count("The nearest training sites: ") == 2
    assert pd.read_parquet(tmp_path / "out/predict/distances.parquet")["site"].nunique() == 2
    classifier = load_classifier(model)
    for id, sentences in pd.read_parquet(tmp_path / "out/predict/sentences.parquet").groupby("id"):
        first, article = sentences.query("field == 'body'").iloc[0], articles.set_index("id").loc[id]
        assert first["sentence"] in ("Verified.", "Rumoured.")
        without = classifier.predict(article["title"], article["body"].removeprefix(first["sentence"]))
        assert without.loc[0, f"probability_{article['label']}"] == pytest.approx(
            first["probability_without"], abs=1e-5
        )


def test_a_sample_of_each_site(model, corpus, articles, tmp_path):
    sites = predict(tmp_path, model, "--data.path", corpus, "--data.per_site", "6")[1]
    assert sorted(sites["articles"]) == sorted(articles["site"].value_counts().clip(upper=6))


def test_a_fine_tuned_model_with_few_val_sites_promises_nothing(trained, small_corpus, tmp_path, capsys):
    for table in predict(tmp_path, trained, "--data.path", small_corpus):
        assert set(table["reason"]) == {"too few held-out sites"}
    assert "too few held-out sites to promise anything" in capsys.readouterr().out


def test_labels_that_are_not_all_classes_give_no_score(model, articles, tmp_path, caplog):
    articles[:40].replace({"label": {"unreliable": "fake"}}).to_parquet(tmp_path / "half.parquet")
    predict(tmp_path / "out", model, "--data.path", tmp_path / "half.parquet")
    assert "predict/accuracy" not in read_metrics(tmp_path / "out")
    assert '{"fake": "CLASS"}' in caplog.text


@pytest.mark.parametrize("input", ["title", "text", "pair"])
def test_a_strangers_classifier_is_plain_transformers_with_classes_matched_by_name(
    input, stranger, articles, tmp_path
):
    (few := articles[:40]).to_parquet(tmp_path / "few.parquet")
    options = ["--data.path", tmp_path / "few.parquet", "--model.max_length", "100"]
    judged = predict(tmp_path / "out", stranger, *options, *["--model.input", input] * (input != "text"))[0]
    few = few.set_index("id").loc[judged["id"]]
    texts = {
        "title": [few["title"]],
        "text": [few["title"] + " " + few["body"]],
        "pair": [few["title"], few["body"]],
    }
    cut = {"truncation": "only_second" if input == "pair" else True, "max_length": 100}
    inputs = AutoTokenizer.from_pretrained(stranger)(
        *map(list, texts[input]), **cut, padding=True, return_tensors="pt"
    )
    expected = (
        AutoModelForSequenceClassification.from_pretrained(stranger)(**inputs).logits.softmax(dim=1).detach()
    )
    np.testing.assert_allclose(np.stack(judged["probabilities"]), expected, atol=1e-4)
    right = np.where(expected.argmax(dim=1), "reliable", "unreliable") == few["label"]
    assert read_metrics(tmp_path / "out")["predict/accuracy"] == pytest.approx(right.mean())
    assert set(judged["reason"]) == {"not calibrated"}


def test_an_export_reads_what_its_run_read(trained, articles, tmp_path):
    main(["export", "--ckpt_path", str(trained), "--out", str(tmp_path / "model")])
    ours, exported = (
        load_classifier(path).predict(articles["title"][:8], articles["body"][:8])
        for path in (trained, tmp_path / "model")
    )
    np.testing.assert_allclose(exported["probability_reliable"], ours["probability_reliable"], atol=1e-6)


def test_naming_a_strangers_classes_keeps_its_head(stranger):
    own, named = (
        load_classifier(stranger, **options).predict("Rain") for options in ({}, {"classes": ["b", "a"]})
    )
    assert named.loc[0, "probability_b"] == own.loc[0, "probability_UNRELIABLE"]


def test_what_cannot_be_honoured_is_refused(stranger, tiny_roberta, model, corpus, tmp_path, capsys):
    regression = shutil.copytree(stranger, tmp_path / "regression")
    config = json.loads((regression / "config.json").read_text())
    (regression / "config.json").write_text(json.dumps(config | {"problem_type": "regression"}))
    for path, args, words in [
        (tiny_roberta, [], "without a trained classifier"),
        (regression, [], "not one class"),
        (stranger, ["--model.site_balance", "1"], "acts in training"),
        (stranger, ["--model.encoder", tiny_roberta], "--model.encoder"),
        (stranger, ["--model.classes", "[a, b, c]"], "has 2 outputs"),
        (model, ["--model.tfidf", "false"], "--model.tfidf True, not False"),
        (model, ["--data.path", corpus], "from one place"),
        (model, ["--text", corpus], "--data.path"),
        (model, ["--text", "https://example.com/story"], "Nothing is downloaded"),
        (model, ["--calibrate", "true"], "needs articles with labels and sites"),
        (tmp_path / "mistyped", [], "neither a checkpoint"),
    ]:
        assert words in refusal(capsys, tmp_path / "out", path, "--text", "Rain", *args)


def test_an_old_checkpoint_gives_verdicts_once_it_is_calibrated_on_unseen_sites(
    model, corpus, tmp_path, capsys
):
    old, args = SAMPLES / "title", ["--data.path", corpus]
    for table in predict(tmp_path / "before", old, *args):
        assert set(table["reason"]) == {"not calibrated"}
    assert "--calibrate true" in capsys.readouterr().out
    sites = predict(tmp_path / "check", old, *args, "--calibrate", "true")[1]
    stored = json.loads((tmp_path / "check/calibration.json").read_text())
    assert stored["articles"]["outlets"] == sites["in_training"].ne(True).sum()
    after = predict(tmp_path / "after", old, "--text", "Xq zzv brrk", "--calibration", tmp_path / "check")[0]
    assert after["reason"].tolist() == [UNLIKE]
    with pytest.raises(InputError, match="no calibration of this model"):
        load_classifier(model, calibration=tmp_path / "check")


@pytest.mark.parametrize("returns", ["[id, label, site]", "[label, site]"])
def test_a_module_of_your_own_is_calibrated_if_it_says_which_articles_it_scored(
    returns, corpus, tmp_path, capsys
):
    own = ["--model", "tests.stranger.BagOfWords", "--data.collate_fn", "tests.stranger.collate"]
    own += ["--model.returns", returns, "--data.path", corpus]
    fitted = run("fit", tmp_path / "run", *own, "--data.shares", "[0.4, 0.5, 0.1]", *QUICK)
    if "id" not in returns:
        assert "must return its id" in capsys.readouterr().out
        return
    reasons = set(predict(tmp_path / "out", fitted, *own)[0]["reason"].dropna())
    assert UNLIKE in reasons
    assert reasons <= {UNLIKE, "undecided"}


def test_a_refused_command_prints_its_reason_and_nothing_else():
    done = subprocess.run(
        [sys.executable, "-m", "lightning_unreliable", "predict"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert done.stderr.startswith("error: predict needs a trained model")
    assert done.stderr.count("\n") == 1
