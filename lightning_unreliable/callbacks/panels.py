"""The tables and charts that an evaluation sends to W&B."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import WandbLogger

from lightning_unreliable.analysis import classes_of, confusion
from lightning_unreliable.tracking import Run, as_run_files, bounded
from lightning_unreliable.tracking.run import HELPER_SECONDS

log = logging.getLogger(__name__)

MOST_ROWS = 10_000
"""W&B shows no more of a table. The run's folder has it whole."""


class Panels:
    """Collects panels, and does no work unless the Trainer has a WandbLogger.

    W&B's objects are made only in `log`, after the files are written, where no failure can stop the run.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._loggers = [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]
        self._step = trainer.global_step
        self._makers: dict[str, Callable[[], Any]] = {}
        self.wanted = bool(self._loggers)

    def add_table(self, name: str, table: pa.Table) -> None:
        if self.wanted:
            self._makers[name] = partial(_table, table.slice(0, MOST_ROWS))

    def add_confusion(self, part: str, predictions: pa.Table) -> None:
        if self.wanted and (matrix := confusion(predictions)).any():
            self._makers[f"{part}/confusion"] = partial(_confusion, part, classes_of(predictions), matrix)

    def add_projection(self, part: str, articles: pa.Table, embeddings: np.ndarray) -> None:
        """The embeddings' first two principal components, as a table and as a picture by label and by site."""
        if not self.wanted or min(embeddings.shape) < 2:
            return
        from sklearn.decomposition import PCA

        shown = np.sort(np.random.default_rng(0).permutation(len(articles))[:MOST_ROWS])
        with np.errstate(invalid="ignore"):  # equal embeddings have no variance to explain
            x, y = PCA(2, svd_solver="randomized", random_state=0).fit_transform(embeddings[shown]).T
        articles = articles.take(shown)
        self.add_table(f"{part}/projection", articles.append_column("x", [x]).append_column("y", [y]))
        self._makers[f"{part}/projection_picture"] = partial(_picture, part, articles, x, y)

    def log(self, metrics: dict[str, float], summary: dict[str, float]) -> None:
        """Send the panels and `metrics` as a row of the history, and set `summary` without adding to a curve."""
        makers, self._makers = self._makers, {}
        for logger in self._loggers:
            try:
                row = metrics | {name: make() for name, make in makers.items()}
                if isinstance(run := logger.experiment, Run):
                    logger.log_metrics(row, step=self._step)
                    run.summarize(summary)
                elif not run.disabled:
                    bounded(partial(_log_to_users_run, logger, row, summary, self._step), HELPER_SECONDS)
            except Exception as error:
                log.warning("W&B could not log the tables. The run's own files have them: %r", error)


def _log_to_users_run(logger: WandbLogger, row: dict[str, Any], summary: dict[str, float], step: int) -> None:
    logger.log_metrics(as_run_files(row, logger.experiment), step=step)
    logger.experiment.summary.update(summary)


def _table(table: pa.Table) -> Any:
    import wandb

    return wandb.Table(columns=[*table.column_names], data=[list(row.values()) for row in table.to_pylist()])


def _confusion(part: str, classes: Sequence[str], matrix: np.ndarray) -> Any:
    """`wandb.plot.confusion_matrix` makes this chart, but counts the articles one by one in Python."""
    import wandb

    cells = [[classes[gold], classes[guess], int(n)] for (gold, guess), n in np.ndenumerate(matrix)]
    columns = ["Actual", "Predicted", "nPredictions"]
    return wandb.plot_table(
        "wandb/confusion_matrix/v1",
        wandb.Table(columns=[*columns], data=cells),
        fields={column: column for column in columns},
        string_fields={"title": f"{part}: labels and predictions"},
    )


def _picture(part: str, articles: pa.Table, x: np.ndarray, y: np.ndarray) -> Any:
    import wandb
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4))
    for axes, column in zip(figure.subplots(1, 2), ("label", "site"), strict=True):
        groups = pc.fill_null(articles[column], "none").to_numpy()
        names, codes = np.unique(groups, return_inverse=True)
        colours = 10 if column == "label" else 20
        points = axes.scatter(x, y, 8, codes % colours, cmap=f"tab{colours}", vmin=0, vmax=colours)
        axes.set(title=f"{part}: by {column}", xticks=[], yticks=[])
        if column == "label" and len(names) <= colours:
            for text in axes.legend(points.legend_elements(num=None)[0], names).get_texts():
                text.set_parse_math(False)
    return wandb.Image(figure)
