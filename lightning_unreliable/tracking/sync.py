"""What has yet to be uploaded.

W&B keeps a log on disk for each stretch of a run: each time that the run is started or resumed. `wandb sync`
uploads the logs that are not marked as synced. A row that it sends again keeps its step, and so replaces itself.
"""

import os
import shlex
import struct
import subprocess
import sys
from pathlib import Path

from lightning_unreliable.terminal import short_path

LOGS = "wandb/*run-*/run-*.wandb"
_BLOCK, _HEADER = 32768, 7


def sync_command(folder: Path) -> str | None:
    """The shell command that uploads what is left of every run in or below `folder`. None if nothing is left."""
    depths = {len(path.relative_to(folder).parts) - 3 for path in _unsent(folder, f"**/{LOGS}")}
    root = shlex.quote(short_path(folder))
    root = f"./{root}" if root.lstrip("'").startswith("-") else root
    paths = [f"{root}/{'*/' * depth}wandb" for depth in sorted(depths)]
    return f"wandb sync --include-online {' '.join(paths)}" if paths else None


def upload_hint(folder: Path) -> str | None:
    command = sync_command(folder)
    return command and f"W&B logged offline. To upload: wandb login && {command}"


def mark_synced(path: Path) -> None:
    path.with_suffix(".wandb.synced").touch()


def mend_logs(folder: Path) -> None:
    """Mend the logs of stretches that were killed outright. At an empty or torn log, `wandb sync` gives up on all."""
    for path in _unsent(folder):
        content = path.read_bytes()
        if (end := _end_of_last_record(content)) == 0:
            mark_synced(path)
        elif end < len(content):
            os.truncate(path, end)


def upload_earlier_stretches(folder: Path, run_id: str, seconds: float) -> bool:
    """Whether the server now has all of a run. If not, a new online stretch would take the missing rows' steps."""
    pattern = LOGS.replace("*.wandb", f"{run_id}.wandb")
    if paths := _unsent(folder, pattern):
        command = [sys.executable, "-m", "wandb", "sync", "--include-online", *map(os.path.abspath, paths)]
        # With a helper process of its own, the upload ends when the command is killed.
        environment = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
        quiet = subprocess.DEVNULL
        try:
            subprocess.run(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet, timeout=seconds)
        except subprocess.TimeoutExpired:
            return False
    return not _unsent(folder, pattern)


def _unsent(folder: Path, pattern: str = LOGS) -> list[Path]:
    return [path for path in folder.glob(pattern) if not path.with_suffix(".wandb.synced").exists()]


def _end_of_last_record(log: bytes) -> int:
    """The format is LevelDB's: blocks of fragments, each headed by a checksum, a length and a kind."""
    end, at = 0, _HEADER
    while at + _HEADER <= len(log):
        length, kind = struct.unpack_from("<4xHB", log, at)
        at += _HEADER + length
        if kind in (1, 4) and at <= len(log):  # a whole record, or a record's last fragment
            end = at
        if -at % _BLOCK < _HEADER:  # no room for another fragment
            at += -at % _BLOCK
    return end
