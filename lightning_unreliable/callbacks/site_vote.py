"""The site-level majority vote (section 4.1 of the paper)."""

import pyarrow as pa
from pytorch_lightning import LightningModule, Trainer

from lightning_unreliable.analysis import site_metrics, site_votes
from lightning_unreliable.analysis.training_sites import in_training
from lightning_unreliable.callbacks.evaluation import Evaluation, EvaluationCallback
from lightning_unreliable.callbacks.folder import datamodule_of
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.storage import write_parquet


class SiteVote(EvaluationCallback):
    """Gives each site the verdict of most of its articles, and writes PART/sites.parquet."""

    def prepare(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._data = datamodule_of(trainer)
        self._training_sites = (getattr(pl_module, "trained_on", None) or {}).get("sites", {})

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        votes = site_votes(evaluation.predictions)
        sites = votes["site"].to_pylist()
        if isinstance(self._data, SplitDataModule):
            trained: list[bool | None] = [
                site in self._data.split.manifest["parts"]["train"]["sites"] for site in sites
            ]
        else:
            trained = in_training(sites, self._data.corpus.domains, self._training_sites)
        votes = votes.append_column("in_training", pa.array(trained, pa.bool_()))
        write_parquet(evaluation.folder / "sites.parquet", votes)
        evaluation.panels.add_table(f"{evaluation.part}/site_table", votes)
        return site_metrics(votes)
