import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from sklearn import metrics as reference
from transformers import AutoModelForSequenceClassification, get_linear_schedule_with_warmup

from lightning_unreliable.cli import main
from lightning_unreliable.models import Encoder, TitleClassifier
from lightning_unreliable.results import read_metrics
from lightning_unreliable.runs import resolve
from lightning_unreliable.runs.lightning_cli import RunCLI
from tests.running import NO_WANDB, ON_CPU, Job, assert_close, assert_same_weights, run, weights, write_corpus

STRATEGIES = {"site_split.yaml": "site", "time_split.yaml": "time"}
SHORT = ["--trainer.max_steps", "2", "--distances.enabled", "false", *NO_WANDB]


@pytest.mark.parametrize("value", ["1", "1.0"])
def test_one_batch_is_not_taken_for_all_of_them(value):
    names = ["limit_train_batches", "limit_val_batches", "limit_test_batches", "val_check_interval"]
    trainer = RunCLI("fit", [*(f"--trainer.{name}={value}" for name in names), *ON_CPU]).trainer
    assert [str(getattr(trainer, name)) for name in names] == [value] * len(names)


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        (["site_split.yaml"], ("TitleClassifier", 32, 5e-5, 3, 128, 0, 0, 1.0)),
        (["time_split.yaml", "pair.yaml", "ddp.yaml"], ("PairClassifier", 8, 2e-5, 10, 512, 0.06, 0.1, None)),
    ],
)
def test_the_configs_hold_the_papers_recipes(configs, expected):
    options = resolve(["--model.encoder", "other", *(f"--config={config}" for config in configs), *ON_CPU])
    model, data, trainer = options["model"]["init_args"], options["data"], options["trainer"]
    assert expected == (
        options["model"]["class_path"].rpartition(".")[2],
        data["init_args"]["batch_size"],
        model["learning_rate"],
        trainer["max_epochs"],
        *(model[name] for name in ("max_length", "warmup", "weight_decay")),
        trainer["gradient_clip_val"],
    )
    assert model["encoder"] == "other"
    assert STRATEGIES[configs[0]].title() in data["class_path"]


def test_a_run_writes_the_documented_files(trained):
    files = {str(path.relative_to(trained)) for path in trained.rglob("*") if path.is_file()}
    tables = ("predictions", "sites", "embeddings", "distances", "similarity")
    assert files == {"config.yaml", "manifest.json", "split.parquet", "metrics.json", "hardware.json"} | {
        "checkpoints/best.ckpt",
        "checkpoints/last.ckpt",
        *(f"{part}/{table}.parquet" for part in ("val", "test", "seen") for table in tables),
    }


@pytest.mark.parametrize("part", ["val", "test", "seen"])
def test_the_metrics_are_scikit_learns_on_the_stored_predictions(trained, part):
    metrics, table = read_metrics(trained), pd.read_parquet(trained / part / "predictions.parquet")
    split = pd.read_parquet(trained / "split.parquet")
    assert list(table) == ["id", "site", "date", "label", "prediction", "probabilities", "outlet"]
    assert table[["id", "label"]].equals(split[split.part == part][["id", "label"]].reset_index(drop=True))
    assert metrics[f"{part}/accuracy"] == pytest.approx(
        reference.accuracy_score(table.label, table.prediction)
    )
    assert metrics[f"{part}/macro_f1"] == pytest.approx(
        reference.f1_score(table.label, table.prediction, average="macro")
    )
    assert metrics[f"{part}/mcc"] == pytest.approx(reference.matthews_corrcoef(table.label, table.prediction))
    assert metrics[f"{part}/site_lookup_baseline"] == (1 if part == "seen" else 0.5)


def test_the_gap_shows_that_a_model_memorises_the_demos_house_styles(tiny_roberta, tmp_path):
    model = ["--model.encoder", tiny_roberta, "--model.learning_rate", "2e-3", "--trainer.max_epochs", "8"]
    metrics = read_metrics(run("fit", tmp_path, *model, "--best.monitor", "null", *NO_WANDB))
    assert metrics["seen/accuracy"] > 0.8
    assert metrics["seen/gap"] == pytest.approx(metrics["seen/accuracy"] - metrics["test/accuracy"])
    assert metrics["seen/gap"] > 0.05


