"""The CLS vectors of a sample of each site."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pytorch_lightning import LightningModule, Trainer

from lightning_unreliable.callbacks.evaluation import EVERY_ARTICLE, Evaluation, EvaluationCallback
from lightning_unreliable.callbacks.folder import datamodule_of
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import write_parquet


@dataclass(eq=False, kw_only=True)
class EmbeddingDump(EvaluationCallback):
    """Writes PART/embeddings.parquet, and sends W&B a projection of it."""

    per_site: int | None = 200
    """The most articles of a site, which bounds memory. null keeps all, and 0 turns the dump off."""
    upload_titles: bool = False
    """Put headlines in W&B's projection table. Without this, no article text leaves the machine."""

    def __post_init__(self) -> None:
        if self.per_site is not None and self.per_site < 0:
            raise InputError(f"--embeddings.per_site must be 0 or more, not {self.per_site}.")
        self._per_site = EVERY_ARTICLE if self.per_site is None else self.per_site

    def embeddings_per_site(self, trainer: Trainer) -> int:
        return self._per_site

    def prepare(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._corpus = datamodule_of(trainer).corpus

    def report(self, evaluation: Evaluation) -> dict[str, float]:
        articles, vectors = evaluation.sample(self._per_site)
        if not len(articles):
            return {}
        articles = articles.select(["id", "site", "label", "prediction"])
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        write_parquet(evaluation.folder / "embeddings.parquet", articles.append_column("embedding", column))
        if self.upload_titles:
            table = self._corpus.table
            articles = articles.append_column(
                "title", table["title"].take(pc.index_in(articles["id"], table["id"]))
            )
        evaluation.panels.add_projection(evaluation.part, articles, vectors)
        return {}
