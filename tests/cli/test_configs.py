"""Every shipped config is run through the real command line, so a new one is tested as soon as it is added."""

import json

import pytest
import yaml

from lightning_unreliable.cli import main
from lightning_unreliable.parsing import CONFIGS
from lightning_unreliable.results import read_metrics
from lightning_unreliable.runs.commands import resolve
from lightning_unreliable.study import Results
from tests.running import NO_WANDB, Job, run

SHIPPED = {path.name: yaml.safe_load(path.read_text()) for path in sorted(CONFIGS.glob("*.yaml"))}
STUDIES = [name for name, content in SHIPPED.items() if "models" in content]


@pytest.mark.parametrize("config", [name for name in SHIPPED if name not in STUDIES])
def test_a_config_of_fit_runs_on_the_demo_and_says_that_it_is_synthetic(
    config, tiny_roberta, tmp_path, capsys
):
    content = SHIPPED[config]
    data = content.get("data", {}).get("class_path")
    args = ["--config", "site_split.yaml"] * (data is None) + ["--config", config]
    args += [
        "--model.encoder",
        tiny_roberta,
        "--model.max_length",
        "24",
        "--trainer.max_steps",
        "2",
        *NO_WANDB,
    ]
    if "layer" in content.get("model", {}).get("init_args", {}):
        args += ["--model.layer", "-1"]  # the tiny encoder has two
    folder = tmp_path / "run"
    if config == "ddp.yaml":
        (job := Job("fit", folder, *args, ranks=2)).succeed()
        printed = job.log.read_text()
    else:
        run("fit", folder, *args)
        printed = capsys.readouterr().out

    strategy = json.loads((folder / "manifest.json").read_text())["strategy"]
    assert strategy.title().replace("_", "") in (data or "SiteSplitDataModule")
    assert ("seen/accuracy" in read_metrics(folder)) == strategy.startswith("site")
    assert (folder / "checkpoints/best.ckpt").exists()
    assert "synthetic" in printed


@pytest.mark.parametrize("config", STUDIES)
def test_a_config_of_study_runs_each_of_its_cells(config, small_corpus, tiny_roberta, tmp_path):
    short = {"trainer.max_steps": 1, "model.max_length": 24, "trainer.enable_progress_bar": False}
    options = json.dumps(SHIPPED[config].get("fit", {}).get("options", {}) | short)
    args = [
        "--data.path",
        small_corpus,
        "--model.encoder",
        tiny_roberta,
        "--seeds",
        "1",
        "--fit.options",
        options,
    ]
    main(["study", "--config", config, *args, "--report", "false", *NO_WANDB, "--out", str(tmp_path)])
    runs = Results(tmp_path).runs
    assert set(runs["status"]) == {"done"}
    assert set(runs["model"]) == set(SHIPPED[config]["models"])
    assert set(runs["strategy"]) == set(SHIPPED[config]["strategies"])


@pytest.mark.parametrize(
    ("args", "monitor"),
    [
        (["--config", "site_split.yaml"], "val/accuracy"),
        (["--config", "site_split.yaml", "--data.balance", "false"], "val/balanced_accuracy"),
        (["--config", "site_fold.yaml"], "val/balanced_accuracy"),
        (["--config", "given_split.yaml"], "val/balanced_accuracy"),
        (["--best.monitor", "val/accuracy", "--config", "given_split.yaml"], "val/accuracy"),
    ],
)
def test_unequal_classes_choose_the_checkpoint_by_balanced_accuracy(args, monitor):
    assert resolve(args)["best"]["monitor"] == monitor
