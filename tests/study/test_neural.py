"""The cells that are runs of `fit`."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from huggingface_hub import constants
from scipy.stats import spearmanr

from lightning_unreliable.cli import main
from lightning_unreliable.study import Results
from lightning_unreliable.study.similarity import similarity_tables
from tests.offline_wandb import offline_runs
from tests.running import assert_same_predictions, run, srun, torchrun

FIT = {"trainer.max_epochs": 2, "trainer.accelerator": "cpu", "trainer.enable_progress_bar": False}


@pytest.fixture(scope="module")
def neural(study, tiny_roberta):
    def start(out, *more, status=0, **options):
        fit = ["--model.encoder", tiny_roberta, "--fit.options", json.dumps(FIT | options)]
        return study(out, "--models", "[title]", "--seeds", "[1]", *fit, *more, status=status)

    return start


@pytest.fixture(scope="module")
def plain_fit(corpus_file, tiny_roberta, tmp_path_factory):
    args = ["--data.path", corpus_file, "--model.encoder", tiny_roberta, "--trainer.max_epochs", 2]
    folder = tmp_path_factory.mktemp("plain") / "run"
    return run(
        "fit",
        folder,
        "--config",
        "site_split.yaml",
        *args,
        "--seed_everything",
        1,
        "--wandb.mode",
        "disabled",
    )


def test_a_cell_is_the_fit_that_the_user_would_get_and_transfer_can_be_added_later(
    neural, plain_fit, corpus_file, tmp_path
):
    runs = neural(tmp_path, "--models", "[probe, frozen, title]")
    cell = tmp_path / runs["folder"][2]
    assert_same_predictions(cell, plain_fit)
    assert [path.name for path in (cell / "checkpoints").iterdir()] == ["best.ckpt"]
    only_one_has = runs.iloc[0].dropna().keys().symmetric_difference(runs.iloc[2].dropna().keys())
    assert only_one_has.str.contains("similarity|coral|cosine|emd|l2|mmd").all()

    fitted = (cell / "metrics.json").stat().st_mtime_ns
    later = neural(
        tmp_path, "--models", "[probe, frozen, title]", "--transfer", f"{{own: {{path: {corpus_file}}}}}"
    )
    assert (cell / "metrics.json").stat().st_mtime_ns == fitted
    assert list(later["transfer/own/articles"]) == [480] * 3
    results = Results(tmp_path)
    for model in ("probe", "frozen", "title"):
        test, whole = (
            results.predictions(model, "site", part)[1].to_pandas() for part in ("test", "transfer/own")
        )
        joined = test.merge(whole, on="id")
        assert len(joined) == len(test)
        assert (joined["prediction_x"] == joined["prediction_y"]).all()


def test_table_8_sets_the_probes_accuracy_against_the_frozen_encoders_distances(neural, tmp_path):
    runs = neural(tmp_path, "--models", "[probe, frozen]", "--seeds", "2", **{"distances.metrics": ["l2"]})
    probe, frozen = (
        [
            pd.read_parquet(tmp_path / folder / "test" / name)
            for folder in runs.query("model == @model")["folder"]
        ]
        for model, name in (("probe", "sites.parquet"), ("frozen", "similarity.parquet"))
    )
    seeds = [scores.merge(sites, on="site") for scores, sites in zip(frozen, probe, strict=True)]
    sites = pd.concat(seeds).groupby("site")[["l2", "accuracy"]].mean()
    own, neutral = similarity_tables(Results(tmp_path))
    assert own.rows[0][2].text.startswith(f"{runs['test/similarity_l2_top_mean'].mean():.2f}")
    assert neutral.rows[0][4].text == f"{spearmanr(sites['l2'], sites['accuracy']).statistic:z.2f}"


def test_an_interrupted_cell_goes_on_from_its_checkpoint(neural, plain_fit, tmp_path):
    # The run has 14 steps or so, and a run that started anew would be stopped again.
    stop = {"trainer.callbacks": [{"class_path": "tests.faults.Signal", "init_args": {"at": 10}}]}
    assert neural(tmp_path, status=143, **stop) is None
    assert list(Results(tmp_path).status.values()) == ["started"]
    assert_same_predictions(tmp_path / neural(tmp_path, **stop)["folder"][0], plain_fit)


def test_a_cell_with_a_damaged_checkpoint_starts_anew(neural, plain_fit, tmp_path):
    cell = tmp_path / neural(tmp_path, "--shard", "2/2")["folder"][0]
    (cell / "checkpoints").mkdir(parents=True)
    (cell / "checkpoints/last.ckpt").write_text("cut short")
    neural(tmp_path, "--keep_checkpoints", "false")
    assert_same_predictions(cell, plain_fit)
    assert not list(cell.glob("checkpoints/*"))


def test_a_cell_can_use_ddp_within_a_slurm_job(neural, plain_fit, tmp_path, monkeypatch):
    for name, value in {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "study", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    cell = (
        tmp_path / neural(tmp_path, "--fit.configs", "[ddp.yaml]", **{"trainer.max_epochs": 1})["folder"][0]
    )
    assert json.loads((cell / "hardware.json").read_text())["processes"] == 2
    ours, theirs = (pd.read_parquet(folder / "test/predictions.parquet") for folder in (cell, plain_fit))
    assert list(ours["id"]) == list(theirs["id"])


def test_a_cells_folder_follows_what_changes_its_result_and_nothing_else(neural, tiny_roberta, tmp_path):
    def folder(*more, **options):
        return neural(tmp_path / "out", "--shard", "2/2", *more, **options)["folder"][0]

    copy = shutil.copytree(tiny_roberta, tmp_path / "encoder")
    usual = folder()
    assert folder("--model.encoder", copy, **{"data.num_workers": 2, "trainer.devices": 2}) == usual
    assert folder(**{"data.batch_size": 16}) != usual
    recipe = {"configs": ["site_split.yaml"], "options": {"model": {"max_length": 128}}}
    assert folder("--recipes", json.dumps({"title": recipe}), **{"model.max_length": 64}) == usual
    (copy / "config.json").write_text("{}")
    assert folder("--model.encoder", copy) != usual


@pytest.mark.parametrize(
    ("options", "message"), [({"model.learning_rat": 1}, "learning_rat"), ({"data.balance": False}, "share")]
)
def test_a_bad_recipe_is_refused_before_any_cell_runs(neural, tmp_path, capsys, options, message):
    neural(tmp_path / "out", "--models", "[probe, title]", status=2, **options)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_list_of_values_gives_every_neural_model_a_variant_for_each(neural, tmp_path):
    vary = ["--fit.vary", "{model.learning_rate: [1.0e-5, 0.001]}", "--shard", "4/4"]
    runs = neural(tmp_path, "--models", "[probe, title]", *vary)
    assert list(runs["model"]) == ["probe", "title-1e-05", "title-0.001"]
    assert [own["options"].get("learning_rate") for own in Results(tmp_path).plan.models.values()] == [
        None,
        1e-5,
        1e-3,
    ]


def test_a_study_stays_on_one_revision_of_a_hub_encoder(neural, tiny_roberta, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository, (old, new) = tmp_path / "hub/models--someone--encoder", ("c" * 40, "d" * 40)
    (repository / "refs").mkdir(parents=True)

    def revisions(published, *more):
        shutil.copytree(tiny_roberta, repository / "snapshots" / published, dirs_exist_ok=True)
        (repository / "refs/main").write_text(published)
        runs = neural(
            tmp_path / "out", "--models", "[frozen_title]", "--model.encoder", "someone/encoder", *more
        )
        configs = [
            yaml.safe_load((tmp_path / "out" / own / "config.yaml").read_text()) for own in runs["folder"]
        ]
        return [config["model"]["init_args"]["revision"] for config in configs]

    assert revisions(old) == [old]
    assert revisions(new, "--seeds", "[1, 2]") == [old, old]
    assert revisions(new, "--model.revision", new) == [new]


def test_shards_under_a_launcher_stay_separate_and_each_logs_its_runs(study_args, tiny_roberta, tmp_path):
    """The variables are read when Lightning is imported, so this takes a new process."""
    grid = ["--models", "[frozen_title]", "--model.encoder", tiny_roberta, "--wandb.mode", "offline"]
    command = [sys.executable, "-m", "lightning_unreliable", *study_args(tmp_path, *grid, "--shard", "2/2")]
    variables = os.environ | srun(1, 2) | torchrun(1, 2)
    subprocess.run(command, env=variables, check=True, timeout=120, capture_output=True)
    assert list(Results(tmp_path).status.values()) == ["to do", "done"]
    (logged,) = offline_runs(tmp_path)
    assert logged.latest["test/accuracy"] == pytest.approx(Results(tmp_path).runs["test/accuracy"][1])


def test_a_signal_that_reaches_only_a_cells_own_process_stops_the_study(neural, tmp_path):
    stop = {"trainer.callbacks": [{"class_path": "tests.faults.Signal", "init_args": {"hook": "test"}}]}
    assert neural(tmp_path, "--isolate", "true", "--seeds", "2", status=143, **stop) is None
    assert list(Results(tmp_path).status.values()) == ["started", "to do"]


def test_a_single_run_has_the_month_word_and_size_analyses(plain_fit, tmp_path):
    folder = shutil.copytree(plain_fit, tmp_path / "run")
    main(["study", "--analyse", str(folder)])
    assert {"months.md", "words-test-wrong.md", "articles-needed.md"} <= {
        path.name for path in folder.glob("tables/*")
    }
    accuracy = json.loads((folder / "metrics.json").read_text())["test/accuracy"]
    assert f"is {accuracy:.0%}." in (folder / "report.html").read_text()
