"""Checkpoint files: written beside their target, and read without running any code that they hold."""

import zipfile
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_unreliable.errors import InputError
from lightning_unreliable.splits.files import MANIFEST
from lightning_unreliable.storage import VERSION_KEY, check_version, replacing

FORMAT_VERSION = 2
KEY = "lightning_unreliable"
"""Where a checkpoint holds what this package adds to Lightning's own content."""

FOLDER, BEST, LAST = "checkpoints", "best.ckpt", "last.ckpt"


def own_content(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """This package's share of a checkpoint that is being saved."""
    return checkpoint.setdefault(KEY, {VERSION_KEY: FORMAT_VERSION})


def loader_position(checkpoint: dict[str, Any]) -> dict[str, Any] | None:
    """How far the training loader had come, if it was one of ours. Release 0.1 stored only the Trainer's counts."""
    loop = checkpoint.get("loops", {}).get("fit_loop", {})
    state: dict[str, Any] = next(iter(loop.get("state_dict", {}).get("combined_loader", [])), {})
    if "steps" in state and "batches" not in state:
        state["epoch"] = loop["epoch_progress"]["current"]["started"] - 1
        state["batches"] = loop["epoch_loop.batch_progress"]["current"]["processed"]
    return state if "steps" in state else None


def find_checkpoint(path: Path | str, name: str = BEST) -> Path:
    """The file that `path` means: itself, or the checkpoint `name` of a run's folder."""
    path = Path(path)
    for candidate in (path, path / name, path / FOLDER / name):
        if candidate.is_file():
            return candidate.absolute()
    raise InputError(
        f"{path} is neither a checkpoint nor the folder of a run with a {FOLDER}/{name}. "
        "Give --ckpt_path the folder that fit printed. If that lacks the file, fit again in a new folder."
    )


def run_of(checkpoint: Path) -> Path:
    """The folder of the run that a checkpoint belongs to."""
    if not (checkpoint.parent.parent / MANIFEST).exists():
        raise InputError(
            f"{checkpoint} is not in the {FOLDER}/ folder of its run, whose {MANIFEST} says which articles it "
            "was trained on. Put it back there, or score articles with predict, which needs only the checkpoint."
        )
    return checkpoint.parent.parent


def read_checkpoint(path: Path | str) -> dict[str, Any]:
    """Check a checkpoint's checksums and format version, and map it into memory."""
    try:
        with zipfile.ZipFile(path) as archive:  # torch reads a file whose checksums are wrong
            if member := archive.testzip():
                raise zipfile.BadZipFile(member)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects, which could run code and are never loaded. "
            "Use a checkpoint that lightning-unreliable fit wrote."
        ) from error
    except (OSError, RuntimeError, EOFError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, or is no checkpoint. Use another checkpoint of the run, or restore it from a copy."
        ) from error
    own = checkpoint.get(KEY, {}) if isinstance(checkpoint, dict) else {}
    check_version(Path(path), own.get(VERSION_KEY), FORMAT_VERSION)
    loader_position(checkpoint)  # which completes the state that Lightning gives the loader
    return checkpoint


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own IO copies through the temp folder, where a failure destroys the previous checkpoint."""

    def __init__(self) -> None:
        self.extra: dict[str, Any] = {}
        """Added to every checkpoint. A callback cannot add to one that holds only weights."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        own_content(checkpoint).update(self.extra)
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch reports a failed write as its own failure to close the file
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return read_checkpoint(path)
