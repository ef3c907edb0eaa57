"""A neural model: what `fit` and `predict` are given, and which of it a result depends on."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import xxhash

from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import Cell
from lightning_unreliable.grid.cells import Fold
from lightning_unreliable.splits import keeps_classes_unequal
from lightning_unreliable.study.options import CorpusOptions, DataOptions, Recipe, StudyOptions
from lightning_unreliable.study.own_code import own_code
from lightning_unreliable.study.plan import FROZEN

OURS = "lightning_unreliable."
# Where and how fast a run goes, which may differ between shards and between attempts.
_INCIDENTAL = {
    "wandb",
    "last",
    *(f"data.init_args.{name}" for name in ("num_workers", "eval_batch_size", "split_seed")),
    *(f"data.init_args.{field.name}" for field in fields(DataOptions)),  # the split's digest stands for these
    *(f"trainer.{name}" for name in ("accelerator", "strategy", "devices", "num_nodes", "default_root_dir")),
    *(f"trainer.{name}" for name in ("logger", "log_every_n_steps", "enable_progress_bar", "profiler")),
}


@dataclass(frozen=True)
class Fit:
    config: dict[str, Any]
    """All options of `fit`. They are read once, so a config file that is edited later changes nothing."""
    pin: tuple[str, str] | None = None
    """The Hub encoder as it was asked for, and the commit that this meant."""

    @classmethod
    def of_args(cls, args: list[str]) -> Self:
        from lightning_unreliable import runs

        return cls(runs.resolve(args))

    @classmethod
    def of_recipe(cls, recipe: Recipe, study: StudyOptions) -> Self:
        options = [*study.fit.options.items(), *recipe.options.items()]
        try:
            fit = cls.of_args(fit_args([*recipe.configs, *study.fit.configs], options))
        except InputError as error:
            listed = any(isinstance(value, list) and name in str(error) for name, value in options)
            raise InputError(
                f"{error}{' To compare several values, list them under vary.' * listed}"
            ) from error
        shared, own = as_json(asdict(study.data)), fit.config["data"]["init_args"]
        for name, default in (asdict(DataOptions()) | {"split_seed": None}).items():
            if name != "fold" and as_json(own[name]) not in (default, shared.get(name)):
                raise InputError(
                    f"it sets data.{name}, but all models share the study's corpus, seeds and splits, so that "
                    "they can be compared. Remove it there, and give it to the study."
                )
        return fit

    def checked(self, strategies: Sequence[str]) -> Self:
        config, module = self.config, self.config["data"]["class_path"]
        if config["ckpt_path"] or config["run_dir"] or config["trainer"]["fast_dev_run"]:
            raise InputError("ckpt_path, run_dir and trainer.fast_dev_run are for a single fit. Remove them.")
        if config["trainer"]["num_nodes"] != 1:
            raise InputError(
                "Each fit runs on one node. Remove trainer.num_nodes, and spread the fits with --shard."
            )
        if not module.startswith(OURS) and (other := set(strategies) - {resolve_name(module).strategy}):
            raise InputError(
                f"{module} draws a {resolve_name(module).strategy} split, so it cannot serve the {min(other)} "
                "strategy. Derive it from that strategy's DataModule, or pass your code as data.collate_fn."
            )
        return self

    def pinned(self, revisions: dict[str, str]) -> Fit:
        """The same on one commit of its Hub encoder. `revisions` has those that are settled, and gains this one."""
        from lightning_unreliable.models import Classifier
        from lightning_unreliable.models.pretrained import resolve_revision

        config = deepcopy(self.config)
        if not issubclass(resolve_name(config["model"]["class_path"]), Classifier):
            return self
        model = config["model"]["init_args"]
        asked = f"{model['encoder']}@{model['revision'] or 'main'}"
        if not (commit := revisions.get(asked) or resolve_revision(model["encoder"], model["revision"])):
            return self
        model["revision"] = revisions[asked] = commit
        return Fit(config, (asked, commit))

    @property
    def kind(self) -> str:
        return self.config["model"]["class_path"].rpartition(".")[2]

    def needs_val(self, fold: Fold) -> bool:
        """Whether it chooses anything on val. The fit on all sites does without, unless a callback watches val."""
        watched = "monitor" in json.dumps(self.config["trainer"]["callbacks"])
        return watched or (self.kind != FROZEN and fold != "all")

    @property
    def starts_processes(self) -> bool:
        """Whether Lightning may start the command again for other devices, which must not start the study again."""
        devices = self.config["trainer"]["devices"]
        one = devices in (1, "1") or (isinstance(devices, list) and len(devices) == 1)
        return not one or self.config["trainer"]["strategy"] != "auto"

    def description(self) -> dict[str, Any]:
        """Its entry of `StudyPlan.models`."""
        schedule = {name: self.config["trainer"][name] for name in ("max_epochs", "precision")}
        schedule["batch_size"] = self.config["data"]["init_args"]["batch_size"]
        return {
            "kind": self.kind,
            "options": self.config["model"].get("init_args", {}) | schedule,
            "group_size": self.config["distances"]["group_size"],
        } | ({"pinned": self.pin} if self.pin else {})

    def identity(self) -> dict[str, Any]:
        """What a result depends on: the options, the files of a local encoder, and the user's own code."""
        identity = _flat(self.config)
        if identity["data.class_path"].startswith(OURS):  # the strategy stands for it
            del identity["data.class_path"]
        if (encoder := identity.get(name := "model.init_args.encoder")) and Path(str(encoder)).is_dir():
            identity[name] = {
                path.name: _file_digest(path) for path in Path(encoder).iterdir() if path.is_file()
            }
        callbacks = identity.get("trainer.callbacks", [])
        named = [value for name, value in identity.items() if name.endswith(("class_path", "collate_fn"))]
        if code := own_code(identity["model.class_path"], named + [own["class_path"] for own in callbacks]):
            identity["code"] = code
        return identity

    def for_cell(self, cell: Cell, data: DataOptions, wandb: dict[str, Any], folder: Path) -> dict[str, Any]:
        from lightning_unreliable.datamodules import splits

        config: dict[str, Any] = deepcopy(self.config) | {"wandb": wandb, "run_dir": folder}
        own = config["data"]
        # A split_seed is the cell's seed, and training then has its own.
        if own["init_args"]["split_seed"] is None:
            config["seed_everything"] = cell.seed
        if own["class_path"].startswith(OURS):
            module = next(
                each for each in vars(splits).values() if getattr(each, "strategy", None) == cell.strategy
            )
            own["class_path"] = f"{OURS}datamodules.{module.__name__}"
        own["init_args"] |= asdict(data) | asdict(cell.draw.options(data, self.needs_val(cell.fold)))
        if keeps_classes_unequal(cell.strategy, data.balance) and config["best"]["monitor"] == "val/accuracy":
            config["best"]["monitor"] = "val/balanced_accuracy"
        return as_json(config)

    def for_transfer(self, corpus: CorpusOptions, checkpoint: Path, folder: Path) -> dict[str, Any]:
        # Checkpoints withhold the classes of other packages, so the model is named again.
        own = {"model": self.config["model"], "data": {"init_args": asdict(corpus)}}
        trainer = {
            name: self.config["trainer"][name] for name in ("accelerator", "strategy", "devices", "precision")
        }
        quiet = {"embeddings": {"per_site": 0}, "wandb": {"mode": "disabled"}}
        return as_json(own | quiet | {"trainer": trainer, "ckpt_path": checkpoint, "run_dir": folder})


