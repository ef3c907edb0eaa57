"""Runs are logged offline. The dashboard is saved to a stand-in for W&B's server on loopback."""

import json

import pytest
import wandb

from lightning_unreliable.cli import main
from lightning_unreliable.study import Results
from tests.offline_wandb import offline_runs
from tests.wandb_server import ENTITY, WandbServer, sync

LOGGED = ["--wandb.mode", "null", "--wandb.project", "news", "--report", "true", "--seeds", "1"]


@pytest.fixture
def server(monkeypatch):
    """Logs the user in to the stand-in."""
    wandb.teardown()
    with WandbServer() as stand_in, monkeypatch.context() as patch:
        for name, value in stand_in.environment.items():
            patch.setenv(name, value)
        yield stand_in
        wandb.teardown()


def grids(report):
    return [
        block["metadata"] for block in json.loads(report["spec"])["blocks"] if block["type"] == "panel-grid"
    ]


def filters(grid):
    return [own["value"] for own in grid["runSets"][0]["filters"]["filters"]]


@pytest.fixture(scope="module")
def logged(study, tiny_roberta, tmp_path_factory):
    """An offline study, its W&B runs by name, and its arguments."""
    out = tmp_path_factory.mktemp("logged") / 'c=1 <it\'s> "my" study \u00e9'
    args = [*LOGGED, "--models", "[probe, frozen_title]", "--model.encoder", tiny_roberta]
    study(out, *args)
    wandb.teardown()  # its helper process writes the last records
    return out, {run.info.display_name: run for run in offline_runs(out)}, args


def test_each_cell_is_a_run_of_one_group_and_the_summary_has_the_tables_and_figures(logged, articles):
    out, runs, _ = logged
    results = Results(out)
    assert [run.info.run_group for run in runs.values()] == [results.plan.group] * 3
    for cell, accuracy in zip(results.plan.cells, results.runs["test/accuracy"], strict=True):
        run = runs[f"{cell.model}-site-seed0"]
        assert (
            run.config.items()
            >= {"model": cell.model, "strategy": "site", "seed": 0, "cell": cell.digest}.items()
        )
        assert run.latest["test/accuracy"] == pytest.approx(accuracy)
    summary = runs["summary"]
    assert [row["test/accuracy"] for row in summary.table("results")] == list(results.runs["test/accuracy"])
    assert summary.table("tables/accuracy-test-article")[0]["model"] == "TF-IDF on titles"
    assert {"report.path", "figures/site-size-probe.path"} <= summary.latest.keys()
    assert not any(summary.contains(title) for title in articles["title"].to_pylist()[::10])


def test_a_second_call_logs_nothing_and_its_sync_command_uploads_every_run(
    logged, study, capsys, monkeypatch
):
    out, runs, args = logged
    monkeypatch.chdir(out.parent)  # where the command leaves its own log
    study(out, *args)
    with WandbServer() as stand_in:
        sync(capsys.readouterr().out, stand_in.environment)
    assert stand_in.runs.keys() == {run.info.run_id for run in runs.values()}


def test_finished_cells_are_logged_once_to_each_project_that_lacks_them(study, tmp_path):
    options = [*LOGGED, "--strategies", "[site, site_fold]", "--data.folds", "2"]
    study(tmp_path, *options, "--wandb.mode", "disabled", "--report", "false")
    for project in ("first", "first", "second"):
        results = study(tmp_path, *options, "--wandb.project", project)
    wandb.teardown()
    runs = offline_runs(tmp_path)
    names = ["probe-site-seed0", "probe-site_fold-seed0", "summary"]
    assert sorted((run.info.project, run.info.display_name) for run in runs) == [
        (project, name) for project in ("first", "second") for name in names
    ]
    scores = {run.latest["test/accuracy"] for run in runs if run.info.display_name == names[0]}
    assert scores == {results["test/accuracy"][0]}


def test_the_dashboard_groups_the_studys_runs_whatever_its_folder_and_is_updated_in_place(
    logged, server, capsys
):
    out, runs, _ = logged
    server.query("upsertBucket", {"name": "synced", "project": "news"})
    for _ in range(2):
        main(["dashboard", str(out)])
    assert f"/{ENTITY}/news/reports/" in capsys.readouterr().out
    assert [saved["id"] for saved in server.reports] == [None, "report"]
    scores, _, summary = grids(server.reports[0])
    plan = Results(out).plan
    assert plan.group.startswith(out.name)
    assert filters(scores) == [plan.group, [cell.digest for cell in plan.cells]]
    assert [key["name"] for key in scores["runSets"][0]["grouping"]] == ["strategy.value", "model.value"]
    bar = scores["panelBankSectionConfig"]["panels"][0]["config"]
    assert (bar["metrics"], bar["groupAgg"], bar["groupArea"]) == (["test/accuracy"], "mean", "stddev")
    assert filters(summary) == [runs["summary"].info.run_id]


def test_a_project_that_was_not_synced_is_a_clear_error(logged, server, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["dashboard", str(logged[0]), "--project", "other"])
    assert "Sync the study's runs first" in capsys.readouterr().err
    assert not server.reports


def test_an_online_study_saves_a_dashboard_that_compares_pooled_folds_with_other_splits(
    study, server, tmp_path, capsys
):
    study(tmp_path, *LOGGED, "--strategies", "[site, site_fold]", "--data.folds", "2")
    assert "W&B dashboard: http://127.0.0.1" in capsys.readouterr().out
    scores = grids(server.reports[0])[0]
    assert scores["panelBankSectionConfig"]["panels"][0]["config"]["metrics"] == ["test/balanced_accuracy"]
    shown = {
        run.config["strategy"]: run.summary["test/balanced_accuracy"]
        for run in server.runs.values()
        if run.config.get("cell") in filters(scores)[1]
    }
    results = Results(tmp_path)
    assert shown == pytest.approx({own: results.accuracy("probe", own).mean for own in ("site", "site_fold")})


def test_the_dashboard_asks_for_a_login_without_a_prompt(logged, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["dashboard", str(logged[0])])
    assert "wandb login" in capsys.readouterr().err
