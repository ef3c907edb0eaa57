"""The commands fit, validate, test and predict."""

import logging
import shlex
import warnings
from typing import Any

from transformers.utils import logging as transformers_logging

from lightning_unreliable.analysis import read_predictions
from lightning_unreliable.callbacks import Interrupted
from lightning_unreliable.checkpoints import BEST, read_checkpoint
from lightning_unreliable.datamodules import SplitDataModule
from lightning_unreliable.models import Classifier
from lightning_unreliable.results import METRICS, metrics_table, read_metrics, verdicts_table
from lightning_unreliable.runs.lightning_cli import RunCLI
from lightning_unreliable.terminal import PROGRAM, printable, short_path

log = logging.getLogger(__name__)


def resolve(args: list[str] | dict[str, Any]) -> dict[str, Any]:
    """Every option of `fit`, from its arguments or from a nested dictionary of options. Nothing is built."""

    class Parsed(RunCLI):
        def instantiate_classes(self) -> None:
            self.options = self._dump(self.config)

    quieten_libraries()
    return Parsed("fit", args).options


def run(command: str, args: list[str] | dict[str, Any], description: str = "") -> None:
    """Run fit, validate, test or predict, from its arguments or from a nested dictionary of options."""
    quieten_libraries()
    cli = RunCLI(command, args, description)
    trainer, model = cli.trainer, cli.model
    if not trainer.is_global_zero:
        logging.getLogger("lightning_unreliable").setLevel(logging.ERROR)
    restored = bool(cli.checkpoint) and isinstance(model, Classifier)
    if restored:
        model.on_load_checkpoint(cli.checkpoint)
    _check_input(cli)
    failed = True
    try:
        if command == "fit":
            _fit(cli)
        else:
            quiet: dict[str, Any] = {"return_predictions" if command == "predict" else "verbose": False}
            path = None if restored else cli.checkpoint_path
            getattr(trainer, command)(model, datamodule=cli.datamodule, ckpt_path=path, **quiet)
        failed = False
    except Interrupted:
        if trainer.is_global_zero:
            folder = shlex.quote(short_path(str(cli.record.folder)))
            log.warning("\nStopped and saved. To go on: %s fit --ckpt_path %s", PROGRAM, folder)
        raise
    finally:
        wandb_line = cli.record.finish(failed)
    if trainer.is_global_zero:
        print(printable("\n".join(["", *_report(cli), *filter(None, [wandb_line])])))


def quieten_libraries() -> None:
    """Leave out the libraries' notices that do not apply to these commands."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # This one prints the report of --trainer.profiler.
    logging.getLogger("pytorch_lightning.profilers").setLevel(logging.INFO)
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    for message in (
        "The number of training batches .* is smaller than the logging interval",
        "Checkpoint directory .* exists and is not empty",
        ".*LeafSpec.* is deprecated",
        "You called `self.log.*but have no logger configured",
    ):
        warnings.filterwarnings("ignore", message)


def _check_input(cli: RunCLI) -> None:
    """Prepare the data before Lightning starts other processes, so that bad input is reported once.

    Where torchrun or SLURM starts them, they must first join, and then wait for `prepare_data`.
    """
    environment = getattr(cli.trainer.strategy, "cluster_environment", None)
    if environment and cli.trainer.num_nodes == 1 and not environment.creates_processes_externally:
        cli.trainer.strategy.connect(cli.model)
        cli.datamodule.trainer = cli.trainer
        cli.datamodule.prepare_data()


def _fit(cli: RunCLI) -> None:
    """Train, and then score the chosen weights on every part."""
    trainer, model, best = cli.trainer, cli.model, cli.config_init.best
    data: Any = cli.datamodule
    cli.checkpoint = {}  # frees the file, which the next checkpoint replaces
    trainer.fit(model, datamodule=data, ckpt_path=cli.checkpoint_path)
    if best.best_model_path and trainer.is_global_zero:
        # Lightning sends the first process's weights to the others, so nodes need no shared disk.
        model.load_state_dict(read_checkpoint(best.best_model_path)["state_dict"])
    elif (
        not best.best_model_path
        and best in trainer.checkpoint_callbacks
        and not cli.config.trainer.fast_dev_run
    ):
        trainer.save_checkpoint(f"{best.dirpath}/{BEST}", weights_only=True)
    data.test_parts = ["val", *data.test_parts]
    trainer.test(model, datamodule=data, verbose=False)


def _report(cli: RunCLI) -> list[str]:
    data, folder = cli.datamodule, cli.record.folder
    assert folder
    manifest = data.split.manifest if isinstance(data, SplitDataModule) else None
    model = " on ".join(
        [type(cli.model).__name__, *([cli.model.encoder] if isinstance(cli.model, Classifier) else [])]
    )
    split = f", {manifest['strategy']} split, seed {manifest['seed']}" if manifest else ""
    lines = [f"{model}: {data.corpus.name}{split}", ""]
    metrics = read_metrics(folder) if (folder / METRICS).exists() else {}
    if any(name.endswith("/accuracy") for name in metrics):
        lines.append(metrics_table(metrics, manifest))
    if cli.command == "predict":
        if len(votes := read_predictions(folder / "predict" / "sites.parquet")):
            lines += ["", verdicts_table(votes)]
        lines.append("A verdict is a statistical guess learned from weak labels, not a fact check.")
    if data.corpus.synthetic or (getattr(cli.model, "trained_on", None) or {}).get("corpus", {}).get(
        "synthetic"
    ):
        lines.append("The demo corpus is synthetic: these results say nothing about real news.")
    contents = ", ".join(sorted(f"{path.name}/" if path.is_dir() else path.name for path in folder.iterdir()))
    return [*lines, f"Files: {short_path(folder)} ({contents})"]
