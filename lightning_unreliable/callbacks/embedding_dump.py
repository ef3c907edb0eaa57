"""The CLS vectors of a sample of each site."""

import sys
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pytorch_lightning import Trainer
from pytorch_lightning.utilities import rank_zero_warn

from lightning_unreliable.callbacks.evaluation import Evaluation, EvaluationCallback
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.storage import write_parquet


@dataclass(eq=False, kw_only=True)
class EmbeddingDump(EvaluationCallback):
    """Writes PART/embeddings.parquet, and sends W&B a projection of it.

    >>> import tempfile, torch, pandas, pytorch_lightning as pl
    >>> class Model(pl.LightningModule):
    ...     def test_step(self, batch):
    ...         return {"logits": batch[:, :2], "embedding": batch, "site": ["alder"] * len(batch)}
    >>> dump = EmbeddingDump(folder=tempfile.mkdtemp(), per_site=3)
    >>> trainer = pl.Trainer(devices=1, callbacks=[dump], logger=False, enable_progress_bar=False)
    >>> _ = trainer.test(Model(), iter([torch.eye(8)]), verbose=False)
    >>> [len(vector) for vector in pandas.read_parquet(f"{dump.folder}/test/embeddings.parquet")["embedding"]]
    [8, 8, 8]
    """

    per_site: int | None = 200
    """The most articles of a site, which bounds memory. null keeps all, and 0 turns the dump off."""
    upload_titles: bool = False
    """Put headlines in W&B's projection table. Without this, no article text leaves the machine."""

    def __post_init__(self) -> None:
        if self.per_site is not None and self.per_site < 0:
            raise InputError(f"{option('per_site', 'embeddings')} must be 0 or more, not {self.per_site}.")
        self._per_site = sys.maxsize if self.per_site is None else self.per_site

    def embeddings_per_site(self, trainer: Trainer) -> int:
        return self._per_site

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        if not self._per_site:
            return {}
        if not evaluation.embeddings:
            rank_zero_warn("No embeddings are written, since the evaluation step returns no `embedding`.")
            return {}
        articles, vectors = evaluation.sample(self._per_site)
        articles = articles.select(["id", "site", "label", "prediction"])
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        write_parquet(evaluation.folder / "embeddings.parquet", articles.append_column("embedding", column))
        if self.upload_titles and evaluation.source:
            table = evaluation.source.table(["id", "title"])
            titles = table["title"].take(pc.index_in(articles["id"], table["id"]))
            articles = articles.append_column("title", titles)
        evaluation.panels.add_projection(evaluation.part, articles, vectors)
        return {}
