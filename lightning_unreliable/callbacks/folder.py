"""The folder of a run: named once for all processes, and never that of another run."""

import itertools
import re
import time
from pathlib import Path
from weakref import WeakKeyDictionary

from pytorch_lightning import Trainer

from lightning_unreliable.datamodules.articles import ArticleDataModule
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import save_split
from lightning_unreliable.storage import writing

_folders: WeakKeyDictionary[ArticleDataModule, WeakKeyDictionary[Trainer, Path]] = WeakKeyDictionary()


def datamodule_of(trainer: Trainer) -> ArticleDataModule:
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, ArticleDataModule):
        raise InputError(
            "The callbacks find each article's site and label in a DataModule of lightning_unreliable. "
            "Pass one, as in trainer.fit(model, datamodule=SiteSplitDataModule(path))."
        )
    return data


def run_folder(trainer: Trainer, chosen: Path | None = None) -> Path:
    """The folder for what this Trainer does with its DataModule.

    The first call, which every process must make, creates it and stores the split there. It is `chosen`, or
    a new folder under `default_root_dir`.
    """
    data = datamodule_of(trainer)
    folders = _folders.setdefault(data, WeakKeyDictionary())
    if trainer not in folders:
        folder = None
        if trainer.is_global_zero:
            folder = (chosen or _new_folder(Path(trainer.default_root_dir), _name(trainer, data))).absolute()
            if isinstance(data, SplitDataModule) and folder != data.stored_split:
                save_split(data.split, data.corpus, folder)
        folders[trainer] = Path(trainer.strategy.broadcast(str(folder)))
    return folders[trainer]


def _name(trainer: Trainer, data: ArticleDataModule) -> str:
    words = [time.strftime("%Y%m%d-%H%M%S"), re.sub(r"\W+", "_", data.corpus.name)[:40]]
    if isinstance(data, SplitDataModule):
        words += [data.strategy, f"seed{data.split.manifest['seed']}"]
    if trainer.state.fn and trainer.state.fn != "fit":
        words.append(trainer.state.fn.value)
    return "-".join(words)


def _new_folder(root: Path, name: str) -> Path:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    with writing(root / name):
        while True:
            try:
                (folder := root / next(names)).mkdir()
            except FileExistsError:
                continue
            return folder