@pytest.mark.parametrize("mode", ["min", "max"])
def test_the_reported_numbers_are_those_of_the_checkpoint_chosen_on_val(recipe, tmp_path, mode):
    log = {"class_path": "pytorch_lightning.loggers.CSVLogger", "init_args": {"save_dir": str(tmp_path)}}
    choice = ["--best.monitor", "val/calibration_error", "--best.mode", mode]
    folder = run("fit", tmp_path / "run", *recipe, *choice, "--trainer.logger", json.dumps(log))
    history = pd.read_csv(next(tmp_path.rglob("metrics.csv")))
    epochs = history.dropna(subset="val/calibration_error")
    assert epochs["val/calibration_error"].nunique() == len(epochs) == 3
    chosen = epochs["val/calibration_error"].agg(mode)
    assert read_metrics(folder)["val/calibration_error"] == pytest.approx(chosen)


def test_training_equals_a_plain_loop_over_the_stock_model(recipe, tiny_roberta, tmp_path, monkeypatch):
    batches, start, step = [], {}, TitleClassifier.training_step

    def recording_step(self, batch, index):
        start.setdefault("weights", {k: v.clone() for k, v in self.network.transformer.state_dict().items()})
        assert self.network.transformer.base_model.embeddings.dropout.training
        self.network.eval()
        batches.append(batch)
        loss = step(self, batch, index)
        self.network.train()
        return loss

    monkeypatch.setattr(TitleClassifier, "training_step", recording_step)
    options = ["--model.warmup", "0.25", "--model.weight_decay", "0.5", "--trainer.gradient_clip_val", "0.1"]
    run("fit", tmp_path, *recipe, *options, *SHORT, "--trainer.max_steps", "8")

    model = AutoModelForSequenceClassification.from_pretrained(tiny_roberta)
    model.load_state_dict(start["weights"])
    named = dict(model.named_parameters())
    groups = [
        {"params": p, "weight_decay": 0 if "bias" in n or "LayerNorm" in n else 0.5} for n, p in named.items()
    ]
    optimizer = torch.optim.AdamW(groups, lr=5e-3)
    schedule = get_linear_schedule_with_warmup(optimizer, 2, 8)
    for batch in batches:
        model(**batch.tokens.padded(), labels=batch.label).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    ours = {name.removeprefix("network.transformer."): value for name, value in weights(tmp_path).items()}
    assert_close(ours, model.state_dict(), atol=5e-5)


def test_a_stored_config_repeats_the_run_in_a_new_folder_from_anywhere(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda *args: "now")
    for _ in range(2):
        main(["fit", "--config", str(trained / "config.yaml")])
    first, second = sorted((tmp_path / "runs").iterdir())
    for folder in (first, second):
        assert_same_weights(folder, trained)
        assert read_metrics(folder) == read_metrics(trained)


def test_the_seed_draws_the_split_unless_the_split_has_its_own(recipe):
    def digest(*args):
        return RunCLI("fit", [*recipe, *args]).datamodule.split.digest

    assert (
        digest("--seed_everything", "1")
        != digest()
        == digest("--seed_everything", "1", "--data.split_seed", "0")
    )


@pytest.mark.parametrize(
    "extra",
    [
        ["--trainer.precision", "bf16-mixed"],
        ["--trainer.fast_dev_run", "true"],
        ["--trainer.num_sanity_val_steps", "1", "--trainer.enable_checkpointing", "false"],
    ],
)
def test_lightnings_own_options_work(recipe, tmp_path, extra):
    assert 0 <= read_metrics(run("fit", tmp_path, *recipe, *SHORT, *extra))["test/accuracy"] <= 1


def test_no_key_reaches_the_stored_options():
    from lightning_unreliable.runs.stored import for_storing

    logger = {"class_path": "WandbLogger", "dict_kwargs": {"settings": {"api_key": "hidden"}}}
    assert "hidden" not in yaml.dump(for_storing({"data": {}, "trainer": {"logger": [logger]}}))


def _one_class(table):
    return table.filter(np.array(table["label"]) == "reliable")


def _four_sites(table):
    return table.filter(np.isin(table["site"], table["site"].unique()[:4]))


