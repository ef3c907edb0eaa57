import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from sklearn.metrics import balanced_accuracy_score, f1_score, matthews_corrcoef

from lightning_unreliable import cross_validate
from lightning_unreliable.cli import main
from lightning_unreliable.crossval import FoldsFailed
from lightning_unreliable.models import load_classifier
from lightning_unreliable.results import read_metrics
from lightning_unreliable.splits import read_manifest
from lightning_unreliable.study import Results
from tests.offline_wandb import offline_runs
from tests.running import NO_WANDB, ON_CPU, assert_same_predictions, run
from tests.study.own_module import BagOfWords, collate

OWN = {"model": BagOfWords, "data.collate_fn": collate, "trainer.max_epochs": 2, "wandb.mode": "disabled"}


@pytest.fixture(scope="module")
def frozen(corpus_file, tiny_roberta):
    model = ["--config", "frozen.yaml", "--model.encoder", tiny_roberta, "--model.max_length", "32"]
    return [*model, "--data.path", str(corpus_file), *ON_CPU, *NO_WANDB]


@pytest.fixture(scope="module")
def finished(frozen, tmp_path_factory):
    out = tmp_path_factory.mktemp("crossval") / "out"
    main(["crossval", *frozen, "--folds", "3", "--out", str(out)])
    return out


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("folds/runs/*/*/*/manifest.json")}


def test_every_article_is_tested_once_by_a_model_that_trained_on_all_the_other_folds(finished, articles):
    pooled = pd.read_parquet(finished / "test/predictions.parquet")
    assert sorted(pooled["id"]) == sorted(articles["id"].to_pylist())
    for cell, manifest in Results(finished / "folds").manifests.items():
        assert "val" not in manifest["parts"]
        assert set(manifest["parts"]["train"]["sites"]) == set(pooled["site"][pooled["fold"] != cell.fold])
    assert len(pd.read_parquet(finished / "test/sites.parquet")) == 16


def test_the_metrics_are_scikit_learns_on_the_pooled_predictions_beside_the_baselines(finished):
    metrics = read_metrics(finished)
    ours, theirs = (
        pd.read_parquet(own / "test/predictions.parquet") for own in (finished, finished / "baseline")
    )
    gold, predicted = ours["label"], ours["prediction"]
    expected = {
        "balanced_accuracy": balanced_accuracy_score(gold, predicted),
        "macro_f1": f1_score(gold, predicted, average="macro"),
        "mcc": matthews_corrcoef(gold, predicted),
    }
    for name, value in expected.items():
        assert metrics[f"test/{name}_low"] < metrics[f"test/{name}"] == pytest.approx(value)
    assert {"test/site_accuracy_high", "seen/balanced_accuracy"} <= metrics.keys()
    assert ours[["id", "fold"]].equals(theirs[["id", "fold"]])
    difference = (
        pd.read_parquet(finished / "differences.parquet").set_index("metric").loc["balanced_accuracy"]
    )
    assert difference["reference"] == "tuned TF-IDF"
    baseline = balanced_accuracy_score(theirs["label"], theirs["prediction"])
    assert difference["mean"] == pytest.approx(expected["balanced_accuracy"] - baseline)


def test_a_fold_is_the_fit_that_the_user_would_get(finished, frozen, tmp_path):
    fold = ["--data.folds", 3, "--data.fold", 1, "--data.val_share", 0]
    alone = run("fit", tmp_path / "run", "--config", "site_fold.yaml", *frozen, *fold)
    assert_same_predictions(next(finished.glob("folds/runs/model/*/*fold1*/")), alone)


def test_the_only_weights_kept_are_fitted_on_all_sites_and_predict_takes_the_folder(
    finished, corpus_file, tmp_path
):
    assert list(finished.rglob("*.ckpt")) == [finished / "checkpoints/best.ckpt"]
    assert read_manifest(finished)["parts"]["train"]["articles"] == 480
    scored = run("predict", tmp_path / "new", "--ckpt_path", finished, "--data.path", corpus_file)
    assert pd.read_parquet(scored / "predict/sites.parquet")["in_training"].all()
    assert load_classifier(finished).calibration["articles"]["cases"] == 480


