"""The tables and charts that an evaluation sends to W&B."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import WandbLogger

from lightning_unreliable.analysis import classes_of, confusion

MOST_ROWS = 10_000
"""W&B shows no more of a table. The run's folder has it whole."""


class Panels:
    """Collects panels, and does no work unless the Trainer has a WandbLogger."""

    def __init__(self, trainer: Trainer) -> None:
        self._loggers = [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]
        self._step = trainer.global_step
        self._panels: dict[str, Any] = {}
        self.wanted = bool(self._loggers)

    def add_table(self, name: str, table: pa.Table) -> None:
        if self.wanted:
            import wandb

            rows = [list(row.values()) for row in table.slice(0, MOST_ROWS).to_pylist()]
            self._panels[name] = wandb.Table(columns=[*table.column_names], data=rows)

    def add_confusion(self, part: str, predictions: pa.Table) -> None:
        if self.wanted and (matrix := confusion(predictions)).any():
            import wandb

            classes = classes_of(predictions)
            cells = [[classes[gold], classes[guess], int(n)] for (gold, guess), n in np.ndenumerate(matrix)]
            columns = ["Actual", "Predicted", "nPredictions"]
            # `wandb.plot.confusion_matrix` makes this chart, but counts the articles one by one in Python.
            self._panels[f"{part}/confusion"] = wandb.plot_table(
                "wandb/confusion_matrix/v1",
                wandb.Table(columns=[*columns], data=cells),
                fields={column: column for column in columns},
                string_fields={"title": f"{part}: labels and predictions"},
            )

    def add_projection(self, part: str, articles: pa.Table, embeddings: np.ndarray) -> None:
        """The embeddings' first two principal components, as a table and as a picture by label and by site."""
        if not self.wanted or min(embeddings.shape) < 2:
            return
        import wandb
        from matplotlib.figure import Figure
        from sklearn.decomposition import PCA

        shown = np.sort(np.random.default_rng(0).permutation(len(articles))[:MOST_ROWS])
        with np.errstate(invalid="ignore"):  # equal embeddings have no variance to explain
            x, y = PCA(2, svd_solver="randomized", random_state=0).fit_transform(embeddings[shown]).T
        articles = articles.take(shown)
        self.add_table(f"{part}/projection", articles.append_column("x", [x]).append_column("y", [y]))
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
        self._panels[f"{part}/projection_picture"] = wandb.Image(figure)

    def log(self, metrics: dict[str, float]) -> None:
        """Send the panels, with the metrics as metrics.json has them. `self.log` rounds them to float32."""
        for logger in self._loggers:
            logger.log_metrics(metrics | self._panels, step=self._step)
        self._panels = {}
