import json
from pathlib import Path

import pandas as pd
import pytest
import wandb

from lightning_unreliable.results import read_metrics
from lightning_unreliable.tracking import WandbOptions, start_run
from tests.offline_wandb import offline_runs
from tests.running import run

BRIEF = ["--trainer.max_steps", "2", "--distances.enabled", "false"]


@pytest.fixture(scope="module")
def logged(recipe, tmp_path_factory):
    folder = run("fit", tmp_path_factory.mktemp("logged"), *recipe, "--trainer.max_epochs", "2")
    (wandb_run,) = offline_runs(folder)
    return folder, wandb_run


def test_wandb_has_the_metrics_of_metrics_json(logged):
    folder, wandb_run = logged
    metrics = read_metrics(folder)
    assert {name: wandb_run.summary[name] for name in metrics} == metrics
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


def test_a_run_is_whole_in_a_relative_folder_after_a_change_of_directory(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name / "out").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        with start_run(WandbOptions(mode="offline"), Path("out")) as started:
            started.log({"name": name})
    wandb.teardown()
    for name in ("first", "second"):
        assert [found.latest["name"] for found in offline_runs(tmp_path / name)] == [name]
