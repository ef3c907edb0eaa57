"""The commands fit, validate, test and predict."""

import logging
import shlex
import signal
import warnings
from contextlib import suppress
from typing import Any

from transformers.utils import logging as transformers_logging

from lightning_unreliable.callbacks import Interrupted, run_folder
from lightning_unreliable.checkpoints import read_checkpoint
from lightning_unreliable.datamodules import SplitDataModule
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import Classifier
from lightning_unreliable.results import METRICS, metrics_table, read_metrics
from lightning_unreliable.runs.calibrating import add_verdicts, calibrate_fit
from lightning_unreliable.runs.launch import describe_hardware, hardware
from lightning_unreliable.runs.lightning_cli import RunCLI
from lightning_unreliable.runs.predict import finish_predict
from lightning_unreliable.runs.predict_cli import PredictCLI
from lightning_unreliable.runs.record import CONFIG
from lightning_unreliable.splits import HOLDS_OUT_SITES
from lightning_unreliable.terminal import PROGRAM, printable, short_path
from lightning_unreliable.text.junk import junk_warning

log = logging.getLogger(__name__)

FEW_OUTLETS = 200
"""Up to this many, which outlets a split happens to test moves its score by several points."""


def resolve(args: list[str] | dict[str, Any]) -> dict[str, Any]:
    """Every option of `fit`, from its arguments or from a nested dictionary of options. Nothing is built."""

    class Parsed(RunCLI):
        def instantiate_classes(self) -> None:
            self.options = self._dump(self.config)

    quieten_libraries()
    return Parsed("fit", args).options


def run(
    command: str,
    args: list[str] | dict[str, Any],
    description: str = "",
    summary: bool = True,
    calibrate: bool = True,
) -> None:
    """Run fit, validate, test or predict, from its arguments or from a nested dictionary of options.

    Without `summary` it prints no closing table. Without `calibrate`, a fitted model gives no verdicts.
    """
    quieten_libraries()
    cli = (PredictCLI if command == "predict" else RunCLI)(command, args, description)
    trainer = cli.trainer
    if not trainer.is_global_zero:
        logging.getLogger("lightning_unreliable").setLevel(logging.ERROR)
    _build(cli)
    log.info(describe_hardware(hardware(trainer)))
    try:
        if command == "fit":
            _fit(cli)
        else:
            quiet: dict[str, Any] = {"return_predictions" if command == "predict" else "verbose": False}
            path = None if cli.restored else cli.checkpoint_path
            getattr(trainer, command)(cli.model, datamodule=cli.datamodule, ckpt_path=path, **quiet)
        notes = _judge(cli, calibrate) if trainer.is_global_zero else []
    except Interrupted as stop:
        _finish_interrupted(cli, stop, summary)
        raise
    except BaseException:
        cli.record.finish(failed=True)
        raise
    cli.record.finish(failed=False)
    if trainer.is_global_zero and summary:
        print(printable("\n".join(["", *_report(cli, notes), *cli.record.whereabouts(trainer)])))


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
        ".*does not have many workers",
        "Total length of `list` across ranks is zero",  # a split without val
        "Couldn't infer the batch indices",
        "You called `self.log.*but have no logger configured",
    ):
        warnings.filterwarnings("ignore", message)


def _build(cli: RunCLI) -> None:
    """Read the data and then load the model, so that bad input is reported soon, and by one process only.

    Where torchrun or SLURM starts the processes, they must first join, and then wait for `prepare_data`.
    """
    trainer, data = cli.trainer, cli.datamodule
    environment = getattr(trainer.strategy, "cluster_environment", None)
    first = not environment or (trainer.num_nodes == 1 and not environment.creates_processes_externally)
    if first:
        data.prepare_data()
    if first and isinstance(data, SplitDataModule) and cli.command != "fit":
        wanted = ["val"] if cli.command == "validate" else data.test_parts
        if not data.split.parts.keys() & {*wanted}:
            raise InputError(
                f"This run has no {wanted[0]} part to score. If crossval made it, the model was trained on all sites, "
                f"and the folds' scores are in the folder's {METRICS}. To score new articles, use predict."
            )
    cli.build_model()
    if first and isinstance(data, SplitDataModule) and isinstance(cli.model, Classifier):
        cli.model.require_readable(data.part("train"))


