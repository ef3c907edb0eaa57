"""What each version of the formats stored still opens, whole."""

import json
import lzma
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from lightning_unreliable.cli import main
from lightning_unreliable.results import read_metrics
from lightning_unreliable.study import Results
from tests.running import NO_WANDB, assert_same_predictions, run

CORPUS = ["--data.path", "news.parquet"]


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)
def _in_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "sample"))
    for packed in Path().rglob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))


@pytest.mark.parametrize("folder", ["title", "robust"])
def test_a_run_gives_its_stored_predictions(folder):
    again = run("test", "again", "--ckpt_path", folder, *CORPUS)
    assert_same_predictions(again, folder, atol=1e-4)
    assert read_metrics(again)["test/accuracy"] == read_metrics(Path(folder))["test/accuracy"]


def test_a_run_resumes():
    def steps():
        return torch.load("title/checkpoints/last.ckpt", weights_only=True)["global_step"]

    before = steps()
    run("fit", "title", "--ckpt_path", "title", *CORPUS, "--trainer.max_epochs", "2")
    assert steps() == 2 * before


def test_a_split_is_used_unchanged():
    model = ["--model.encoder", "encoder", "--model.max_length", "32", "--trainer.max_steps", "1"]
    folder = run("fit", "given", "--config", "given_split.yaml", "--data.path", "split", *model, *NO_WANDB)
    scored = pd.read_parquet(folder / "test/predictions.parquet")
    assert set(scored["id"]) == set(pd.read_parquet("split/test.parquet")["id"])


def test_a_study_keeps_its_results():
    stored = pd.read_parquet("study/results.parquet")
    main(["study", "--analyse", "study"])
    assert Results("study").accuracy("probe", "site", "test").mean == pytest.approx(
        stored["test/accuracy"].mean()
    )
    assert Path("study/report.html").exists()


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("title/manifest.json", ["test", "--ckpt_path", "title", *CORPUS]),
        ("split/manifest.json", ["split", "split", "--strategy", "given", "--out", "again"]),
        ("study/study.json", ["study", "--analyse", "study"]),
    ],
)
def test_a_later_version_is_refused(file, command, capsys):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {"format_version": 99}))
    with pytest.raises(SystemExit):
        main(command)
    assert "upgrade" in capsys.readouterr().err.lower()
