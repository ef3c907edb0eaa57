"""The site-level majority vote (section 4.1 of the paper)."""

import pyarrow as pa
import pyarrow.compute as pc
from pytorch_lightning import LightningModule, Trainer

from lightning_unreliable.analysis import site_metrics
from lightning_unreliable.analysis.training_sites import in_training
from lightning_unreliable.analysis.verdicts import fit_calibration, mean_vote_metrics, site_verdicts
from lightning_unreliable.callbacks.evaluation import Evaluation, EvaluationCallback
from lightning_unreliable.callbacks.folder import datamodule_of
from lightning_unreliable.datamodules.splits import SplitDataModule
from lightning_unreliable.storage import write_parquet


class SiteVote(EvaluationCallback):
    """Gives each site the verdict of most of its articles, and writes PART/sites.parquet.

    It also calibrates on the val sites that were not in training. A module with a dictionary `trained_on` keeps
    that there, and so in its checkpoint, for the verdicts of `predict`.
    """

    def prepare(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._data = datamodule_of(trainer)
        self._trained_on = getattr(pl_module, "trained_on", None) or {}

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        predictions = evaluation.predictions
        if evaluation.part == "val" and isinstance(self._data, SplitDataModule):
            seen = pa.array(self._data.split.manifest["parts"]["train"]["sites"].keys(), pa.string())
            unseen = predictions.filter(pc.invert(pc.is_in(predictions["site"], seen)))
            self._trained_on["calibration"] = fit_calibration(unseen)
        votes = site_verdicts(predictions, self._trained_on.get("calibration"))
        sites = votes["site"].to_pylist()
        if isinstance(self._data, SplitDataModule):
            trained: list[bool | None] = [
                site in self._data.split.manifest["parts"]["train"]["sites"] for site in sites
            ]
        else:
            trained = in_training(sites, self._data.corpus.domains, self._trained_on.get("sites", {}))
        votes = votes.append_column("in_training", pa.array(trained, pa.bool_()))
        write_parquet(evaluation.folder / "sites.parquet", votes)
        evaluation.panels.add_table(f"{evaluation.part}/site_table", votes)
        return site_metrics(votes) | mean_vote_metrics(votes)
