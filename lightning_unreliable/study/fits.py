"""The neural cells: what `fit` and `predict` are given, and which of it a result depends on."""

import hashlib
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Protocol

import xxhash

from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import SplitOptions, options_for
from lightning_unreliable.study.options import CorpusOptions, DataOptions, Recipe, StudyOptions

# Where and how fast a run goes, which may differ between shards and between attempts.
_INCIDENTAL = {
    "wandb",
    "last",
    "data.class_path",
    *(f"data.init_args.{name}" for name in ("num_workers", "eval_batch_size")),
    *(f"data.init_args.{field.name}" for field in fields(DataOptions)),  # the split's digest stands for these
    *(f"trainer.{name}" for name in ("accelerator", "strategy", "devices", "num_nodes", "default_root_dir")),
    *(f"trainer.{name}" for name in ("logger", "log_every_n_steps", "enable_progress_bar", "profiler")),
}


class Commands(Protocol):
    """The program's own `fit` and `predict`."""

    def resolve(self, args: list[str]) -> dict[str, Any]:
        """Every option of `fit` with these arguments."""

    def run(self, command: str, args: list[str], log: Path, apart: bool) -> None:
        """Run a command, in a process of its own if `apart`."""


def resolve_fit(recipe: Recipe, study: StudyOptions, commands: Commands) -> dict[str, Any]:
    """All options of a recipe's fits. They are read once, so a config that is edited later changes nothing."""
    args = [word for config in (*recipe.configs, *study.fit.configs) for word in ("--config", config)]
    options = [*study.fit.options.items(), *recipe.options.items()]
    # A model's class comes first, since it decides what options there are.
    for name, value in sorted(options, key=lambda own: not _names_model(*own)):
        args.append(f"--{name}={value if isinstance(value, str) else json.dumps(value)}")
    config = commands.resolve(args)

    shared, own = asdict(study.data), config["data"]["init_args"]
    for name, default in (asdict(DataOptions()) | {"split_seed": None}).items():
        if own[name] not in (default, shared.get(name)):
            raise InputError(
                f"it sets data.{name}, but all models share the study's corpus, seeds and splits, so that they "
                "can be compared. Remove it there, and give it to the study."
            )
    if config["ckpt_path"] or config["run_dir"] or config["trainer"]["fast_dev_run"]:
        raise InputError("a study cannot use ckpt_path, run_dir or trainer.fast_dev_run. Remove it.")
    if config["trainer"]["num_nodes"] != 1:
        raise InputError(
            "a cell runs on one node. Remove trainer.num_nodes, and spread the cells with --shard."
        )
    return config


def describe_fit(config: dict[str, Any]) -> dict[str, Any]:
    """What the report says of a neural model."""
    model, trainer = config["model"], config["trainer"]
    schedule = {name: trainer[name] for name in ("max_epochs", "precision")}
    schedule["batch_size"] = config["data"]["init_args"]["batch_size"]
    return {
        "kind": model["class_path"].rpartition(".")[2],
        "options": model.get("init_args", {}) | schedule,
        "group_size": config["distances"]["group_size"],
    }


def fit_identity(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The options that a result depends on. An encoder in a local folder counts by its files."""
    identity: dict[str, Any] = {}
    for key, value in config.items():
        if (name := f"{prefix}{key}") in _INCIDENTAL or value is None:
            continue
        if isinstance(value, dict):
            identity |= fit_identity(value, f"{name}.")
        elif name == "model.init_args.encoder" and Path(value).is_dir():
            identity[name] = {
                path.name: _file_digest(path) for path in Path(value).iterdir() if path.is_file()
            }
        else:
            identity[name] = value
    return identity


def fit_args(
    config: dict[str, Any], data: DataOptions, strategy: str, seed: int, wandb: dict[str, Any]
) -> list[str]:
    from lightning_unreliable.datamodules import SplitDataModule

    module = next(own for own in SplitDataModule.__subclasses__() if own.strategy == strategy)
    splitting: SplitOptions = options_for(strategy, data)
    options = config["data"]["init_args"] | asdict(data) | asdict(splitting)
    own = {"class_path": f"lightning_unreliable.datamodules.{module.__name__}", "init_args": options}
    return ["--config", json.dumps(config | {"seed_everything": seed, "data": own, "wandb": wandb})]


def predict_args(config: dict[str, Any], corpus: CorpusOptions) -> list[str]:
    # Checkpoints withhold the classes of other packages, so the model is named again.
    own = {"model": config["model"], "data": {"init_args": asdict(corpus)}}
    trainer = {name: config["trainer"][name] for name in ("accelerator", "strategy", "devices", "precision")}
    quiet = {"embeddings": {"per_site": 0}, "wandb": {"mode": "disabled"}}
    return ["--config", json.dumps(own | {"trainer": trainer} | quiet)]


def starts_processes(config: dict[str, Any]) -> bool:
    """Whether Lightning may start the command again for other devices, which must not start the study again."""
    trainer = config["trainer"]
    one = trainer["devices"] in (1, "1") or (
        isinstance(trainer["devices"], list) and len(trainer["devices"]) == 1
    )
    return not one or trainer["strategy"] != "auto"


def _names_model(name: str, value: Any) -> bool:
    return name == "model" and (not isinstance(value, dict) or "class_path" in value)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
