"""The LightningCLI of fit, validate, test and predict. It builds the objects, and runs nothing."""

import json
import re
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.plugins.io import CheckpointIO

from lightning_unreliable.callbacks import BestCheckpoint, EmbeddingDump, Resumable, SiteDistances, SiteVote
from lightning_unreliable.callbacks.progress import ProgressLines
from lightning_unreliable.checkpoints import (
    BEST,
    FOLDER,
    KEY,
    LAST,
    SafeCheckpointIO,
    find_checkpoint,
    loader_position,
    read_checkpoint,
    run_of,
)
from lightning_unreliable.datamodules import ArticleDataModule, SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import TitleClassifier
from lightning_unreliable.models.files import MODELS
from lightning_unreliable.models.pretrained import resolve_revision
from lightning_unreliable.parsing import Parser, with_shipped_configs
from lightning_unreliable.runs.launch import launched_trainer
from lightning_unreliable.runs.precision import default_precision
from lightning_unreliable.runs.record import RunRecord
from lightning_unreliable.runs.stored import (
    for_storing,
    inherited,
    require_restated,
    require_resumable,
    require_same_model,
    require_same_run,
    require_same_training,
)
from lightning_unreliable.splits import keeps_classes_unequal
from lightning_unreliable.storage import cache_root
from lightning_unreliable.terminal import PROGRAM
from lightning_unreliable.tracking import WandbOptions
from lightning_unreliable.verdicts import Calibration

TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "devices": 1,
    "max_epochs": 3,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 10,
    "enable_model_summary": False,
    "enable_autolog_hparams": False,
}
# Python caches equal unions, so an earlier import can put float before int in the Trainer's own annotations.
# 1 would then be parsed as 1.0, which means every batch.
BATCH_LIMITS = {f"limit_{stage}_batches" for stage in ("train", "val", "test", "predict")}


class _Parser(Parser, LightningArgumentParser):
    pass


