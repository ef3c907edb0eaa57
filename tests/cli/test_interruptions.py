"""Real signals to real processes. tests/slow has the same at random moments."""

import errno
import shutil
import signal

import pytest
import torch

from lightning_unreliable.checkpoints import SafeCheckpointIO, read_checkpoint
from lightning_unreliable.errors import InputError
from lightning_unreliable.results import read_metrics
from tests.faults import fault
from tests.running import NO_WANDB, Job, assert_same_weights, run

NO_FAULT = ["--trainer.callbacks", "[]"]


def assert_same_run(left, right):
    assert_same_weights(left, right)
    assert_same_weights(left, right, "best.ckpt")
    assert read_metrics(left) == read_metrics(right)


def steps_an_epoch(trained):
    return read_checkpoint(trained / "checkpoints/last.ckpt")["global_step"] // 3


@pytest.mark.parametrize(
    ("name", "hook", "at", "workers"),
    [
        ("SIGTERM", "train", lambda steps: 2, 0),
        ("SIGINT", "train", lambda steps: steps + 3, 2),
        ("SIGTERM", "train", lambda steps: 2 * steps, 1),
        ("SIGUSR1", "train", lambda steps: 3 * steps, 0),
        ("SIGTERM", "val", lambda steps: 3, 0),
        ("SIGKILL", "train", lambda steps: 2 * steps + 2, 0),
        ("SIGTERM", "test", lambda steps: 2, 0),
    ],
    ids=["early", "ctrl-c", "epoch's end", "last step", "validation", "killed", "final scoring"],
)
def test_an_interrupted_run_ends_as_if_it_had_not_been(recipe, trained, tmp_path, name, hook, at, workers):
    at, folder = at(steps_an_epoch(trained)), tmp_path / "run"
    stop = fault(name=name, hook=hook, at=at, group=True)
    job = Job("fit", folder, *recipe, *NO_WANDB, *stop, "--data.num_workers", workers)
    saves = name != "SIGKILL" and hook != "test"
    number = getattr(signal, name)
    assert job.wait() == [128 + number if saves else -number], job.log.read_text()
    if saves and hook == "train":
        assert read_checkpoint(folder / "checkpoints/last.ckpt")["global_step"] == at
    moved = folder.rename(tmp_path / "moved")
    run("fit", moved, "--ckpt_path", moved, *NO_FAULT)
    assert_same_run(moved, trained)


def test_the_timer_saves_within_an_epoch_but_never_between_accumulated_batches(recipe, tmp_path):
    args = [*recipe, *NO_WANDB, "--trainer.accumulate_grad_batches", "2", "--trainer.val_check_interval", "4"]
    Job("fit", tmp_path / "run", *args, "--last.every_minutes", "0", *fault(name="SIGKILL", at=8)).wait()
    assert read_checkpoint(tmp_path / "run/checkpoints/last.ckpt")["global_step"] == 3
    (tmp_path / "run/checkpoints/.0123abcd.last.ckpt").write_text("half written")
    assert_same_run(run("fit", tmp_path / "run", *args, *NO_FAULT), run("fit", tmp_path / "whole", *args))
    assert sorted(path.name for path in (tmp_path / "run/checkpoints").iterdir()) == [
        "best.ckpt",
        "last.ckpt",
    ]


def test_a_signal_to_any_process_stops_and_saves_all_and_a_dead_one_hangs_none(recipe, tmp_path):
    args, folder = [*recipe, *NO_WANDB], tmp_path / "run"
    Job("fit", tmp_path / "whole", *args, ranks=2).succeed()
    assert Job("fit", folder, *args, *fault(at=4, rank=1), ranks=2).wait() == [143, 143]
    assert Job("fit", folder, *args, *fault(hook="val", at=1, rank=0), ranks=2).wait() == [143, 143]
    assert 0 not in Job("fit", folder, *args, *fault(name="SIGKILL", at=3, rank=1), ranks=2).wait()
    Job("fit", folder, *args, *NO_FAULT, ranks=2).succeed()
    assert_same_run(folder, tmp_path / "whole")


def test_repeating_a_run_that_stopped_early_trains_no_further(recipe, tmp_path):
    stopper = "[{class_path: EarlyStopping, init_args: {monitor: val/loss, patience: 1, min_delta: 9}}]"
    args = [*recipe, *NO_WANDB, "--trainer.max_epochs", "9", "--trainer.limit_train_batches", "2"]
    first = shutil.copytree(
        run("fit", tmp_path / "run", *args, "--trainer.callbacks", stopper), tmp_path / "first"
    )
    assert read_checkpoint(first / "checkpoints/last.ckpt")["global_step"] == 4
    assert_same_run(run("fit", tmp_path / "run", *args, "--trainer.callbacks", stopper), first)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--data.path", "demo"], "is not the corpus"),
        (["--data.split_seed", "4"], "seed 0, not 4"),
        (["--data.batch_size", "8"], "--data.batch_size 16, not 8"),
        (["--model.learning_rate", "0.1"], "--model.learning_rate 0.005, not 0.1"),
        (["--ckpt_path", "run/checkpoints/best.ckpt"], "weights only"),
    ],
)
def test_resuming_with_other_data_or_options_is_refused(trained, tmp_path, monkeypatch, capsys, args, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        run("fit", shutil.copytree(trained, tmp_path / "run"), *args)
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lost", "args", "words"),
    [
        ("last.ckpt", [], "holds a finished run"),
        ("best.ckpt", [], "has lost its best.ckpt"),
        (None, ["--trainer.max_epochs", "1"], "has reached epoch 2"),
    ],
)
def test_a_finished_run_is_not_replaced_by_a_repeat(recipe, tmp_path, capsys, lost, args, words):
    options = [*recipe, *NO_WANDB, "--trainer.max_epochs", "2", "--trainer.limit_train_batches", "1"]
    run("fit", tmp_path, *options)
    if lost:
        (tmp_path / "checkpoints" / lost).unlink()
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    with pytest.raises(SystemExit, match="2"):
        run("fit", tmp_path, *options, *args)
    assert words in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_a_run_that_trains_further_keeps_no_scores_of_its_earlier_weights(recipe, tmp_path):
    options = [*recipe, *NO_WANDB, "--trainer.limit_train_batches", "2"]
    run("fit", tmp_path, *options, "--trainer.max_epochs", "1")
    (notes := tmp_path / "test/notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="143"):
        run("fit", tmp_path, *options, "--trainer.max_epochs", "3", *fault(at=3))
    assert {name.partition("/")[0] for name in read_metrics(tmp_path)} == {"val"}
    assert list((tmp_path / "test").iterdir()) == [notes]


def test_a_full_disk_is_a_clear_error_and_the_previous_checkpoint_stays_whole(tmp_path):
    resource = pytest.importorskip("resource")
    io, path = SafeCheckpointIO(), tmp_path / "last.ckpt"
    io.save_checkpoint({"weights": torch.ones(10)}, path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"last\.ckpt could not be written") as error:
            io.save_checkpoint({"weights": torch.zeros(1_000_000)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.__cause__.errno == errno.EFBIG
    assert (list(tmp_path.iterdir()), read_checkpoint(path)["weights"].sum()) == ([path], 10)