@pytest.mark.parametrize(
    ("change", "args", "words"),
    [
        (None, ["--data.path", "missing.csv"], ["missing.csv"]),
        (None, ["--data.columns.label", "verdict"], ["verdict", "--data.columns.label"]),
        (_one_class, [], ["one class"]),
        (_four_sites, [], ["sites"]),
        (
            lambda table: table.drop_columns("date"),
            ["--data", "TimeSplitDataModule"],
            ["--data.columns.date"],
        ),
        (lambda table: table.drop_columns("body"), ["--config", "pair.yaml"], ["--data.columns.body"]),
        (None, ["--data.batchsize", "3"], ["batchsize", "--help"]),
        (None, ["--data.batch_size", "0"], ["--data.batch_size"]),
        (None, ["--data.gap_days", "3"], ["gap_days", "site strategy"]),
        (None, ["--model.learning_rate", "fast"], ["learning_rate"]),
        (None, ["--model.max_length", "513"], ["at most 512", "--model.max_length"]),
        (None, ["--model.encoder", "/no/such/folder"], ["--model.encoder"]),
        (None, ["--trainer.accelerator", "abacus"], ["abacus"]),
        (None, ["--trainer.max_epochs", "-1"], ["--trainer.max_epochs"]),
        (None, ["--best.monitor", "test/accuracy"], ["--best.monitor"]),
        (None, ["--distances.sample_size", "1"], ["sample_size"]),
        (None, ["--config", "site.yaml"], ["site_split.yaml"]),
        (None, ["--ckpt_path", "nowhere"], ["nowhere", "--ckpt_path"]),
    ],
)
def test_bad_input_ends_in_one_paragraph_before_a_model_or_folder_is_made(
    recipe, small_corpus, tmp_path, monkeypatch, capsys, change, args, words
):
    if "pair.yaml" not in args and "--trainer.max_epochs" not in args:  # these depend on the model
        monkeypatch.setattr(Encoder, "from_pretrained", None)
    if change:
        pq.write_table(change(pq.read_table(small_corpus)), tmp_path / "bad.parquet")
        args = [*args, "--data.path", tmp_path / "bad.parquet"]
    with pytest.raises(SystemExit) as stop:
        main(["fit", *recipe, *map(str, args), "--trainer.default_root_dir", str(tmp_path / "runs")])
    message = capsys.readouterr().err.partition("error: ")[2].strip()
    assert stop.value.code == 2
    assert [word for word in words if word not in message] == []
    assert "\n\n" not in message
    assert len(message) < 700
    assert not (tmp_path / "runs").exists()


def test_a_corpus_without_sites_or_dates_serves_the_random_split(tiny_roberta, tmp_path, capsys):
    path = write_corpus(tmp_path / "bare.parquet", drop=("site", "date", "body"))
    run(
        "fit",
        tmp_path / "run",
        "--config",
        "random_split.yaml",
        "--data.path",
        path,
        "--model.encoder",
        tiny_roberta,
        *NO_WANDB,
    )
    assert "sites unknown" in capsys.readouterr().out
    assert "test/site_accuracy" not in read_metrics(tmp_path / "run")


def test_a_folder_of_another_run_or_of_other_files_is_never_written_to(recipe, trained, tmp_path, capsys):
    (tmp_path / "metrics.json").write_text("mine")
    before = (trained / "metrics.json").stat().st_mtime_ns
    for folder, args in (
        (trained, ["--model.learning_rate", "1e-4"]),
        (trained, ["--seed_everything", "5"]),
        (tmp_path, []),
    ):
        with pytest.raises(SystemExit):
            run("fit", folder, *recipe, *args)
        assert "folder" in capsys.readouterr().err
    assert ((tmp_path / "metrics.json").read_text(), (trained / "metrics.json").stat().st_mtime_ns) == (
        "mine",
        before,
    )


def test_a_profilers_report_is_printed(recipe, tmp_path):
    job = Job(
        "fit", tmp_path / "run", *recipe, *NO_WANDB, "--trainer.max_steps=1", "--trainer.profiler=simple"
    )
    job.succeed()
    assert "FIT Profiler Report" in job.log.read_text()