def test_the_same_command_fits_only_what_is_missing_and_another_is_refused(
    finished, frozen, tmp_path, capsys
):
    out = shutil.copytree(finished, tmp_path / "moved")
    command, before = ["crossval", *frozen, "--folds", "3", "--out", str(out)], stamps(out)
    main(command)
    assert stamps(out) == before
    assert f"{100 * read_metrics(out)['test/balanced_accuracy']:.1f} [" in capsys.readouterr().out
    for other in (["--model.c", "5"], ["--folds", "4"], ["--seed_everything", "1"]):
        with pytest.raises(SystemExit, match="2"):
            main([*command, *other])
        assert "never overwritten" in capsys.readouterr().err
    (out / "checkpoints/best.ckpt").unlink()
    main(command)
    assert len(stamps(out).items() - before.items()) == 1
    assert (out / "checkpoints/best.ckpt").exists()
    assert read_metrics(out) == read_metrics(finished)


def test_analysing_the_folds_leaves_the_report_of_the_cross_validation_alone(finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "copy")
    main(["study", "--analyse", str(out)])
    assert (out / "report.html").read_text() == (finished / "report.html").read_text()
    assert (out / "folds/figures/months-model.png").exists()


def test_the_last_shard_writes_the_results_of_one_process(finished, frozen, tmp_path):
    command = ["crossval", *frozen, "--folds=3", "--out", str(tmp_path), "--final_fit", "false"]
    main([*command, "--shard", "2/2"])
    assert not (tmp_path / "metrics.json").exists()
    main([*command, "--shard", "1/2"])
    assert read_metrics(tmp_path) == read_metrics(finished)
    assert not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.slow
def test_one_outlet_a_fold_tests_each_alone(corpus_file, tmp_path):
    cross_validate(corpus_file, options=OWN, out=tmp_path, folds=16, final_fit=False)
    pooled = pd.read_parquet(tmp_path / "test/predictions.parquet")
    assert list(pooled.groupby("fold")["site"].nunique()) == [1] * 16


@pytest.mark.slow
def test_folds_and_the_final_fit_run_under_ddp(recipe, tmp_path):
    short = ["--trainer.max_epochs", "1", "--folds", "2", "--out", str(tmp_path), *ON_CPU, *NO_WANDB]
    main(["crossval", *recipe, "--config", "ddp.yaml", *short])
    assert pd.read_parquet(tmp_path / "test/predictions.parquet")["id"].nunique() == 640
    assert read_metrics(tmp_path)["test/articles"] == 640
    assert json.loads((tmp_path / "hardware.json").read_text())["processes"] == 2


def test_python_takes_a_dataframe_and_the_users_own_module(articles, tmp_path):
    frame = articles.to_pandas().rename(columns={"site": "who"})
    frame.loc[:9, "who"] = None
    found = cross_validate(frame, options=OWN | {"data.columns.site": "who"}, out=tmp_path, folds=2)
    assert found.metrics["test/articles"] == 470
    assert found.metrics["seen/balanced_accuracy"] > 0.6
    assert list(found.comparison.scores["system"]) == ["BagOfWords", "tuned TF-IDF"]
    assert "left out 10 articles without a site" in str(found)
    fold = next(tmp_path.glob("folds/runs/model/*/*fold0*/"))
    assert "val" in read_manifest(fold)["parts"]
    assert yaml.safe_load((fold / "config.yaml").read_text())["best"]["monitor"] == "val/balanced_accuracy"
    assert len(read_manifest(tmp_path)["parts"]["train"]["sites"]) == 16
    printed = shlex.split(re.search("lightning-unreliable predict (.*) PATH", str(found))[1])
    frame.to_parquet(tmp_path / "new.parquet")
    scored = run("predict", tmp_path / "new", *printed, tmp_path / "new.parquet")
    assert len(pd.read_parquet(scored / "predict/predictions.parquet")) == 480