def _fit(cli: RunCLI) -> None:
    """Train, and then score the chosen weights on every part."""
    trainer, model, best = cli.trainer, cli.model, cli.config_init.best
    data: Any = cli.datamodule
    cli.checkpoint = {}  # frees the file, which the next checkpoint replaces
    trainer.fit(model, datamodule=data, ckpt_path=cli.checkpoint_path)
    if best.best_model_path and trainer.is_global_zero:
        # Lightning sends the first process's weights to the others, so nodes need no shared disk.
        model.load_state_dict(read_checkpoint(best.best_model_path)["state_dict"])
    data.test_parts = ["val", *data.test_parts]
    if len(data.split.parts) > 1:
        trainer.test(model, datamodule=data, verbose=False)


def _finish_interrupted(cli: RunCLI, stop: Interrupted, hints: bool) -> None:
    """Let the first process finish its upload to W&B."""
    trainer = cli.trainer
    if hints:
        folder = shlex.quote(short_path(run_folder(trainer)))
        log.warning(
            "\nStopped%s. To go on: %s fit --ckpt_path %s", " and saved" * stop.together, PROGRAM, folder
        )
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a launcher passes on the signal that it got too
    try:
        cli.record.finish(failed=True)
        if hints and trainer.is_global_zero:
            for line in cli.record.whereabouts(trainer):
                log.warning(line)
        if stop.together:  # launchers kill the rest soon after one process exits with an error
            with suppress(RuntimeError):
                trainer.strategy.barrier()
    finally:
        signal.signal(signal.SIGTERM, handler)


def _judge(cli: RunCLI, calibrate: bool) -> list[str]:
    """Add verdicts to the scored parts, after calibrating a model that was just fitted. Returns lines to print."""
    data: Any = cli.datamodule
    if isinstance(cli, PredictCLI):
        return finish_predict(cli, run_folder(cli.trainer))
    if cli.command != "fit":
        add_verdicts(run_folder(cli.trainer), list(data.split.parts), data.corpus, cli.calibration)
    elif calibrate:
        return calibrate_fit(cli.model, cli.trainer, data, cli.config_init.best.best_model_path)
    return []


def _report(cli: RunCLI, notes: list[str]) -> list[str]:
    data, folder = cli.datamodule, run_folder(cli.trainer)
    ours = cli.model if isinstance(cli.model, Classifier) else None
    manifest = data.split.manifest if isinstance(data, SplitDataModule) else None
    model = type(cli.model).__name__ + (f" on {ours.encoder}" if ours else "")
    split = f", {manifest['strategy']} split, seed {manifest['seed']}" if manifest else ""
    lines = [f"{model}: {data.corpus.name}{split}", ""]
    metrics = read_metrics(folder) if (folder / METRICS).exists() else {}
    if any(name.endswith("/accuracy") for name in metrics):
        lines += [metrics_table(metrics, manifest), *[""] * (cli.command == "predict")]
    lines += notes
    if isinstance(data, SplitDataModule):
        lines += _advice(cli, data, metrics)
    trained_on = ours and ours.trained_on and ours.trained_on.split
    if data.corpus.synthetic or (trained_on and trained_on.corpus["synthetic"]):
        lines.append("The demo corpus is synthetic: these results say nothing about real news.")
    if "random_label" in (manifest and manifest["strategy"], trained_on and trained_on.strategy):
        lines.append("This model learned labels that were shuffled between sites. Its classes mean nothing.")
    contents = ", ".join(sorted(f"{path.name}/" if path.is_dir() else path.name for path in folder.iterdir()))
    return [*lines, f"Files: {short_path(folder)} ({contents})"]


def _advice(cli: RunCLI, data: SplitDataModule, metrics: dict[str, float]) -> list[str]:
    """What would make the number more trustworthy."""
    scored = [part for part in ("test", "val") if f"{part}/articles" in metrics]
    junk = (junk_warning(data.corpus, data.split.parts[part], part, data.path) for part in scored)
    lines = [line for line in junk if line][:1]
    tested, outlets = metrics.get("test/outlets", 0), len(set(data.corpus.outlets.values()))
    if cli.command == "fit" and data.strategy in HOLDS_OUT_SITES and tested and outlets <= FEW_OUTLETS:
        folder = short_path(run_folder(cli.trainer))
        command = [PROGRAM, "crossval", "--config", f"{folder}/{CONFIG}", "--out", f"{folder}-crossval"]
        lines.append(
            f"This split tests {tested:,} of {outlets:,} outlets, and another seed can give a very different "
            f"score. Testing every outlet once gives a steadier one:\n  {shlex.join(command)}"
        )
    return lines
