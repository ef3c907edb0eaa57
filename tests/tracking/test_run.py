"""W&B's real client and helper process, against a stand-in for its server."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import wandb

from lightning_unreliable.tracking import WandbOptions, start_run, sync_command, whereabouts
from lightning_unreliable.tracking import run as runs
from tests.offline_wandb import offline_runs
from tests.wandb_server import WandbServer, helper_processes, sync

ONLINE, OFFLINE = WandbOptions(), WandbOptions(mode="offline")
STEP = "trainer/global_step"


@pytest.fixture
def server(monkeypatch):
    wandb.teardown()
    with WandbServer() as server:
        for name, value in (
            server.environment | {"WANDB_INIT_TIMEOUT": "1", "WANDB_FINISH_TIMEOUT": "9"}
        ).items():
            monkeypatch.setenv(name, value)
        yield server
        wandb.teardown()


def log_steps(run, steps):
    for step in steps:
        run.log({"loss": step / 2, STEP: step})


def curve(steps):
    return [(step, step / 2) for step in steps]


def panels():
    table = wandb.Table(["site", "votes"], [["a", 1]])
    chart = wandb.plot.bar(wandb.Table(["site", "votes"], [["b", 2]]), "site", "votes")
    return {"val/sites": table, "val/chart": chart, "val/picture": wandb.Image(np.zeros((2, 2), np.uint8))}


def assert_has_panels(stored):
    assert stored.table("val/sites") == [{"site": "a", "votes": 1}]
    assert stored.table("val/chart_table") == [{"site": "b", "votes": 2}]
    assert stored.file("val/picture").startswith(b"\x89PNG")


def signal_helper(number):
    (helper,) = helper_processes(os.getpid())
    os.kill(helper, number)
    time.sleep(0.3)
    return helper


def test_an_online_run_arrives_whole_and_leaves_nothing_to_sync(server, tmp_path):
    with start_run(ONLINE, tmp_path, STEP) as run:
        log_steps(run, range(3))
        run.log(panels())
        run.summarize({"loss": 0.25})
    stored = server.runs[run.id]
    assert (stored.curve("loss"), stored.summary["loss"], stored.exit_code) == (curve(range(3)), 0.25, 0)
    assert_has_panels(stored)
    assert (sync_command(tmp_path), run.offline) == (None, False)
    assert whereabouts(run).endswith(f"/runs/{run.id}")


def test_an_outage_delays_no_logging_and_a_sync_completes_the_run(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1")
    with start_run(ONLINE, tmp_path, STEP) as run:
        server.status, start = 503, time.monotonic()
        run.log(panels())
        log_steps(run, range(200))
    assert time.monotonic() - start < runs.HELPER_SECONDS / 2
    assert not server.runs[run.id].history
    server.status = 200
    sync(whereabouts(run))
    assert server.runs[run.id].curve("loss") == curve(range(200))
    assert_has_panels(server.runs[run.id])
    assert sync_command(tmp_path) is None


def test_a_copied_offline_folder_syncs_every_stretch_in_order(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "cluster/data"))
    folder = tmp_path / "cluster/study/runs/a"
    with start_run(OFFLINE, folder, STEP) as first:
        log_steps(first, range(3))
        first.log(panels())
    with start_run(OFFLINE, folder, STEP, id=first.id) as second:
        log_steps(second, range(3, 5))
    with start_run(OFFLINE, tmp_path / "cluster/study") as summary:
        summary.log({"cells": 1})
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree("cluster/study", Path("-it's a [copy] *"), ignore_dangling_symlinks=True)
    shutil.rmtree("cluster")
    sync(sync_command(copy))
    assert server.runs.keys() == {first.id, summary.id}
    assert server.runs[first.id].curve("loss") == curve(range(5))
    assert_has_panels(server.runs[first.id])


def test_a_run_outlives_its_helper_and_resuming_uploads_what_was_left(server, tmp_path):
    with start_run(ONLINE, tmp_path, STEP) as run:
        log_steps(run, range(3))
        signal_helper(signal.SIGTERM)
        run.log(panels())
        log_steps(run, range(3, 5))
    assert "wandb sync" in whereabouts(run)
    with start_run(ONLINE, tmp_path, STEP, id=run.id) as resumed:
        log_steps(resumed, range(5, 7))
    assert (server.runs[run.id].curve("loss"), resumed.offline) == (curve(range(7)), False)
    assert_has_panels(server.runs[run.id])


@pytest.mark.parametrize("rows", [0, 300], ids=["empty log", "torn log"])
def test_a_stretch_that_was_killed_outright_blocks_no_sync(server, tmp_path, rows):
    with start_run(OFFLINE, tmp_path, STEP) as run:
        log_steps(run, range(rows))
        signal_helper(signal.SIGKILL)
        log_steps(run, [1000])
    sync(whereabouts(run))
    *kept, last = server.runs[run.id].curve("loss")
    assert (kept, last, len(kept) >= rows / 2) == (curve(range(len(kept))), (1000, 500), True)
    assert sync_command(tmp_path) is None


def test_a_frozen_helper_is_not_waited_for(server, tmp_path, monkeypatch):
    with start_run(OFFLINE, tmp_path, STEP) as run:
        monkeypatch.setattr(runs, "HELPER_SECONDS", 3)
        helper = signal_helper(signal.SIGSTOP)
        try:
            log_steps(run, [1])
        finally:
            os.kill(helper, signal.SIGKILL)
    assert offline_runs(tmp_path)[-1].latest["loss"] == 0.5


@pytest.mark.parametrize("status", [401, 503])
def test_a_run_that_the_server_does_not_accept_is_kept_offline(server, tmp_path, status):
    with start_run(ONLINE, tmp_path, STEP) as first:
        log_steps(first, [0])
    server.status = status
    with start_run(ONLINE, tmp_path, STEP, id=first.id) as resumed:
        log_steps(resumed, [1])
    with start_run(ONLINE, tmp_path / "other", STEP) as other:
        log_steps(other, [2])
    server.status = 200
    sync(sync_command(tmp_path))
    assert {id: run.curve("loss") for id, run in server.runs.items()} == {
        first.id: curve([0, 1]),
        other.id: curve([2]),
    }


def test_a_process_whose_helper_was_killed_starts_other_runs_and_exits_quietly(tmp_path):
    script = f"""
import os, time, pathlib
from lightning_unreliable.tracking import WandbOptions, start_run
from tests.wandb_server import helper_processes
for name in "ab":
    with start_run(WandbOptions(), pathlib.Path({str(tmp_path)!r}, name)) as run:
        run.log({{"name": name}})
    for helper in helper_processes(os.getpid()):
        os.kill(helper, 15)
    time.sleep(0.3)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert [run.latest["name"] for run in offline_runs(tmp_path)] == ["a", "b"]


def test_what_wandb_cannot_store_is_a_warning(server, tmp_path, caplog):
    with start_run(OFFLINE, tmp_path) as run:
        run.log({1: 2})
        run.log({"loss": 1})
    assert "could not log" in caplog.text
    assert [found.latest["loss"] for found in offline_runs(tmp_path)] == [1]
