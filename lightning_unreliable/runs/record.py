"""What a command records of itself: its options and hardware, in the run's folder, its checkpoints and W&B."""

import json
import os
import secrets
from dataclasses import dataclass, field
from typing import Any, cast

import xxhash
import yaml
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loggers import WandbLogger

from lightning_unreliable import __version__
from lightning_unreliable.callbacks.folder import InRunFolder, run_folder
from lightning_unreliable.checkpoints import SafeCheckpointIO
from lightning_unreliable.datamodules.articles import ArticleDataModule
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.results import remove_parts
from lightning_unreliable.runs.launch import hardware
from lightning_unreliable.storage import VERSION_KEY, write_json, write_text
from lightning_unreliable.tracking import Run, WandbOptions, start_run, upload_hint, whereabouts

CONFIG, HARDWARE = "config.yaml", "hardware.json"
HARDWARE_VERSION = 1


@dataclass(eq=False)
class RunRecord(InRunFolder):
    """Acts once the data is ready, so that bad input leaves no folder and no W&B run behind."""

    command: str
    options: dict[str, Any]
    data: ArticleDataModule
    wandb: WandbOptions | None
    """None if the Trainer has a logger of the user's choice, or none."""
    wandb_id: str = field(default_factory=lambda: os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6))
    """Chosen here, since under ddp_spawn training and scoring log from different processes."""
    _run: Run | None = None
    _started: bool = False
    _has_trained: bool = False
    _own_process: int = field(default_factory=os.getpid)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if self._started:
            return
        self._started, folder = True, run_folder(trainer)
        if trainer.is_global_zero:
            header, used = f"# lightning_unreliable {__version__}\n", hardware(trainer)
            write_text(folder / CONFIG, header + yaml.safe_dump(self.options, sort_keys=False))
            write_json(folder / HARDWARE, {VERSION_KEY: HARDWARE_VERSION, **used})
            if self.wandb:
                facts, group = self._describe(trainer, pl_module)
                self._run = start_run(
                    self.wandb,
                    folder,
                    step_metric="trainer/global_step",
                    id=self.wandb_id,
                    name=folder.name,
                    group=group,
                    job_type=self.command,
                    config=facts | {"hardware": used, "options": self.options},
                    tags=["synthetic"] if facts["synthetic"] else None,
                )
        if trainer.strategy.broadcast(self._run is not None):
            trainer.logger = WandbLogger(experiment=cast(Any, self._run), save_dir=folder)
        if isinstance(io := trainer.strategy.checkpoint_io, SafeCheckpointIO):
            io.extra.update(
                options=self.options, precision=trainer.precision, wandb_id=self._run and self._run.id
            )

    def on_train_batch_start(self, trainer: Trainer, *args: Any) -> None:
        """Once a finished run trains further, its scores are no longer those of its weights."""
        if trainer.is_global_zero and not self._has_trained:
            remove_parts(run_folder(trainer), ["test", "seen"])
        self._has_trained = True

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if os.getpid() != self._own_process:  # a spawned process ends with its stage
            self.finish(failed=False)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if os.getpid() != self._own_process:
            self.finish(failed=True)

    def finish(self, failed: bool) -> None:
        """End the W&B run."""
        if self._run:
            self._run.finish(exit_code=int(failed))

    def whereabouts(self, trainer: Trainer) -> list[str]:
        """A line on where the finished W&B run is, if there is one."""
        line = whereabouts(self._run) if self._run else self.wandb and upload_hint(run_folder(trainer))
        return [line] if line else []

    def _describe(self, trainer: Trainer, pl_module: LightningModule) -> tuple[dict[str, Any], str]:
        """The facts to compare runs by, and a group that is the same for runs that differ only in seed."""
        data = self.data
        facts = {
            "model": type(pl_module).__name__,
            "corpus": data.corpus.name,
            "corpus_fingerprint": data.corpus.fingerprint,
            "synthetic": data.corpus.synthetic,
            "strategy": data.strategy if isinstance(data, SplitDataModule) else "predict",
        }
        split = data.split.manifest if isinstance(data, SplitDataModule) else {}
        schedule = [trainer.max_epochs, trainer.max_steps, trainer.accumulate_grad_batches, data.batch_size]
        recipe = json.dumps([facts, self.options["model"], split.get("options"), schedule], sort_keys=True)
        group = "-".join(
            [
                *(str(facts[key]) for key in ("corpus", "strategy", "model")),
                xxhash.xxh32_hexdigest(recipe.encode()),
            ]
        )
        seeds = {"seed": self.options["seed_everything"], "split_seed": split.get("seed")}
        return facts | seeds, group[-128:]  # W&B allows no longer name
