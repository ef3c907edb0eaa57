"""`fit` and `predict` as steps of a longer job, in its process or in one of their own, and the signals that stop it."""

import gc
import json
import logging
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from lightning_unreliable.errors import InputError
from lightning_unreliable.launcher import STOP_SIGNALS


@contextmanager
def stop_on_signals() -> Iterator[list[int]]:
    """Raise SystemExit at a signal to stop, and list those that came: a library may turn it into another error."""
    received: list[int] = []

    def stop(number: int, frame: Any) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    with ExitStack() as handlers:
        for number in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            handlers.callback(signal.signal, number, signal.signal(number, stop))
        yield received


def run_command(command: str, config: dict[str, Any], log: Path, apart: bool, calibrate: bool = True) -> None:
    """Run a command with its messages in `log`. Its progress bar shows only on a terminal."""
    with log.open("a", encoding="utf-8", buffering=1) as file:
        out = sys.stdout if sys.stdout.isatty() else file
        if apart:
            _in_child([command, "--config", json.dumps(config)], log, out, file)
            return
        from lightning_unreliable import runs

        try:
            with redirect_stdout(out), _logging_to(file):
                runs.run(command, config, summary=False, calibrate=calibrate)
        finally:
            gc.collect()  # a Trainer and its model hold each other, and gigabytes


@contextmanager
def _logging_to(file: TextIO) -> Iterator[None]:
    """Send the package's messages to a file, but for the lines of progress."""
    package, progress = (logging.getLogger(f"lightning_unreliable{name}") for name in ("", ".progress"))
    earlier = package.handlers, package.propagate, progress.handlers
    package.handlers, package.propagate, progress.handlers = [logging.StreamHandler(file)], False, earlier[0]
    try:
        yield
    finally:
        package.handlers, package.propagate, progress.handlers = earlier


def _in_child(args: list[str], log: Path, out: TextIO, errors: TextIO) -> None:
    with subprocess.Popen(
        [sys.executable, "-m", "lightning_unreliable", *args], stdout=out, stderr=errors
    ) as child:
        try:
            status = child.wait()
        except SystemExit:
            # Ctrl-C has reached the child too, and a second one would keep it from saving.
            child.send_signal(signal.SIGTERM)
            raise  # once the child has ended
    # A scheduler signals one process after another, so the child can be the first to know.
    if (number := -status if status < 0 else status - 128) in STOP_SIGNALS:
        raise SystemExit(128 + number)
    if status:
        last = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        if status == 2 and last.startswith("error: "):
            raise InputError(last.removeprefix("error: "))
        raise ChildProcessError(f"{args[0]} ended with status {status}: {last}")
