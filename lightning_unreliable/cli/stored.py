"""The options that a run stores, and those of them that a later command takes from its checkpoint."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytorch_lightning.strategies import StrategyRegistry

from lightning_unreliable.checkpoints import KEY
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import Classifier

# The options through which a Trainer can be made to import a module or build an object.
_CLASS_OPTIONS = {"accelerator", "strategy", "logger", "callbacks", "profiler", "plugins"}
_SECRET = re.compile(r"(^|_)(api_key|key|token|password|secret)$")


def for_storing(options: dict[str, Any]) -> dict[str, Any]:
    """The options with paths that hold in any working folder, and without keys or the way to resume."""
    stored = _without_secrets(options) | {"ckpt_path": None, "run_dir": None}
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
    options["trainer"] = {name: value for name, value in trainer.items() if _is_plain(name, value)}
    withheld += [f"trainer.{name}" for name in trainer.keys() - options["trainer"].keys()]
    if command == "predict" and "data" in options:
        # How the training corpus was labelled says nothing about a new one.
        data = options["data"].get("init_args", {})
        options["data"] = {
            "init_args": {key: data[key] for key in ("batch_size", "eval_batch_size") if key in data}
        }
    return options, withheld


def require_same(what: str, stored: Any, asked: Any, remedy: str) -> None:
    """Refuse an option that the checkpoint would silently overrule."""
    if stored == asked:
        return
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key in (key for key in stored if key in asked):
            require_same(
                what if key in ("init_args", "class_path") else f"{what}.{key}",
                stored[key],
                asked[key],
                remedy,
            )
        return
    raise InputError(f"The run was made with --{what} {stored}, not {asked}. {remedy}")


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
    return len(names) == 1 and value.get("class_path") in set(_class_paths(base))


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


def _class_paths(base: type) -> Iterator[str]:
    """Every name of the subclasses that are already imported."""
    for subclass in base.__subclasses__():
        package = subclass.__module__.rpartition(".")[0]
        yield from (
            subclass.__name__,
            f"{package}.{subclass.__name__}",
            f"{subclass.__module__}.{subclass.__name__}",
        )
        yield from _class_paths(subclass)
