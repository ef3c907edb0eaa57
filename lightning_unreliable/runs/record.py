"""What a command records of itself: its options, in the run's folder and checkpoints, and its W&B run."""

import json
from dataclasses import dataclass
from typing import Any

import xxhash
import yaml
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loggers import WandbLogger

from lightning_unreliable import __version__
from lightning_unreliable.callbacks.folder import InRunFolder, run_folder
from lightning_unreliable.checkpoints import SafeCheckpointIO
from lightning_unreliable.datamodules.articles import ArticleDataModule
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.storage import write_text
from lightning_unreliable.tracking import WandbOptions, start_run, whereabouts

CONFIG = "config.yaml"


@dataclass(eq=False)
class RunRecord(InRunFolder):
    """Acts once the data is ready, so that bad input leaves no folder and no W&B run behind."""

    options: dict[str, Any]
    data: ArticleDataModule
    wandb: WandbOptions | None
    """None if the Trainer has a logger of the user's choice, or none."""
    wandb_id: str | None = None
    _run: Any = None
    _started: bool = False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if self._started:
            return
        self._started, folder = True, run_folder(trainer)
        if trainer.is_global_zero:
            header = f"# lightning_unreliable {__version__}\n"
            write_text(folder / CONFIG, header + yaml.safe_dump(self.options, sort_keys=False))
            if self.wandb:
                facts, group = self._describe(trainer, pl_module)
                self._run = start_run(
                    self.wandb,
                    folder,
                    id=self.wandb_id,
                    name=folder.name,
                    group=group,
                    job_type=getattr(stage, "value", stage),
                    config=facts | {"options": self.options},
                    tags=["synthetic"] if facts["synthetic"] else None,
                )
                if self._run:
                    self._run.define_metric("*", step_metric="trainer/global_step")
        if trainer.strategy.broadcast(self._run is not None):
            trainer.logger = WandbLogger(experiment=self._run, save_dir=folder)
        if isinstance(io := trainer.strategy.checkpoint_io, SafeCheckpointIO):
            io.extra.update(options=self.options, wandb_id=self._run and self._run.id)

    def finish(self, failed: bool) -> str | None:
        """End the W&B run, and say where it is."""
        if self._run is None:
            return None
        line = whereabouts(self._run)
        self._run.finish(exit_code=int(failed))
        return line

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
        return facts | {"seed": self.options["seed_everything"], "split_seed": split.get("seed")}, group[
            -128:
        ]
