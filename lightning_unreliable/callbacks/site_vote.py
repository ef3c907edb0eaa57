"""The site-level majority vote (section 4.1 of the paper)."""

from lightning_unreliable.callbacks.evaluation import Evaluation, EvaluationCallback
from lightning_unreliable.results import SITES
from lightning_unreliable.storage import write_parquet


class SiteVote(EvaluationCallback):
    """Gives each site the class that most of its articles got, and writes PART/sites.parquet.

    It needs nothing but what the evaluation step returns:

    >>> import tempfile, torch, pytorch_lightning as pl
    >>> class Model(pl.LightningModule):
    ...     def test_step(self, batch):
    ...         return batch
    >>> logits = torch.tensor([[2.0, 0.0], [1.0, 0.0], [0.0, 1.0], [3.0, 0.0]])
    >>> batch = {"logits": logits, "label": [0, 0, 0, 1], "site": ["alder", "alder", "alder", "birch"]}
    >>> vote = SiteVote(folder=tempfile.mkdtemp(), classes=["true", "fake"])
    >>> trainer = pl.Trainer(devices=1, callbacks=[vote], logger=False, enable_progress_bar=False)
    >>> trainer.test(Model(), iter([batch]), verbose=False)[0]["test/site_accuracy"]
    0.5
    """

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        write_parquet(evaluation.folder / SITES, evaluation.sites)
        evaluation.panels.add_table(f"{evaluation.part}/site_table", evaluation.sites)
        return {}
