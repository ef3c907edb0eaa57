"""Runs are logged offline. The dashboard is saved to a stand-in for W&B's server on loopback."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import wandb

from lightning_unreliable.cli import main
from lightning_unreliable.study import Results
from tests.offline_wandb import offline_runs

OFFLINE = ["--wandb.mode", "offline", "--wandb.project", "news", "--report", "true", "--seeds", "1"]


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        query, variables = request["query"], request.get("variables") or {}
        page = {"edges": [], "pageInfo": {"endCursor": None, "hasNextPage": False}}
        project = {"id": "p", "internalId": "p", "name": "news", "entityName": "team"}
        viewer = {
            "id": "u",
            "entity": "team",
            "username": "user",
            "name": "user",
            "email": None,
            "flags": None,
        }
        data = {"viewer": viewer | {"admin": False, "deletedAt": None, "teams": page, "apiKeys": page}}
        if "upsertView" in query:
            self.server.saved.append(variables)
            view = {"id": "view1", "name": variables["name"], "spec": variables["spec"], "project": project}
            data = {"upsertView": {"view": view}}
        elif "ProjectInternalId" in query:
            data = {"project": project if variables["projectName"] == "news" else None}
        elif "models(" in query:
            node = project | {"createdAt": "2020-01-01T00:00:00", "isBenchmark": False, "user": None}
            data = {"models": page | {"edges": [{"node": node}]}}
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """Logs the user in to the stand-in, and gives the list of the reports that it was sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as stand_in:
        stand_in.saved = []
        threading.Thread(target=stand_in.serve_forever, args=(0.01,)).start()
        wandb.teardown()
        with monkeypatch.context() as patch:
            patch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{stand_in.server_port}")
            patch.setenv("WANDB_API_KEY", "0" * 40)
            yield stand_in.saved
        wandb.teardown()
        stand_in.shutdown()


@pytest.fixture(scope="module")
def logged(study, tiny_roberta, tmp_path_factory):
    """An offline study, its W&B runs by name, and its arguments."""
    out = tmp_path_factory.mktemp("logged") / "my study"
    args = [*OFFLINE, "--models", "[probe, frozen_title]", "--model.encoder", tiny_roberta]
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
        assert run.latest["test/accuracy"] == accuracy
    summary = runs["summary"]
    assert [row["test/accuracy"] for row in summary.table("results")] == list(results.runs["test/accuracy"])
    assert summary.table("tables/accuracy-test-article")[0]["model"] == "probe"
    assert {"report.path", "figures/site-size-probe.path"} <= summary.latest.keys()
    assert not any(summary.contains(title) for title in articles["title"].to_pylist()[::10])


def test_a_second_call_logs_nothing_and_its_sync_command_names_every_run(logged, study, capsys):
    out, _, args = logged
    study(out, *args)
    pattern = re.search("wandb sync (.*)", capsys.readouterr().out)[1]
    named = subprocess.run(["sh", "-c", f"ls -d {pattern}"], capture_output=True, text=True, check=True)
    assert len(named.stdout.splitlines()) == 3


def test_the_dashboard_groups_the_studys_runs_and_is_updated_in_place(logged, server, capsys):
    out, runs, _ = logged
    for _ in range(2):
        main(["dashboard", str(out)])
    assert "/team/news/reports/" in capsys.readouterr().out
    assert [saved["id"] for saved in server] == [None, "view1"]
    grids = [
        block["metadata"]
        for block in json.loads(server[0]["spec"])["blocks"]
        if block["type"] == "panel-grid"
    ]
    seeds, summary = grids[0]["runSets"][0], grids[-1]["runSets"][0]
    plan = Results(out).plan
    assert [own["value"] for own in seeds["filters"]["filters"]] == [
        plan.group,
        [cell.digest for cell in plan.cells],
    ]
    assert [key["name"] for key in seeds["grouping"]] == ["strategy.value", "model.value"]
    bar = grids[0]["panelBankSectionConfig"]["panels"][0]["config"]
    assert (bar["metrics"], bar["groupAgg"], bar["groupArea"]) == (["test/accuracy"], "mean", "stddev")
    assert [own["value"] for own in summary["filters"]["filters"]] == [runs["summary"].info.run_id]


def test_a_project_that_was_not_synced_is_a_clear_error(logged, server, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["dashboard", str(logged[0]), "--project", "other"])
    assert "Sync the study's runs first" in capsys.readouterr().err
    assert not server


def test_a_study_that_is_online_saves_its_dashboard_itself(study, server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(wandb.Run, "offline", False)  # the stand-in takes no runs
    study(tmp_path, *OFFLINE, "--models", "[majority]")
    assert len(server) == 1
    assert "W&B dashboard: http://127.0.0.1" in capsys.readouterr().out


def test_the_dashboard_asks_for_a_login_without_a_prompt(logged, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["dashboard", str(logged[0])])
    assert "wandb login" in capsys.readouterr().err
