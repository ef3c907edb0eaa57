import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
import wandb

from lightning_unreliable.results import read_metrics
from lightning_unreliable.tracking import WandbOptions, start_run
from tests.offline_wandb import offline_runs
from tests.running import Job, free_port, run

BRIEF = ["--trainer.max_steps", "2", "--distances.enabled", "false"]


@pytest.fixture(scope="module")
def logged(recipe, tmp_path_factory):
    folder = run("fit", tmp_path_factory.mktemp("logged"), *recipe, "--trainer.max_epochs", "2")
    (wandb_run,) = offline_runs(folder)
    return folder, wandb_run


def test_wandb_has_the_metrics_of_metrics_json(logged):
    folder, wandb_run = logged
    metrics = read_metrics(folder)
    assert {name: wandb_run.latest[name] for name in metrics} == metrics
    assert {"train/loss", "train/accuracy", "val/loss"} <= wandb_run.latest.keys()
    assert wandb_run.exit_code == 0


def test_wandb_has_the_site_table_distances_confusion_and_projection(logged):
    folder, wandb_run = logged
    sites, distances, predictions = (
        pd.read_parquet(folder / f"test/{name}.parquet") for name in ("sites", "distances", "predictions")
    )
    assert [row["prediction"] for row in wandb_run.table("test/site_table")] == list(sites.prediction)
    assert [row["mmd"] for row in wandb_run.table("test/distances")] == list(distances.mmd)
    cells = {
        (row["Actual"], row["Predicted"]): row["nPredictions"]
        for row in wandb_run.table("test/confusion_table")
    }
    assert {cell: n for cell, n in cells.items() if n} == predictions.value_counts(
        ["label", "prediction"]
    ).to_dict()
    assert [row["id"] for row in wandb_run.table("test/projection")] == list(predictions.id)
    assert (wandb_run.folder / "files" / wandb_run.latest["test/projection_picture.path"]).exists()


def test_seeds_share_a_group_and_other_recipes_do_not(recipe, tmp_path, capsys):
    variants = ["--seed_everything", "1"], ["--seed_everything", "2"], ["--model.learning_rate", "1e-4"]
    folders = [
        run("fit", tmp_path / str(index), *recipe, *BRIEF, *args) for index, args in enumerate(variants)
    ]
    (first,), (second,), (other,) = map(offline_runs, folders)
    assert first.info.run_group == second.info.run_group != other.info.run_group
    assert first.info.run_id != second.info.run_id
    fingerprint = json.loads((folders[0] / "manifest.json").read_text())["corpus"]["fingerprint"]
    assert (second.config["seed"], second.config["strategy"], second.config["corpus_fingerprint"]) == (
        2,
        "site",
        fingerprint,
    )
    assert capsys.readouterr().out.count("wandb sync") == 3


def test_article_text_is_logged_only_when_asked(logged, recipe, small_corpus, tmp_path):
    folder, wandb_run = logged
    tested = pd.read_parquet(folder / "test/predictions.parquet").id
    titles = [
        title for title in pd.read_parquet(small_corpus).set_index("id").title[tested] if title.isascii()
    ]
    (asked,) = offline_runs(run("fit", tmp_path, *recipe, *BRIEF, "--wandb.upload_text", "true"))
    assert not any(wandb_run.contains(title) for title in titles[:5])
    assert all(asked.contains(title) for title in titles[:5])


def test_a_resumed_fit_continues_its_wandb_run(recipe, tmp_path):
    stop = json.dumps([{"class_path": "tests.faults.Signal", "init_args": {"at": 1}}])
    assert Job("fit", tmp_path / "run", *recipe, *BRIEF, "--trainer.callbacks", stop).wait() == [143]
    first, second = offline_runs(run("fit", tmp_path / "run", "--trainer.callbacks", "[]"))
    assert (first.info.run_id, first.exit_code, second.exit_code) == (second.info.run_id, 1, 0)


class Refusing(BaseHTTPRequestHandler):
    asked = False

    def do_POST(self):
        type(self).asked = True
        self.send_error(401)

    def log_message(self, *args):
        pass


@pytest.mark.parametrize("server", ["refuses", "is down"])
def test_a_logged_in_user_goes_online_and_keeps_the_run_if_that_fails(recipe, tmp_path, server):
    key, port = "a1" * 20, free_port()
    if server == "refuses":
        stand_in = ThreadingHTTPServer(("127.0.0.1", port), Refusing)
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
    account = {"WANDB_API_KEY": key, "WANDB_BASE_URL": f"http://127.0.0.1:{port}", "WANDB_INIT_TIMEOUT": "2"}
    job = Job("fit", tmp_path / "run", *recipe, *BRIEF, environment=account)
    job.succeed()
    if server == "refuses":
        stand_in.shutdown()
        assert Refusing.asked
    assert "logged offline" in job.log.read_text()
    assert any("test/accuracy" in wandb_run.latest for wandb_run in offline_runs(tmp_path))
    assert not any(
        key.encode() in path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()
    )


def test_a_run_is_whole_in_a_relative_folder_after_a_change_of_directory(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name / "out").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        with start_run(WandbOptions(mode="offline"), Path("out")) as started:
            started.log({"name": name})
    wandb.teardown()
    for name in ("first", "second"):
        assert [found.latest["name"] for found in offline_runs(tmp_path / name)] == [name]
