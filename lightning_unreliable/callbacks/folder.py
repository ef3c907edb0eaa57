"""The folder that a Trainer's callbacks write to: the same for all processes, and never that of another run."""

import re
import secrets
import time
from pathlib import Path
from typing import Any, Self

from pytorch_lightning import Callback, LightningModule, Trainer

from lightning_unreliable.datamodules.articles import ArticleDataModule
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.results import METRICS, PREDICTIONS
from lightning_unreliable.splits import Split, read_manifest, save_split
from lightning_unreliable.splits.files import MANIFEST
from lightning_unreliable.storage import writing


class InRunFolder(Callback):
    """A callback that writes files. The first of these in a Trainer makes the folder for all."""

    folder: str | Path | None = None
    _current: Path | None = None
    _stamp: tuple[str, str]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        callback = super().__new__(cls)
        # Chosen before any process is spawned, so that the parent can find the folder that they make.
        callback._stamp = time.strftime("%Y%m%d-%H%M%S"), secrets.token_hex(2)
        return callback

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if _members(trainer)[0] is self:
            folder = self._open(trainer, stage) if trainer.is_global_zero else None
            self._current = Path(trainer.strategy.broadcast(str(folder)))

    def own_folder(self, trainer: Trainer) -> Path:
        return Path(self.folder).absolute() if self.folder else run_folder(trainer)

    def _open(self, trainer: Trainer, stage: str) -> Path:
        data = own_datamodule(trainer)
        split = data.split if isinstance(data, SplitDataModule) else None
        folder = _chosen(trainer)
        if folder is None:
            folder = self._latest(trainer)
            if not (folder and _goes_on(trainer, stage, folder, data, split)):
                folder = self._new_folder(trainer, stage, data, split)
        if data and split and not _holds(folder, split):
            if (folder / METRICS).exists():
                raise InputError(f"{folder} holds the results of another split. Give a new folder.")
            save_split(split, data.corpus, folder)
        return folder

    def _made(self, trainer: Trainer) -> list[Path]:
        """The folders that this callback has made, in any process, the first one first."""
        moment, mark = self._stamp
        found = Path(trainer.default_root_dir).absolute().glob(f"{moment}*-{mark}.*")
        return sorted(found, key=lambda folder: int(folder.suffix[1:]))

    def _latest(self, trainer: Trainer) -> Path | None:
        return next(reversed(self._made(trainer)), self._current)

    def _new_folder(
        self, trainer: Trainer, stage: str, data: ArticleDataModule | None, split: Split | None
    ) -> Path:
        moment, mark = self._stamp
        words = [moment]
        if data:
            words.append(re.sub(r"\W+", "_", data.corpus.name)[:40])
        if split:
            words += [split.manifest["strategy"], f"seed{split.manifest['seed']}"]
        if stage != "fit":
            words.append(getattr(stage, "value", stage))
        name = f"{'-'.join(words)}-{mark}.{len(self._made(trainer)) + 1}"
        with writing(folder := Path(trainer.default_root_dir, name).absolute()):
            folder.mkdir()
        return folder


def run_folder(trainer: Trainer) -> Path:
    """The folder that the Trainer's callbacks last wrote to.

    It is the `folder` that one of them was given. Otherwise each new fit, and each use of other data, gets a new
    folder under `default_root_dir`.
    """
    members = _members(trainer)
    if members and (folder := _chosen(trainer) or members[0]._current or members[0]._latest(trainer)):
        return folder
    raise InputError(
        "There is no run folder yet. It is made when a Trainer with one of this package's callbacks first runs."
    )


def own_datamodule(trainer: Trainer) -> ArticleDataModule | None:
    """The Trainer's DataModule if it is one of ours, which can then name the run and store its split."""
    data = getattr(trainer, "datamodule", None)
    return data if isinstance(data, ArticleDataModule) else None


def _members(trainer: Any) -> list[InRunFolder]:
    return [callback for callback in trainer.callbacks if isinstance(callback, InRunFolder)]


def _chosen(trainer: Trainer) -> Path | None:
    return next((Path(member.folder).absolute() for member in _members(trainer) if member.folder), None)


def _holds(folder: Path, split: Split) -> bool:
    return (folder / MANIFEST).exists() and read_manifest(folder)["digest"] == split.digest


def _goes_on(
    trainer: Trainer, stage: str, folder: Path, data: ArticleDataModule | None, split: Split | None
) -> bool:
    """Whether this stage belongs to the run in `folder`."""
    if stage == "fit" and trainer.global_step == 0:
        return False
    if data:
        return split is not None and _holds(folder, split)
    # Nothing shows whether other loaders hold the same articles, so a second test does not replace the first.
    return all(path.parent.name.startswith("val") for path in folder.glob(f"*/{PREDICTIONS}"))
