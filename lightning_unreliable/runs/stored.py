"""The options that a run stores, and those of them that a later command takes from its checkpoint."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning.strategies import StrategyRegistry

from lightning_unreliable.checkpoints import BEST, KEY, LAST
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import Classifier
from lightning_unreliable.results import PREDICTIONS
from lightning_unreliable.runs.record import CONFIG
from lightning_unreliable.splits.files import IDS, MANIFEST
from lightning_unreliable.terminal import PROGRAM

# The options through which a Trainer can be made to import a module or build an object.
_CLASS_OPTIONS = {"accelerator", "strategy", "logger", "callbacks", "profiler", "plugins"}
SCORING_OPTIONS = {"packed"}
"""The options of a model that can be chosen anew when it is scored."""
_SECRET = re.compile(r"(^|_)(api_key|key|token|password|secret)$")


def for_storing(options: dict[str, Any]) -> dict[str, Any]:
    """The options with paths that hold in any working folder, and without keys or the way to resume."""
    # Stored as null, these two would undo the flags that stand before `--config RUN/config.yaml`.
    stored = _without_secrets(
        {name: own for name, own in options.items() if name not in ("ckpt_path", "run_dir")}
    )
    data = stored["data"].get("init_args", {})
    for name in {"path", "site_labels"} & data.keys():
        data[name] = (
            [_absolute(path) for path in data[name]]
            if isinstance(data[name], list)
            else _absolute(data[name])
        )
    return stored


def inherited(checkpoint: dict[str, Any], command: str) -> tuple[dict[str, Any], list[str]]:
    """The stored options that `command` starts from, and the names of those withheld.

    A checkpoint can come from anyone, so options that name a class of another package are withheld.
    """
    own = checkpoint[KEY]
    # A model that was trained from Python has only its hyperparameters.
    model = {"class_path": own.get("model"), "init_args": checkpoint.get("hyper_parameters", {})}
    stored = own.get("options", {"model": model})
    trainer = stored.get("trainer", {}) if command == "fit" else {}
    sections = ["seed_everything", "model", "data", "embeddings", "wandb"]
    sections += {"fit": ["distances", "best", "last"], "predict": []}.get(command, ["distances"])
    options = {name: stored[name] for name in sections if name in stored}

    withheld = [name for name, value in options.items() if not _is_own(name, value)]
    options = {name: value for name, value in options.items() if name not in withheld}
    if (data := options.get("data", {}).get("init_args", {})).get("collate_fn"):
        options["data"] = options["data"] | {"init_args": data | {"collate_fn": None}}
        withheld.append("data.collate_fn")
    options["trainer"] = {name: value for name, value in trainer.items() if _is_plain(name, value)}
    withheld += [f"trainer.{name}" for name in trainer.keys() - options["trainer"].keys()]
    if command != "fit":  # a checkpoint does not choose who is sent your results
        options["wandb"] = _only(options.get("wandb", {}), "mode", "project")
    if command == "predict":  # how the training corpus was labelled says nothing about a new one
        sizes = _only(options.get("data", {}).get("init_args", {}), "batch_size", "eval_batch_size")
        options["data"] = {"init_args": {"path": [], **sizes}}
        withheld = [name for name in withheld if name != "data"]
    return options, withheld


def require_restated(withheld: list[str], given: dict[str, Any], defaults: dict[str, Any]) -> None:
    """Refuse to go on without the withheld options, unless the user has given them."""

    def find(options: dict[str, Any], name: str) -> Any:
        section, _, key = name.partition(".")
        value = options[section]
        if key:
            return value.get("init_args", value).get(key)
        return value["class_path"] if section in ("model", "data") else value

    if missing := [name for name in withheld if find(given, name) == find(defaults, name)]:
        raise InputError(
            f"The checkpoint names code of another package in {', '.join(missing)}. Loading it would run "
            f"it, so it is left to you: if you trust the run, add --config with its {CONFIG}."
        )


def require_same_training(stored: dict[str, Any], asked: dict[str, Any], withheld: list[str]) -> None:
    """Refuse options that a resumed run's optimizer and position would overrule. The split checks its own."""

    def training(options: dict[str, Any]) -> dict[str, Any]:
        return _only(
            options, *(name for name in ("seed_everything", "model", "best") if name not in withheld)
        ) | {
            "data": _only(options["data"]["init_args"], *([] if "data" in withheld else ["batch_size"])),
            "trainer": _only(
                options["trainer"], "accumulate_grad_batches", "limit_train_batches", "gradient_clip_val"
            ),
        }

    _require_same(
        training(stored),
        training(asked),
        "Leave that option out to resume, or start a new run in another folder.",
    )


