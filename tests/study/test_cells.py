"""What a study runs, skips and refuses. The cells here are probes, which take milliseconds."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

from lightning_unreliable import read_corpus, split_corpus
from lightning_unreliable.cli import main
from lightning_unreliable.grid import Cell
from lightning_unreliable.probes import Probes
from lightning_unreliable.study import DataOptions, Recipe, Results, StudyOptions, run_study, runner
from lightning_unreliable.tracking import WandbOptions


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*/*/metrics.json")}


def test_results_and_differences_are_those_of_scikit_learn_on_each_seeds_split(study, corpus_file, tmp_path):
    recipes = {"loose": {"probe": "logistic", "options": {"c": 30}}}
    runs = study(tmp_path, "--models+", "loose", "--recipes", json.dumps(recipes), "--seeds", "[3, 8]")
    corpus, expected = read_corpus(corpus_file), {}
    for seed in (3, 8):
        train, test = (
            split_corpus(corpus, "site", seed).table(corpus, part).to_pandas() for part in ("train", "test")
        )
        for model, c in (("probe", 1), ("loose", 30)):
            pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(alpha=1 / c, tol=1e-8))
            expected[model, seed] = pipeline.fit(train["title"], train["label"]).score(
                test["title"], test["label"]
            )
    found = runs.set_index(["model", "seed"])["test/accuracy"]
    assert found.to_dict() == pytest.approx(expected, abs=0.011)
    difference = pd.read_parquet(tmp_path / "differences.parquet").iloc[0]
    assert list(difference[["model", "reference", "level"]]) == ["loose", "probe", "article"]
    assert difference["mean"] == pytest.approx((found["loose"] - found["probe"]).mean())


def test_a_study_runs_from_python_on_a_dataframe_with_a_model_for_each_value(study, articles, tmp_path):
    recipe = Recipe(probe="logistic", vary={"c": [0.5, 30], "input": ["pair"]})
    data = DataOptions(path=articles.to_pandas())
    options = StudyOptions(data=data, models=["own"], recipes={"own": recipe}, strategies=["site"], seeds=1)
    results = run_study(options, tmp_path / "python", wandb=WandbOptions(mode="disabled"), report=False)
    assert results.models == ["own-0.5-pair", "own-30-pair"]
    single = study(
        tmp_path / "command", "--recipes", "{probe: {probe: logistic, options: {c: 30, input: pair}}}"
    )
    metrics = results.runs.filter(like="test/")
    pd.testing.assert_series_equal(metrics.iloc[1], single.filter(like="test/").iloc[0], check_names=False)
    assert metrics["test/calibration_error"].nunique() == 2


def test_one_seed_has_the_interval_of_its_run(study, tmp_path):
    run = study(tmp_path, "--seeds", "1").iloc[0]
    for metric in ("accuracy", "site_accuracy"):
        found = Results(tmp_path).accuracy("probe", "site", "test", metric).named(f"test/{metric}")
        assert found == run[list(found)].to_dict()
        assert len(found) == 3


def test_site_folds_are_pooled_by_seed_and_a_seed_counts_once_all_its_folds_are_done(study, tmp_path):
    grid = ["--strategies", "[site_fold]", "--data.folds", "3", "--models", "[tfidf]"]
    runs = study(tmp_path, *grid)
    assert runs[["seed", "fold"]].to_numpy().tolist() == [
        [seed, fold] for seed in (0, 1) for fold in range(3)
    ]
    assert "val/accuracy" not in runs
    seeds = [
        pd.concat(pd.read_parquet(tmp_path / folder / "test/predictions.parquet") for folder in own["folder"])
        for _, own in runs.groupby("seed")
    ]
    assert [own["id"].nunique() for own in seeds] == [480, 480]
    expected = [balanced_accuracy_score(own["label"], own["prediction"]) for own in seeds]
    assert Results(tmp_path).accuracy("tfidf", "site_fold").mean == pytest.approx(sum(expected) / 2)
    (tmp_path / runs["folder"][5] / "metrics.json").unlink()
    assert Results(tmp_path).accuracy("tfidf", "site_fold").mean == pytest.approx(expected[0])
    assert study(tmp_path, *grid, "--part", "val", "--seeds", "1")["val/accuracy"].notna().all()


def test_a_signal_stops_the_study_and_fails_no_cell_even_if_a_library_turns_it_into_an_error(
    study, tmp_path, monkeypatch
):
    def fit_logistic(*args):
        try:
            signal.raise_signal(signal.SIGTERM)
        except SystemExit as stop:
            raise RuntimeError("interrupted") from stop

    monkeypatch.setattr(Probes, "fit_logistic", fit_logistic)
    assert study(tmp_path, status=143) is None
    assert list(Results(tmp_path).status.values()) == ["to do", "to do"]


def test_a_second_call_runs_only_the_new_cells_even_in_a_moved_folder(study, tmp_path):
    study(tmp_path / "old")
    out = (tmp_path / "old").rename(tmp_path / "new")
    before = stamps(out)
    runs = study(out, "--seeds", "3", "--data.gap_days", "2")  # no option of the site split
    assert list(runs["status"]) == ["done"] * 3
    assert len(stamps(out)) == 3
    assert before.items() <= stamps(out).items()


def test_a_forgotten_path_does_not_put_the_demo_over_a_study(study, tmp_path, capsys):
    before = study(tmp_path)
    pd.testing.assert_frame_equal(study(tmp_path, "--data.path", "demo", status=2), before)
    assert "the demo corpus would replace" in capsys.readouterr().err


def test_results_of_other_options_are_gone_before_the_new_runs_start(study, tmp_path, monkeypatch):
    study(tmp_path)
    monkeypatch.setattr(runner.Runner, "run", lambda self: sys.exit(130))
    assert study(tmp_path, "--data.balance", "false", status=130) is None
    assert not (tmp_path / "differences.parquet").exists()


@pytest.mark.parametrize("change", ["a title", "the split", "the recipe"])
def test_a_change_reuses_no_run_and_loses_none(study, articles, tmp_path, change):
    out, path = tmp_path / "out", tmp_path / "news.parquet"
    pq.write_table(articles, path)
    first = study(out, "--data.path", path, "--seeds", "1")
    more = {
        "a title": [],
        "the split": ["--data.balance", "false"],
        "the recipe": ["--recipes", "{probe: {probe: logistic, options: {c: 2}}}"],
    }[change]
    if not more:
        pq.write_table(
            articles.set_column(1, "title", pa.array(["Else", *articles["title"].to_pylist()[1:]])), path
        )
    second = study(out, "--data.path", path, "--seeds", "1", *more)
    assert first["folder"][0] != second["folder"][0]
    assert len(stamps(out)) == 2


@pytest.mark.parametrize("name", ["metrics.json", "test/predictions.parquet"])
def test_a_run_with_a_damaged_file_is_run_again(study, tmp_path, name):
    first = study(tmp_path, "--seeds", "1")
    (tmp_path / first["folder"][0] / name).write_text("{")
    assert Results(tmp_path).waiting == 1
    assert study(tmp_path, "--seeds", "1")["test/accuracy"][0] == first["test/accuracy"][0]


def test_a_failed_cell_is_shown_and_retried_while_the_others_go_on(study, tmp_path, monkeypatch, capsys):
    def fit_logistic(probes, split, options, fit=Probes.fit_logistic):
        return 1 / 0 if split.manifest["seed"] == 0 else fit(probes, split, options)

    with monkeypatch.context() as patch:
        patch.setattr(Probes, "fit_logistic", fit_logistic)
        runs = study(tmp_path, status=1)
    assert list(runs["status"]) == ["failed", "done"]
    assert "Traceback" in (tmp_path / f"{runs['folder'][0]}.log").read_text()
    printed = capsys.readouterr().out
    assert "FAILED: probe/site/0. ZeroDivisionError" in printed
    assert "1 of 2 seeds" in printed
    assert list(study(tmp_path)["status"]) == ["done", "done"]


def test_a_strategy_that_the_corpus_cannot_have_fails_its_cells_alone(study, articles, tmp_path):
    pq.write_table(articles.drop_columns("date"), path := tmp_path / "undated.parquet")
    runs = study(
        tmp_path / "out", "--data.path", path, "--strategies", "[time, site]", "--seeds", "1", status=1
    )
    assert list(runs["status"]) == ["failed", "done"]
    assert "no article has a date" in runs["error"][0]


def test_a_dry_run_lists_the_cells_and_writes_nothing(study, tmp_path, capsys):
    study(tmp_path / "out", "--dry-run")
    assert not list(tmp_path.iterdir())
    study(tmp_path / "out", "--seeds", "1")
    capsys.readouterr()
    study(tmp_path / "out", "--dry-run")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[1:3] == [["probe", "site", "0", "done"], ["probe", "site", "1", "to", "do"]]


def test_two_shards_at_once_give_the_results_of_one_process(study, study_args, tmp_path):
    grid = ["--models", "[majority, probe]", "--seeds", "3"]
    commands = [study_args(tmp_path / "shared", *grid, "--shard", f"{index}/2") for index in (1, 2)]
    program = [sys.executable, "-m", "lightning_unreliable"]
    shards = [subprocess.Popen([*program, *args], stderr=subprocess.PIPE, text=True) for args in commands]
    for shard in shards:
        assert "3 are to run" in shard.communicate()[1]
        assert shard.returncode == 0
    together, alone = pd.read_parquet(tmp_path / "shared/results.parquet"), study(tmp_path / "alone", *grid)
    pd.testing.assert_frame_equal(together.drop(columns="seconds"), alone.drop(columns="seconds"))


def test_a_cell_that_another_process_holds_is_left_to_it(study, tmp_path):
    study(tmp_path, "--shard", "1/2")
    plan = Results(tmp_path).plan
    with plan.lock(plan.cells[1].path):
        assert list(study(tmp_path)["status"]) == ["done", "to do"]


def test_choosing_on_val_prints_nothing_of_test(study, tmp_path, capsys):
    study(tmp_path, "--models+", "majority", "--part", "val")
    printed = capsys.readouterr().out.replace(str(tmp_path), "")
    assert "from TF-IDF on titles, on the validation set" in printed
    assert "test" not in printed


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--models", "[prob]"], "There is no model prob"),
        (["--models", "[probe, probe]"], "none twice"),
        (["--strategies", "[sites]"], "There is no strategy 'sites'"),
        (["--seeds", "0"], "--seeds must be"),
        (["--seeds", "[-1]"], "0 or more"),
        (["--shard", "0/2"], "I from 1 to N"),
        (["--reference", "title"], "--reference must be one of probe"),
        (["--recipes", "{../x: {probe: logistic}}"], "cannot name a folder"),
        (["--recipes", "{probe: {probe: logistic, options: {C: 2}}}"], "has no option C"),
        (["--recipes", "{probe: {probe: logistic, strategies: [time]}}"], "none of --strategies"),
        (["--recipes", "{probe: {probe: logistic, options: {c: [1, 2]}}}"], "list them under vary"),
        (["--recipes", "{probe: {probe: logistic, vary: {c: []}}}"], "from 1 to 200"),
        (["--data.fold", "1"], "every fold"),
        (["--transfer", "{other: {date_order: day_first}}"], "path"),
        (["--transfer", "{other: {path: demo, label_map: {reliable: a, unreliable: b}}}"], "shares no class"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(study, tmp_path, capsys, args, message):
    study(tmp_path / "out", *args, status=2)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_or_of_a_later_release_is_left_alone(study, tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    study(tmp_path, status=2)
    assert "no study" in capsys.readouterr().err
    (tmp_path / "study.json").write_text('{"format_version": 99}')
    study(tmp_path, status=2)
    assert "Upgrade" in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 2


def test_the_slurm_script_runs_its_share_of_the_cells(study_args, tmp_path):
    script = Path(__file__).parents[2] / "docs" / "study.sbatch"
    (program := tmp_path / "srun").write_text('#!/bin/sh\nshift\nprintf "%s\\n" "$@"\n')
    program.chmod(0o700)
    task = {"SLURM_ARRAY_TASK_ID": "2", "SLURM_ARRAY_TASK_COUNT": "2", "PATH": f"{tmp_path}:{os.defpath}"}
    command = ["bash", script, *study_args(tmp_path / "my study")[1:]]
    main(subprocess.run(command, env=task, capture_output=True, text=True, check=True).stdout.splitlines())
    assert list(Results(tmp_path / "my study").status.values()) == ["to do", "done"]


def test_the_time_left_ignores_the_cell_that_filled_the_caches():
    clock, cell = runner.Clock(), Cell("frozen", "site", 0)
    clock.add(cell, 700)
    assert clock.left([cell] * 10) == ""
    clock.add(cell, 3)
    assert clock.left([cell] * 10) == "; about 0:00:30 left"