def test_a_failed_fold_leaves_no_number_and_the_options_can_then_be_mended(corpus_file, tmp_path):
    folds = {"out": tmp_path, "folds": 2, "final_fit": False}
    with pytest.raises(FoldsFailed, match=r"2 of the fits failed.*learning rate"):
        cross_validate(corpus_file, options=OWN | {"model.rate": -1}, **folds)
    assert not (tmp_path / "metrics.json").exists()
    assert cross_validate(corpus_file, options=OWN, **folds).metrics["test/articles"] == 480


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--folds", "17"], "16 outlets"),
        (["--folds", "1"], "from 2"),
        (["--folds", "many"], "folds"),
        (["--fold", "2"], "--fold"),
        (["--run_dir", "elsewhere"], "single fit"),
        (["--data", "tests.faults.SlowOnSecondNode"], "draws a site split"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(frozen, tmp_path, capsys, args, message):
    with pytest.raises(SystemExit, match="2"):
        main(["crossval", *frozen, "--out", str(tmp_path / "out"), *args])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_option_that_every_fold_refuses_is_bad_input(frozen, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(
            [
                "crossval",
                *frozen,
                "--model.layer",
                "9",
                "--folds",
                "2",
                "--final_fit",
                "false",
                f"--out={tmp_path}",
            ]
        )
    assert "layer" in capsys.readouterr().err.splitlines()[-1]


def test_the_config_of_a_run_under_another_split_can_be_cross_validated(frozen, finished, tmp_path, caplog):
    single = run("fit", tmp_path / "run", *frozen, "--data.balance", "false")
    args = ["--config", str(single / "config.yaml"), "--folds", "3", "--final_fit", "false"]
    main(["crossval", *args, "--out", str(tmp_path / "out")])
    assert "no use for balance" in caplog.text
    assert_same_predictions(tmp_path / "out", finished)


def test_a_folder_of_other_files_is_left_alone(frozen, tmp_path, capsys):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        main(["crossval", *frozen, "--out", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["metrics.json"]


def test_a_trial_of_a_sweep_is_one_run_with_a_val_score_in_a_folder_of_its_own(frozen, tmp_path, monkeypatch):
    import wandb

    wandb.teardown()
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    trial = [
        "--wandb.mode=offline",
        "--folds=2",
        "--final_fit=False",
        "--model.c=None",
        "--data.seen_size=None",
    ]
    main(["crossval", *frozen, f"--out={tmp_path}", *trial])
    wandb.teardown()
    (folder,), (logged,) = tmp_path.iterdir(), offline_runs(tmp_path)
    assert logged.latest["val/balanced_accuracy"] == read_metrics(folder)["val/balanced_accuracy"]
    assert json.loads((folder / "folds/study.json").read_text())["models"]["model"]["options"]["c"] is None


@pytest.mark.parametrize("command", ["test", "validate"])
def test_the_fit_on_all_sites_has_nothing_to_be_tested_on(finished, command, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run(command, tmp_path / "run", "--ckpt_path", finished, *NO_WANDB)
    assert "trained on all sites" in capsys.readouterr().err


def test_a_run_of_a_pruned_table_says_how_to_give_it_again(articles, tiny_roberta, tmp_path, capsys):
    options = {"model.encoder": tiny_roberta, "model.max_length": 16, "wandb.mode": "disabled"}
    frame, out = articles.to_pandas()[1:], tmp_path / "out"
    cross_validate(frame, "frozen.yaml", options, out=out, folds=2, final_fit=False, keep_checkpoints=True)
    fold = next(out.glob("folds/runs/model/*/*/"))
    shutil.rmtree(
        Path(yaml.safe_load((fold / "config.yaml").read_text())["data"]["init_args"]["path"]).parent
    )
    with pytest.raises(SystemExit):
        run("test", tmp_path / "refused", "--ckpt_path", fold, *NO_WANDB)
    assert "given in memory" in capsys.readouterr().err
    frame.to_parquet(tmp_path / "same.parquet")
    again = run(
        "test", tmp_path / "again", "--ckpt_path", fold, "--data.path", tmp_path / "same.parquet", *NO_WANDB
    )
    assert_same_predictions(again, fold, ["test"], atol=1e-6)