def fit_args(configs: Iterable[Any], options: Iterable[tuple[str, Any]]) -> list[str]:
    """Configs, and options that are laid over them, as the arguments of `fit`.

    >>> fit_args(["robust.yaml"], [("model.c", None), ("model", {"class_path": "mine.Model"})])
    ['--config', 'robust.yaml', '--model={"class_path": "mine.Model"}', '--model.c=null']
    """

    def text(value: Any) -> str:
        value = as_json(value)
        return value if isinstance(value, str) else json.dumps(value)

    def names_class(name: str, value: Any) -> bool:
        return name in ("model", "data") and (not isinstance(value, Mapping) or "class_path" in value)

    # A class comes first, since it decides what options there are.
    options = sorted(options, key=lambda own: not names_class(*own))
    args = [word for config in configs for word in ("--config", text(config))]
    return args + [f"--{name}={text(value)}" for name, value in options]


def as_json(value: Any) -> Any:
    """With paths as text, and classes and functions by the names that import them."""

    def spelled(own: Any) -> Any:
        if isinstance(own, os.PathLike):
            return os.fspath(own)
        if hasattr(own, "__qualname__"):
            return f"{own.__module__}.{own.__qualname__}"
        if hasattr(own, "tolist"):  # NumPy's numbers
            return own.tolist()
        raise InputError(
            f"An option cannot be a {type(own).__name__} object, since each fit builds its own. Give its class, "
            'or {"class_path": ..., "init_args": {...}}.'
        )

    return json.loads(json.dumps(value, default=spelled))


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if (name := f"{prefix}{key}") not in _INCIDENTAL and value is not None:
            flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
