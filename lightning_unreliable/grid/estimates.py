"""What the cells of a grid add up to: folds are pooled, and seeds are averaged."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lightning_unreliable.analysis import Estimate, Scores, Tally, difference_over_seeds, over_seeds, score
from lightning_unreliable.grid.cells import FOLDED, Cell, group_by_seed
from lightning_unreliable.terminal import counted

SCORED_PARTS = ("val", "test", "seen")
Place = tuple[str, str, str]
"""A model, a strategy and a part."""


class Size(NamedTuple):
    articles: int
    sites: int

    def __str__(self) -> str:
        return counted(self.articles, "article") + f" of {counted(self.sites, 'site')}" * bool(self.sites)


class Estimates:
    """The scores of each model under each strategy. Everything is computed when it is first asked for.

    Args:
        cells: All cells, finished or not.
        manifests: For each finished cell, the manifest of its split.
        read: From a finished cell and a part to its labelled predictions, or None if it has no such part.
        refused: Why a strategy has no results, or lacks some.
    """

    def __init__(
        self,
        cells: Sequence[Cell],
        manifests: Mapping[Any, Mapping[str, Any]],
        read: Callable[[Any, str], pa.Table | None],
        refused: Mapping[str, str],
    ) -> None:
        self.manifests, self.refused, self._read = manifests, refused, read
        # A seed counts once all its folds have finished. Fewer would be other sites than another model's.
        self._finished = {
            key: own for key, own in group_by_seed(cells).items() if all(cell in manifests for cell in own)
        }
        self.models = list(dict.fromkeys(model for model, _, _ in self._finished))
        self.strategies = list(dict.fromkeys(strategy for _, strategy, _ in self._finished))
        self._scores = cache(self._score)

    def cells(self, model: str, strategy: str) -> dict[int, list[Any]]:
        """The cells of each seed that has finished: one, or one for each fold."""
        return {seed: own for (*key, seed), own in self._finished.items() if key == [model, strategy]}

    def predictions(self, model: str, strategy: str, part: str = "test") -> dict[int, pa.Table]:
        """The labelled predictions of each seed that has some. Folds are pooled, with a column `fold`."""
        pooled = {}
        for seed, cells in self.cells(model, strategy).items():
            tables = [
                table if cell.fold is None else table.append_column("fold", [np.full(len(table), cell.fold)])
                for cell in cells
                if (table := self._read(cell, part))
            ]
            if tables:
                pooled[seed] = pa.concat_tables(tables)
        return pooled

    def accuracy(
        self, model: str, strategy: str, part: str = "test", metric: str | None = None
    ) -> Estimate | None:
        """The mean over seeds of accuracy, or of another metric such as site_accuracy, with its interval."""
        return over_seeds(self._tallies(model, strategy, part), metric or usual_metric([strategy]))

    def difference(self, first: Place, second: Place, metric: str | None = None) -> Estimate | None:
        """The score of one (model, strategy, part) minus that of another, paired by seed."""
        metric = metric or usual_metric([first[1], second[1]])
        return difference_over_seeds(self._tallies(*first), self._tallies(*second), metric)

    def by_seed(self, model: str, strategy: str, parts: Sequence[str] = SCORED_PARTS) -> pd.DataFrame:
        """A row for each seed, and a column for each PART/METRIC."""
        rows: dict[int, dict[str, float]] = defaultdict(dict)
        for part in parts:
            for seed, scores in self._scores(model, strategy, part).items():
                rows[seed] |= {f"{part}/{name}": value for name, value in scores.metrics.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("seed")

    def size(self, strategy: str, part: str = "test", model: str | None = None) -> Size | None:
        """How large a seed's part is on average. The folds' test parts count together, and the others singly."""
        sizes = [
            Size(own["articles"], len(own["sites"]))
            for (name, kind, _), cells in self._finished.items()
            if kind == strategy and model in (None, name)
            for cell in cells
            if (own := self.manifests[cell]["parts"].get(part))
        ]
        if not sizes:
            return None
        folds = next(len(cells) for key, cells in self._finished.items() if key[1] == strategy)
        return Size(
            *(round(fmean(own) * (folds if part == "test" else 1)) for own in zip(*sizes, strict=True))
        )

    def _score(self, model: str, strategy: str, part: str) -> dict[int, Scores]:
        tables = self.predictions(model, strategy, part)
        return {seed: score(table, intervals=False) for seed, table in tables.items()}

    def _tallies(self, model: str, strategy: str, part: str) -> dict[int, Tally]:
        return {seed: scores.tally for seed, scores in self._scores(model, strategy, part).items()}


def usual_metric(strategies: Collection[str]) -> str:
    """The other strategies balance their parts, on which accuracy is balanced accuracy. Folds keep every article."""
    return "balanced_accuracy" if FOLDED in strategies else "accuracy"
