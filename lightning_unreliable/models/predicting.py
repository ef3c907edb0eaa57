"""A trained classifier on texts in memory, with no Trainer."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from lightning_unreliable.analysis import predictions_table, probabilities_of, score
from lightning_unreliable.corpus.cells import as_text, cell_text, map_distinct
from lightning_unreliable.corpus.sites import site_namer
from lightning_unreliable.datamodules.batches import Batch, evaluation_batches
from lightning_unreliable.errors import InputError
from lightning_unreliable.models.encoder import moved
from lightning_unreliable.models.kernels import native_bf16
from lightning_unreliable.training_data import TrainingData
from lightning_unreliable.verdicts import Calibration, Texts, judge
from lightning_unreliable.verdicts.explaining import explain_article

if TYPE_CHECKING:
    from lightning_unreliable.models.inputs import Inputs

BATCH_SIZE = 32
type Strings = str | Iterable[str | None]


class Predicting(torch.nn.Module):
    """The methods of a classifier that take plain texts. They run on the device that the model is on."""

    network: Any
    precision: str
    trained_on: TrainingData | None
    calibration: Calibration | None
    if TYPE_CHECKING:

        @property
        def inputs(self) -> Inputs: ...

    def predict(
        self, titles: Strings, bodies: Strings | None = None, sites: Strings | None = None
    ) -> pd.DataFrame:
        """A row for each article: prediction, verdict, reason, probabilities, and probability_CLASS for each class.

        Each argument is a list with an item an article, or one text. Sites can be names or URLs.
        """
        predictions = self._judge(titles, bodies, sites)[0]
        frame = predictions.select(["prediction", "verdict", "reason", "probabilities"]).to_pandas()
        frame[[f"probability_{name}" for name in self.network.classes]] = probabilities_of(predictions)
        return frame.set_axis(titles.index) if isinstance(titles, pd.Series) else frame

    def predict_sites(self, titles: Strings, bodies: Strings | None, sites: Strings) -> pd.DataFrame:
        """A row for each site, with the columns of sites.parquet."""
        judged = self._judge(titles, bodies, sites)[1]
        if not len(judged):
            raise InputError("No article has a site. Give sites as names or URLs, or use predict.")
        return judged.to_pandas()

    def explain(self, title: str, body: str = "", site: str | None = None) -> pd.DataFrame:
        """A row for the title and each sentence, with what removing it does to the score. The strongest is first.

        Each row also has the article's prediction, verdict and reason, as `predict` gives them.
        """
        if not all(map(pd.api.types.is_scalar, (title, body, site))):
            raise InputError("explain takes one article. Call it for each in turn.")
        (read_title,), (read_body,) = self._as_read(_articles([title], [body], [site], self.trained_on))
        sentences = explain_article(lambda *texts: self.score_texts(*texts)[0], read_title, read_body)
        judged = self.predict([title], [body], [site]).loc[0, ["prediction", "verdict", "reason"]]
        return sentences.to_pandas().assign(**judged)

    @torch.no_grad()
    def score_texts(self, titles: list[str], bodies: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the embeddings of texts from which any house style has been removed."""
        lengths = np.array([len(title) + len(body) for title, body in zip(titles, bodies, strict=True)])
        batches = evaluation_batches(np.arange(len(titles)), lengths, BATCH_SIZE)
        modes, device = {module: module.training for module in self.modules()}, next(self.parameters()).device
        in_bf16 = self.precision == "bf16-mixed" and native_bf16(device)
        outputs = []
        try:
            self.eval()
            for rows in batches:
                batch = self.inputs.of_texts([titles[row] for row in rows], [bodies[row] for row in rows])
                assert batch.tokens
                batch.tokens = moved(batch.tokens, device)
                with torch.autocast(device.type, torch.bfloat16) if in_bf16 else nullcontext():
                    logits, embeddings = self._outputs(batch)
                outputs.append((logits.cpu().double().softmax(dim=1), embeddings.cpu().float()))
        finally:
            for module, training in modes.items():
                module.training = training
        order = np.argsort(np.concatenate(batches))
        probabilities, vectors = (torch.cat(parts).numpy()[order] for parts in zip(*outputs, strict=True))
        return probabilities, vectors

    def _outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The logits and the embedding of each article."""
        return self(batch.tokens)

    def _as_read(self, articles: pa.Table) -> tuple[list[str], list[str]]:
        if self.trained_on is None:
            raise InputError("This model is not trained. Fit it, or load a trained one with load_classifier.")
        return self.inputs.cleaned(*(articles[name].to_pylist() for name in ("title", "body", "site")))

    def _judge(
        self, titles: Strings, bodies: Strings | None, sites: Strings | None
    ) -> tuple[pa.Table, pa.Table]:
        articles = _articles(titles, bodies, sites, self.trained_on)
        probabilities = self.score_texts(*self._as_read(articles))[0]
        predictions = predictions_table(articles, probabilities, self.network.classes)
        training = self.trained_on.sites if self.trained_on else None
        votes = score(predictions, training, domains={}, intervals=False).sites
        return judge(predictions, votes, Texts.of_table(articles), self.calibration)


def _articles(
    titles: Strings, bodies: Strings | None, sites: Strings | None, trained_on: TrainingData | None
) -> pa.Table:
    """The texts as reading a file would give them, with the run's names for sites."""
    given = {"title": titles, "body": bodies, "site": sites}
    lists = {name: _items(name, own) for name, own in given.items() if own is not None}
    sizes = {len(own) for own in lists.values()}
    if len(sizes) > 1:
        found = ", ".join(f"{len(own):,} for {name}" for name, own in lists.items())
        raise InputError(f"titles, bodies and sites need one item for each article. There are {found}.")
    if not any(sizes):
        raise InputError("There are no articles. Give at least one title or body.")
    (size,) = sizes
    columns = {}
    for name in given:
        cells = [None if pd.isna(cell) else cell_text(cell) for cell in lists.get(name, [None] * size)]
        columns[name] = as_text(pa.array(cells, pa.string()))
    columns["site"] = map_distinct(
        columns["site"], site_namer(trained_on.site_aliases if trained_on else None)
    )
    return pa.table(columns | {"id": pa.array(map(str, range(size)))})


def _items(name: str, given: Strings) -> list[Any]:
    """A table or a dictionary would otherwise be read as the names of its columns."""
    if isinstance(given, str):
        return [given]
    is_table = isinstance(given, Mapping) or len(getattr(given, "shape", ())) > 1
    items = given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else list(given)
    if is_table or not all(map(pd.api.types.is_scalar, items)):
        raise InputError(
            f"Each {name} must be one text. Of a table, give single columns: predict(frame['title'], frame['body'])."
        )
    return items
