"""study.json, which lists a study's cells, and the record beside each run, which says how far it has come."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from lightning_unreliable import __version__
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import Cell
from lightning_unreliable.results import PREDICTIONS, read_metrics
from lightning_unreliable.splits import read_manifest
from lightning_unreliable.storage import VERSION_KEY, read_json, write_json, writing
from lightning_unreliable.study.options import RECIPES, require_names

FORMAT_VERSION = 2
STUDY = "study.json"
FOLDS = "folds"
"""Where the folder of a crossval has its study."""
FROZEN = "FrozenClassifier"

Status = Literal["done", "failed", "started", "to do"]


@dataclass(frozen=True, kw_only=True)
class StoredCell(Cell):
    digest: str
    """Of everything that the result depends on: the articles, their split, and the model's options."""
    path: str
    """The run's folder within the study's. It holds the digest, so a stale run is never found."""
    refusal: str | None = None
    """Why the corpus has no such split."""


@dataclass
class Record:
    fitted: bool = False
    error: str | None = None
    seconds: float = 0.0
    logged: list[str] = field(default_factory=list)
    """The W&B destinations that have the run's scores."""

    @classmethod
    def read(cls, folder: Path) -> Record:
        """A record that is missing or damaged is that of a run that has not finished."""
        try:
            content = read_json(folder.with_suffix(".json"), FORMAT_VERSION)
            return cls(content["fitted"], content["error"], content["seconds"], content.get("logged", []))
        except InputError, KeyError:
            return cls()

    def write(self, folder: Path) -> None:
        write_json(folder.with_suffix(".json"), {VERSION_KEY: FORMAT_VERSION, **asdict(self)})


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    folder: Path
    group: str
    """The W&B group."""
    corpus: dict[str, Any]
    """Its name, fingerprint, synthetic, classes, how many articles and sites, and the file of its titles."""
    transfer: dict[str, dict[str, Any]]
    """For each other corpus its name, fingerprint, classes, site_names and their domains."""
    models: dict[str, dict[str, Any]]
    """For each model its `kind`, which is a probe or a class, its main `options`, and Table 8's `group_size`."""
    cells: list[StoredCell]
    focus: str
    reference: str
    part: str
    wandb: dict[str, Any]
    version: str = __version__

    @classmethod
    def read(cls, folder: Path) -> StudyPlan:
        if not (folder / STUDY).exists():
            raise InputError(
                f"{folder} has no {STUDY}, so it is no study. Give the --out of an earlier study."
            )
        content = read_json(folder / STUDY, FORMAT_VERSION)
        del content[VERSION_KEY]
        try:
            require_names(STUDY, [*content["models"], *content["transfer"]])
            content["cells"] = [StoredCell(**cell) for cell in content["cells"]]
            return cls(folder=folder, **content)
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / STUDY} is damaged ({error}). Restore it from a copy.") from error

    def write(self) -> None:
        content = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_json(self.folder / STUDY, {VERSION_KEY: FORMAT_VERSION, **content})

    def lock(self, name: str, timeout: float = -1) -> FileLock:
        """The system frees it when its process ends, however that happens."""
        with writing(path := self.folder / ".locks" / name.replace("/", ".")):
            return FileLock(path, timeout=timeout)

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

    @cached_property
    def words(self) -> dict[str, str]:
        """What each model is, for a reader. A user's recipe keeps its name beside that."""
        words = {name: in_words(model) for name, model in self.models.items()}
        uses = Counter(words.values())
        return {
            name: own if name in RECIPES and uses[own] == 1 else f"{own} ({name})"
            for name, own in words.items()
        }

    def run_folder(self, cell: StoredCell) -> Path:
        return self.folder / cell.path

    def transfer_folders(self, cell: StoredCell) -> dict[str, Path]:
        """For each other corpus that the cell scores, the folder of that `predict`. One fold stands for all."""
        return {
            name: self.run_folder(cell) / "transfer" / f"{name}-{corpus['fingerprint'][:12]}"
            for name, corpus in self.transfer.items()
            if cell.strategy == self.focus and not cell.fold
        }

    def missing_transfers(self, cell: StoredCell) -> dict[str, Path]:
        folders = self.transfer_folders(cell).items()
        return {name: folder for name, folder in folders if not _whole(folder / "predict" / PREDICTIONS)}

    def has_results(self, cell: StoredCell) -> bool:
        """Whether the cell's folder has its split, and whole predictions for test and every other scored part."""
        folder = self.run_folder(cell)
        try:
            parts = read_manifest(folder)["parts"].keys() & {"test"}
            parts |= {name.partition("/")[0] for name in (read_metrics(folder) if parts else ())}
        except InputError:
            return False
        return all(_whole(folder / part / PREDICTIONS) for part in parts & {"val", "test", "seen"})

    def fitted(self, cell: StoredCell) -> bool:
        return Record.read(self.run_folder(cell)).fitted and self.has_results(cell)

    def status(self, cell: StoredCell) -> Status:
        if self.fitted(cell) and not self.missing_transfers(cell):
            return "done"
        return "failed" if self.error(cell) else "started" if self.run_folder(cell).exists() else "to do"

    def error(self, cell: StoredCell) -> str | None:
        return cell.refusal or Record.read(self.run_folder(cell)).error


def find_study(path: str) -> Path:
    """The folder itself, or for that of a crossval its study."""
    folder = Path(path).expanduser()
    return folder / FOLDS if (folder / FOLDS / STUDY).exists() else folder


def reads_bodies(model: dict[str, Any]) -> bool:
    """Of an entry of `StudyPlan.models`. A user's own module is taken to read them."""
    options = model["options"]
    return (
        model["kind"] != "TitleClassifier"
        and options.get("input") != "title"
        and options.get("pair") is not False
    )


def in_words(model: dict[str, Any], with_input: bool = True) -> str:
    """Name an entry of `StudyPlan.models`.

    >>> in_words({"kind": "FrozenClassifier", "options": {"encoder": "FacebookAI/roberta-base", "pair": False}})
    'frozen roberta-base on titles'
    """
    kind, options = model["kind"], model["options"]
    text = (" on titles and bodies" if reads_bodies(model) else " on titles") * with_input
    if kind == "logistic":
        return f"{'tuned ' * (options['c'] is None)}TF-IDF{text}"
    if kind in (FROZEN, "TitleClassifier", "PairClassifier"):
        encoder = Path(options["encoder"]).name + " + TF-IDF" * options.get("tfidf", False)
        return f"{'frozen' if kind == FROZEN else 'fine-tuned'} {encoder}{text}"
    return "majority class" if kind == "majority" else kind


def _whole(parquet: Path) -> bool:
    try:
        pq.read_metadata(parquet)
    except OSError, pa.ArrowException:
        return False
    return True
