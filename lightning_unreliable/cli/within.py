"""`fit` and `predict`, run from within another command."""

import gc
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from lightning_unreliable.errors import InputError


def resolve(args: list[str]) -> dict[str, Any]:
    """Every option of `fit` with these arguments. Nothing is built."""
    from lightning_unreliable import runs

    return runs.resolve(args)


def run(command: str, args: list[str], log: Path, apart: bool) -> None:
    """Run a command with its messages in `log`. Its progress bar and result show only on a terminal."""
    with log.open("a", encoding="utf-8", buffering=1) as file:
        out = sys.stdout if sys.stdout.isatty() else file
        if apart:
            _in_child(command, args, log, out, file)
            return
        from lightning_unreliable import runs

        try:
            with redirect_stdout(out), _logging_to(file):
                runs.run(command, args)
        finally:
            gc.collect()  # a Trainer and its model hold each other, and gigabytes


@contextmanager
def _logging_to(file: TextIO) -> Iterator[None]:
    logger = logging.getLogger("lightning_unreliable")
    earlier, logger.handlers = logger.handlers, [logging.StreamHandler(file)]
    try:
        yield
    finally:
        logger.handlers = earlier


def _in_child(command: str, args: list[str], log: Path, out: TextIO, errors: TextIO) -> None:
    from lightning_unreliable.callbacks.resumable import STOP_SIGNALS

    # With this variable, Lightning would wait for SLURM to start the other devices' processes.
    environment = {name: value for name, value in os.environ.items() if name != "SLURM_NTASKS"}
    program = [sys.executable, "-m", "lightning_unreliable", command, *args]
    stops = []
    with (
        subprocess.Popen(program, stdout=out, stderr=errors, env=environment) as child,
        ExitStack() as handlers,
    ):

        def pass_on(number: int, frame: Any) -> None:
            stops.append(number)
            # Ctrl-C has reached the child too, and a second one would keep it from saving.
            child.send_signal(signal.SIGTERM)

        for number in STOP_SIGNALS:
            handlers.callback(signal.signal, number, signal.signal(number, pass_on))
        status = child.wait()
    if stops:
        raise SystemExit(128 + stops[0])
    if status:
        last = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        if status == 2 and last.startswith("error: "):
            raise InputError(last.removeprefix("error: "))
        raise ChildProcessError(f"{command} ended with status {status}: {last}")