def require_same_model(stored: dict[str, Any], asked: dict[str, Any]) -> None:
    """Refuse model options that could not change a trained model, so that none is dropped in silence."""
    fixed = {name: value for name, value in stored["init_args"].items() if name not in SCORING_OPTIONS}
    remedy = "Leave that option out: the checkpoint has it, and only a new fit can change it."
    _require_same(stored | {"init_args": fixed}, asked, remedy, "model")


def require_same_run(folder: Path, options: dict[str, Any] | None) -> None:
    """Refuse a folder that holds anything but the start of a fit with these options."""
    remedy = f"{folder} is not empty, and is never overwritten. Give --run_dir a new folder."
    if options and (folder / CONFIG).is_file():
        try:
            stored = yaml.safe_load((folder / CONFIG).read_bytes())
        except yaml.YAMLError:
            stored = None
        if not isinstance(stored, dict) or options.keys() - stored.keys():
            raise InputError(remedy)
        _require_same(stored, options, remedy)
        if _is_finished(folder):
            raise InputError(
                f"{folder} holds a finished run. Without its {LAST} it cannot go on, and would be replaced. "
                f"To score it again, run {PROGRAM} test --ckpt_path with that folder. "
                "To train anew, give --run_dir a new folder."
            )
    elif folder.is_file() or any(path.name not in (IDS, MANIFEST) for path in folder.glob("[!.]*")):
        raise InputError(remedy)


def require_resumable(path: Path, checkpoint: dict[str, Any], max_epochs: int | None) -> None:
    """Refuse a checkpoint that `fit` cannot go on from, before anything in its run's folder is changed."""
    if "optimizer_states" not in checkpoint:
        raise InputError(f"{path} holds weights only. To resume, give --ckpt_path the run's {LAST}.")
    if max_epochs is not None and 0 <= max_epochs < (epoch := checkpoint["epoch"] + 1):
        raise InputError(
            f"The run has reached epoch {epoch}, which is beyond --trainer.max_epochs {max_epochs}. "
            "Leave that option out, or raise it."
        )
    if _is_finished(folder := path.parent.parent) and not path.with_name(BEST).exists():
        raise InputError(
            f"{folder} has lost its {BEST}, so the scores of its best weights would be replaced by those of the "
            f"last. Put the file back, or score the last weights with {PROGRAM} test --ckpt_path and that {LAST}."
        )


def _is_finished(folder: Path) -> bool:
    return (folder / "test" / PREDICTIONS).exists()


def _require_same(stored: Any, asked: Any, remedy: str, name: str = "") -> None:
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key in (key for key in stored if key in asked):
            inner = name if key in ("init_args", "class_path") else f"{name}.{key}".lstrip(".")
            _require_same(stored[key], asked[key], remedy, inner)
    elif stored != asked:
        raise InputError(f"The run was made with --{name} {stored}, not {asked}. {remedy}")


def _only(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _absolute(path: str | None) -> str | None:
    local = path and path != "demo" and (Path(path).exists() or glob.glob(path, recursive=True))  # noqa: PTH207
    return str(Path(path).absolute()) if path and local else path


def _without_secrets(value: Any, in_trainer: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_secrets(item, in_trainer) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: None
        if in_trainer and _SECRET.search(str(key).lower())
        else _without_secrets(item, in_trainer or key == "trainer")
        for key, item in value.items()
    }


def _is_own(section: str, value: Any) -> bool:
    base = {"model": Classifier, "data": SplitDataModule}.get(section)
    if base is None:
        return isinstance(value, dict | int) and not any(_named_classes(value))
    names = list(_named_classes(value))
    return len(names) == 1 and isinstance(value, dict) and value.get("class_path") in set(_class_paths(base))


def _is_plain(name: str, value: Any) -> bool:
    if name not in _CLASS_OPTIONS:
        return not any(_named_classes(value))
    words = {"auto", "cpu", "gpu", "cuda", "mps", "simple", "advanced", *StrategyRegistry}
    return not value or value is True or (isinstance(value, str) and value in words)


def _named_classes(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from (item or True for key, item in value.items() if "class_path" in str(key))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _named_classes(item)


def _class_paths(base: type[Any]) -> Iterator[str]:
    """Every name of the subclasses that are already imported."""
    for subclass in base.__subclasses__():
        package = subclass.__module__.rpartition(".")[0]
        yield from (
            subclass.__name__,
            f"{package}.{subclass.__name__}",
            f"{subclass.__module__}.{subclass.__name__}",
        )
        yield from _class_paths(subclass)
