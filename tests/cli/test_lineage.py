"""An exported model remembers its training sites, so that they never pass for unseen ones."""

import json

import pandas as pd
import pytest

from lightning_unreliable.cli import main
from lightning_unreliable.models import load_classifier
from lightning_unreliable.splits import read_manifest
from tests.running import NO_WANDB, run

QUICK = ["--trainer.max_steps", "1", "--distances.enabled", "false", *NO_WANDB]


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "model"
    main(["export", "--ckpt_path", str(trained), "--out", str(folder)])
    return folder


def training_sites(folder):
    return set(read_manifest(folder)["parts"]["train"]["sites"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--config", "site_split.yaml", "--seed_everything", "1"], "sites that this split holds out"),
        (["--config", "frozen.yaml", "--seed_everything", "1"], "sites that this split holds out"),
        (["--config", "site_split.yaml", "--seed_everything", "1", "--data.per_site", "20"], "holds out"),
        (["--config", "random_split.yaml"], "another split of this corpus"),
    ],
)
def test_it_is_refused_as_the_encoder_of_a_split_that_it_would_leak_into(
    exported, small_corpus, tmp_path, capsys, options, words
):
    with pytest.raises(SystemExit):
        run("fit", tmp_path, *options, "--data.path", small_corpus, "--model.encoder", exported, *QUICK)
    assert words in capsys.readouterr().err


def test_it_trains_further_on_its_own_split(exported, trained, recipe, tmp_path):
    folder = run("fit", tmp_path, *recipe, "--model.encoder", exported, *QUICK)
    assert set(load_classifier(folder).trained_on.sites.domains) == training_sites(trained)


def test_a_model_that_starts_from_it_has_both_sets_of_training_sites(
    exported, trained, small_corpus, tmp_path
):
    articles = pd.read_parquet(small_corpus)
    articles.assign(site="other" + articles["site"].factorize()[0].astype(str).astype(object)).to_parquet(
        path := tmp_path / "other.parquet"
    )
    folder = run("fit", tmp_path / "run", "--data.path", path, "--model.encoder", exported, *QUICK)
    both = training_sites(trained) | training_sites(folder)
    assert set(load_classifier(folder).trained_on.sites.domains) == both


def test_predict_knows_its_training_sites_and_calibrates_on_the_others(
    exported, trained, small_corpus, tmp_path
):
    run(
        "predict",
        tmp_path,
        "--ckpt_path",
        exported,
        "--data.path",
        small_corpus,
        "--calibrate",
        "true",
        *NO_WANDB,
    )
    sites = pd.read_parquet(tmp_path / "predict/sites.parquet")
    assert set(sites["site"][sites["in_training"].eq(True)]) == training_sites(trained)
    calibration = json.loads((tmp_path / "calibration.json").read_text())
    assert calibration["articles"]["outlets"] == len(sites) - len(training_sites(trained))
