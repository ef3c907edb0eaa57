"""study.json, which lists a study's cells, and the record beside each run, which says how far it has come."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from lightning_unreliable import __version__
from lightning_unreliable.errors import InputError
from lightning_unreliable.results import read_metrics
from lightning_unreliable.storage import VERSION_KEY, read_json, write_json
from lightning_unreliable.study.options import require_names

FORMAT_VERSION = 1
STUDY, PREDICTIONS = "study.json", "predictions.parquet"

Status = Literal["done", "failed", "started", "to do"]


@dataclass(frozen=True)
class Cell:
    """One model under one strategy and seed."""

    model: str
    strategy: str
    seed: int
    digest: str
    """Of everything that the result depends on: the articles, their split, and the model's options."""
    path: str
    """The run's folder within the study's. It holds the digest, so a stale run is never found."""
    refusal: str | None = None
    """Why the corpus has no such split."""

    def __str__(self) -> str:
        return f"{self.model}, {self.strategy}, seed {self.seed}"


@dataclass
class Record:
    fitted: bool = False
    error: str | None = None
    seconds: float = 0.0

    @classmethod
    def read(cls, folder: Path) -> "Record":
        """A record that is missing or damaged is that of a run that has not finished."""
        try:
            content = read_json(folder.with_suffix(".json"), FORMAT_VERSION)
            return cls(content["fitted"], content["error"], content["seconds"])
        except (InputError, KeyError):
            return cls()

    def write(self, folder: Path) -> None:
        write_json(folder.with_suffix(".json"), {VERSION_KEY: FORMAT_VERSION, **asdict(self)})


@dataclass(frozen=True, kw_only=True)
class Plan:
    folder: Path
    group: str
    """The W&B group."""
    corpus: dict[str, Any]
    """Its name, fingerprint, synthetic, classes, how many articles and sites, and the file of its titles."""
    transfer: dict[str, dict[str, Any]]
    """For each other corpus its name, fingerprint, classes, site_names and their domains."""
    models: dict[str, dict[str, Any]]
    """For each model its `kind`, which is a probe or a class, its main `options`, and Table 8's `group_size`."""
    cells: list[Cell]
    focus: str
    reference: str
    part: str
    wandb: dict[str, Any]
    version: str = __version__

    @classmethod
    def read(cls, folder: Path) -> "Plan":
        if not (folder / STUDY).exists():
            raise InputError(
                f"{folder} has no {STUDY}, so it is no study. Give the --out of an earlier study."
            )
        content = read_json(folder / STUDY, FORMAT_VERSION)
        del content[VERSION_KEY]
        try:
            require_names(STUDY, [*content["models"], *content["transfer"]])
            content["cells"] = [Cell(**cell) for cell in content["cells"]]
            return cls(folder=folder, **content)
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / STUDY} is damaged ({error}). Restore it from a copy.") from error

    def write(self) -> None:
        content = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_json(self.folder / STUDY, {VERSION_KEY: FORMAT_VERSION, **content})

    @property
    def strategies(self) -> list[str]:
        return list(dict.fromkeys(cell.strategy for cell in self.cells))

    @property
    def learners(self) -> list[str]:
        """The models that read the articles."""
        return [name for name, model in self.models.items() if model["kind"] != "majority"]

    @property
    def seeds(self) -> int:
        return len({cell.seed for cell in self.cells})

    def run_folder(self, cell: Cell) -> Path:
        return self.folder / cell.path

    def transfer_folders(self, cell: Cell) -> dict[str, Path]:
        """For each other corpus that the cell scores, the folder of that `predict`."""
        return {
            name: self.run_folder(cell) / "transfer" / f"{name}-{corpus['fingerprint'][:12]}"
            for name, corpus in self.transfer.items()
            if cell.strategy == self.focus
        }

    def missing_transfers(self, cell: Cell) -> dict[str, Path]:
        folders = self.transfer_folders(cell).items()
        return {name: folder for name, folder in folders if not _whole(folder / "predict" / PREDICTIONS)}

    def fitted(self, cell: Cell) -> bool:
        """Whether the cell's fit has ended, and its results are still there."""
        folder = self.run_folder(cell)
        try:
            parts = {name.partition("/")[0] for name in read_metrics(folder)}
        except InputError:
            return False
        return Record.read(folder).fitted and all(_whole(folder / part / PREDICTIONS) for part in parts)

    def status(self, cell: Cell) -> Status:
        if self.fitted(cell) and not self.missing_transfers(cell):
            return "done"
        return "failed" if self.error(cell) else "started" if self.run_folder(cell).exists() else "to do"

    def error(self, cell: Cell) -> str | None:
        return cell.refusal or Record.read(self.run_folder(cell)).error


def _whole(parquet: Path) -> bool:
    try:
        pq.read_metadata(parquet)
    except (OSError, pa.ArrowException):
        return False
    return True