class RunCLI(LightningCLI):
    """Starts from the options in the checkpoint, if there is one, and refuses those that contradict it."""

    datamodule: ArticleDataModule

    def __init__(self, command: str, args: list[str] | dict[str, Any], description: str = "") -> None:
        self.command = command
        self.checkpoint: dict[str, Any] = {}
        self.checkpoint_path: Path | None = None
        super().__init__(
            LightningModule,
            SplitDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=_Parser,
            parser_kwargs={
                "prog": f"{PROGRAM} {command}",
                "description": description,
            },
            args=args,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help=f"A checkpoint, or the folder of a run: then its {LAST} to resume, or its {BEST} to score. "
            "predict also takes a transformers classifier.",
        )
        parser.add_argument(
            "--run_dir",
            type=str | None,
            help="The run's folder, in place of a new one. If a fit was interrupted there, it goes on.",
        )
        data = {"class_path": "lightning_unreliable.datamodules.SiteSplitDataModule"}
        parser.add_subclass_arguments(SplitDataModule, "data", default=data, fail_untyped=False)
        model = {"class_path": f"lightning_unreliable.models.{TitleClassifier.__name__}"}
        parser.add_subclass_arguments(LightningModule, "model", default=model, fail_untyped=False)
        parser.add_class_arguments(
            Trainer,
            "trainer",
            skip=set(BATCH_LIMITS),
            fail_untyped=False,
            instantiate=False,
            sub_configs=True,
        )
        for name in sorted(BATCH_LIMITS):
            parser.add_argument(
                f"--trainer.{name}", type=int | float | None, help="A number, or as a float a share."
            )
        parser.set_defaults({f"trainer.{name}": value for name, value in self.trainer_defaults.items()})

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        # Sections of their own, since a second --config replaces the list trainer.callbacks.
        wired: Any = {"folder", "dirpath", "classes", "training_batches", "upload_titles"}
        parser.add_class_arguments(EmbeddingDump, "embeddings", skip=wired, instantiate=False)
        parser.add_class_arguments(SiteDistances, "distances", skip=wired)
        parser.add_class_arguments(BestCheckpoint, "best", skip=wired)
        parser.add_class_arguments(Resumable, "last", skip=wired)
        parser.add_class_arguments(WandbOptions, "wandb")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        args = ["--config", json.dumps(args)] if isinstance(args, dict) else with_shipped_configs(args)
        # Which --model.* options there are depends on the checkpoint, which is not read yet.
        has_checkpoint = any(arg.startswith("--ckpt_path") for arg in args)
        self.config = parser.parse_args(_without(args, r"--model\.(?!help).*") if has_checkpoint else args)
        resumable = (
            self.command == "fit" and self.config.run_dir and Path(self.config.run_dir, FOLDER, LAST).exists()
        )
        if not (path := self.config.ckpt_path or (resumable and self.config.run_dir)):
            if self.command != "fit":
                raise InputError(
                    f"{self.command} needs a trained model. Give --ckpt_path the folder that fit printed."
                )
            data = self.config.data
            if keeps_classes_unequal(resolve_name(data.class_path).strategy, data.init_args.get("balance")):
                # Plain accuracy would favour the larger class.
                parser.set_defaults({"best.monitor": "val/balanced_accuracy"})
                self.config = parser.parse_args(args)
            return
        self._start_from(path, parser, args)

    def _start_from(self, path: str, parser: LightningArgumentParser, args: list[str]) -> None:
        self.checkpoint_path = find_checkpoint(path, LAST if self.command == "fit" else BEST)
        self.checkpoint = read_checkpoint(self.checkpoint_path)
        options, withheld = inherited(self.checkpoint, self.command)
        require_restated(withheld, self._dump(self.config), self._dump(parser.parse_args([])))
        first = ["--config", json.dumps(options)]
        stored, self.config = parser.parse_args(first), parser.parse_args(first + args)
        if self.command == "fit":
            require_resumable(self.checkpoint_path, self.checkpoint, self.config.trainer.max_epochs)
            require_same_training(self._dump(stored), self._dump(self.config), withheld)
        elif "model" not in withheld:
            # A config file's model is the recipe that the run began from. A flag would be a wish to change it.
            flagged = parser.parse_args(first + _without(args, "--config|-c"))
            require_same_model(self._dump(stored)["model"], self._dump(flagged)["model"])
            self.config.model = flagged.model

    def instantiate_classes(self) -> None:
        """Build all but the model, which `build_model` does once the data has been found usable."""
        without_model = self.config.clone()
        without_model.pop("model")
        self.config_init = built = self.parser.instantiate(without_model)
        self.datamodule = self._data(built.data)
        self.record = RunRecord(
            self.command, {}, self.datamodule, built.wandb if built.trainer.logger in (None, True) else None
        )
        if self.command == "fit" and self.checkpoint:
            self.record.wandb_id = self.checkpoint[KEY].get("wandb_id") or self.record.wandb_id
            built.data.load_state_dict({"position": loader_position(self.checkpoint)})
        try:
            self.trainer = self._build_trainer(built)
        except InputError:
            raise
        except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"The Trainer refuses its options: {' '.join(str(error).split())} See --trainer.* in --help."
            ) from error

    def build_model(self) -> None:
        """Build the model, from the checkpoint if it is one of ours, and settle what the run records."""
        spec = self.config.model
        package, _, name = spec.class_path.rpartition(".")
        shipped = MODELS.get(name) if package.startswith("lightning_unreliable.") else None
        if shipped and not self.checkpoint:
            spec.init_args.revision = resolve_revision(spec.init_args.encoder, spec.init_args.revision)
        self.options = self.record.options = for_storing(self._dump(self.config))
        self.record.folder = self._chosen_folder()
        self.restored = bool(shipped and self.checkpoint)
        if shipped and self.checkpoint:
            self.model = shipped(**spec.init_args.as_dict(), _checkpoint=self.checkpoint)
        else:
            self.model = self.parser.instantiate(Namespace(model=spec)).model

    @property
    def calibration(self) -> Calibration | None:
        return self.checkpoint.get(KEY, {}).get("calibration")

    def _build_trainer(self, built: Namespace) -> Trainer:
        options = dict(built.trainer)
        dump = EmbeddingDump(**built.embeddings, upload_titles=built.wandb.upload_text)
        callbacks = [self.record, SiteVote(), dump, built.distances]
        if options["enable_checkpointing"] is not False:
            callbacks += [built.best, built.last]
        options["callbacks"] = callbacks + _listed(options["callbacks"])
        has_bar = any(isinstance(callback, ProgressBar) for callback in options["callbacks"])
        if options["enable_progress_bar"] is not False and not has_bar and not sys.stdout.isatty():
            options["callbacks"].append(ProgressLines())
        options["plugins"] = _listed(options["plugins"])
        if not any(isinstance(plugin, CheckpointIO) for plugin in options["plugins"]):
            options["plugins"].append(SafeCheckpointIO())
        if self.record.wandb:
            options["logger"] = False  # until the run has a folder
        trained = self.checkpoint if self.checkpoint or self.command != "fit" else None
        options["precision"] = options["precision"] or default_precision(options["accelerator"], trained)
        return launched_trainer(options)

    def _data(self, parsed: SplitDataModule) -> ArticleDataModule:
        if self.checkpoint_path:
            if (table := Path(str(parsed.path))).is_relative_to(cache_root()) and not table.exists():
                raise InputError(
                    "This run's articles were given in memory, and their copy has been pruned from the cache. "
                    "Save the same articles as a Parquet file, and give that as --data.path."
                )
            parsed.use_split_of(run_of(self.checkpoint_path))
        return parsed

    def _chosen_folder(self) -> Path | None:
        if self.command == "fit" and self.checkpoint_path:
            return run_of(self.checkpoint_path)
        if not self.config.run_dir:
            return None
        require_same_run(Path(self.config.run_dir), self.options if self.command == "fit" else None)
        return Path(self.config.run_dir)

    def _dump(self, config: Namespace) -> dict[str, Any]:
        return yaml.safe_load(self.parser.dump(config, skip_none=False))


def _without(args: list[str], flag: str) -> list[str]:
    """Leave out the flags that match a pattern, with their values."""
    found = [place for place, arg in enumerate(args) if re.fullmatch(flag, arg.partition("=")[0])]
    dropped = {*found, *(place + 1 for place in found if "=" not in args[place])}
    return [arg for place, arg in enumerate(args) if place not in dropped]


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]
