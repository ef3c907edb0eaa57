"""The audit's probes on the grid, and what each of them scored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from lightning_unreliable.analysis import Estimate, Tally, over_seeds, predictions_table, score
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.grid import FOLDED, Estimates, Size, run_probes
from lightning_unreliable.probes import Input, Probes, Scorer
from lightning_unreliable.splits import Split
from lightning_unreliable.terminal import counted

BALANCED = "balanced_accuracy"
PROBE_NAMES = {
    "pair": "TF-IDF on titles and bodies",
    "title": "TF-IDF on titles",
    "site_lookup": "the site alone",
    "date": "the date alone",
    "length": "the length alone",
    "majority": "the largest class",
}
WITHIN_NOISE = "That is within the noise of so few sites and articles."
SHORTCUTS = ("date", "length")


@dataclass(frozen=True)
class Result:
    """One probe under one strategy."""

    grid: Estimates
    model: str
    strategy: str

    @cached_property
    def accuracy(self) -> Estimate:
        """Balanced accuracy on the test part, so that every strategy has the same chance level."""
        accuracy = self.grid.accuracy(self.model, self.strategy, metric=BALANCED)
        assert accuracy
        return accuracy

    @cached_property
    def runs(self) -> list[dict[str, float]]:
        """For each seed, `seed` and the metrics as a run names them, such as `test/accuracy`."""
        by_seed = self.grid.by_seed(self.model, self.strategy).to_dict("index")
        return [
            {"seed": seed} | {name: value for name, value in run.items() if not np.isnan(value)}
            for seed, run in by_seed.items()
        ]

    def mean(self, metric: str) -> float | None:
        values = [run[metric] for run in self.runs if metric in run]
        return float(np.mean(values)) if values else None

    @property
    def manifests(self) -> list[Mapping[str, Any]]:
        cells = self.grid.cells(self.model, self.strategy).values()
        return [self.grid.manifests[cell] for own in cells for cell in own]

    @property
    def chance(self) -> float:
        return 1 / len(self.manifests[0]["classes"])

    def size(self, part: str = "test") -> Size:
        return self.grid.size(self.strategy, part, self.model) or Size(0, 0)

    def __str__(self) -> str:
        """The accuracy with what stands behind it."""
        return f"{self.accuracy.mean:.0%} ({size_in_words(self.size())})"

    @cached_property
    def held_out(self) -> dict[int, Tally]:
        """Each seed's val and test parts as one. No probe is tuned on val, and test alone is small."""
        parts = [self.grid.predictions(self.model, self.strategy, part) for part in ("val", "test")]
        return {
            seed: score(pa.concat_tables(own[seed] for own in parts if seed in own), intervals=False).tally
            for seed in parts[-1]
        }

    @property
    def above_chance(self) -> float:
        """By how much the balanced accuracy on `held_out` exceeds chance, or 0 if its interval holds chance."""
        found = over_seeds(self.held_out, BALANCED)
        return found.mean - self.chance if found and (found.low or 0) > self.chance else 0.0

    @property
    def is_doubtful(self) -> bool:
        """Whether it is 10 points over chance, yet on so few sites that the interval holds chance."""
        return not self.above_chance and self.accuracy.mean - self.chance >= 0.1

    def as_json(self) -> dict[str, Any]:
        reads_text, accuracy = self.model in ("title", "pair"), self.accuracy
        vote = self.grid.accuracy(self.model, self.strategy, metric="site_accuracy")
        return {
            "model": "logistic" if reads_text else self.model,
            "input": self.model if reads_text else None,
            "strategy": self.strategy,
            "accuracy": accuracy.mean,
            "accuracy_sd": accuracy.sd or 0.0,
            "accuracy_low": accuracy.low,
            "accuracy_high": accuracy.high,
            "chance": self.chance,
            **self.size()._asdict(),
            "train_articles": self.size("train").articles,
            "val_accuracy": self.mean(f"val/{BALANCED}"),
            "seen_accuracy": self.mean(f"seen/{BALANCED}"),
            "site_accuracy": vote and vote.mean,
            "site_accuracy_sd": vote and (vote.sd or 0.0),
            "site_majority_baseline": self.mean("test/site_majority_baseline"),
            "runs": self.runs,
        }


def size_in_words(size: Size, noun: str = "test article") -> str:
    return counted(size.articles, noun) + (f" of {counted(size.sites, 'site')}" if size.sites else "")


def run_all(
    probes: Probes, inputs: list[Input], strategies: list[str], options: AuditOptions
) -> tuple[dict[tuple[str, str], Result], dict[str, str]]:
    """The results by model and strategy, under these and site_fold, and why a strategy lacks some or all."""
    corpus = probes.corpus
    known = {name: corpus.table[name].null_count < len(corpus) for name in ("site", "date")}
    models: dict[str, Callable[[Split], Scorer]] = {
        input: partial(probes.logistic, input=input, balance_classes=True) for input in inputs
    }
    models |= {"majority": probes.majority} | ({"site_lookup": probes.site_lookup} if known["site"] else {})
    dated = known["date"] and not corpus.ambiguous_date
    shortcuts = {"length": probes.length} | ({"date": probes.date} if dated else {})

    parts = corpus.table["part"].unique().to_pylist() if "part" in corpus.table.column_names else []
    # No val part is drawn from a given train part: nothing is tuned.
    shared, seeds = options if "val" in parts else replace(options, val_share=0), range(options.seeds)
    paired = [name for name in strategies if name in ("random", "site")]
    first = run_probes(probes, shortcuts, paired, seeds, options)
    # Where one class is rare, class weights score up to 10 points below a subsample with equal classes. That would
    # pass for a gap between the strategies, so every probe is trained as that of the random split is.
    equal = options.balance is not False and "random" in first.strategies
    grids = [
        first,
        run_probes(probes, models, strategies, seeds, shared, equal),
        # One deal tests every article, and a second would move the score by about a point.
        run_probes(probes, models | shortcuts, [FOLDED], [0], options, equal),
    ]
    results = {
        (model, strategy): Result(grid, model, strategy)
        for grid in grids
        for strategy in grid.strategies
        for model in grid.models
        if grid.size(strategy, "test", model)
    }
    return results, {strategy: reason for grid in grids for strategy, reason in grid.refused.items()}


def tally_of(probes: Probes, rows: np.ndarray, probabilities: np.ndarray) -> dict[int, Tally]:
    """The scorer's measures of some predictions that were made outside the grid, as those of one seed."""
    corpus = probes.corpus
    articles = corpus.table.select(["id", "site", "label"]).take(rows)
    predictions = predictions_table(articles, probabilities, corpus.classes, corpus.outlets)
    return {0: score(predictions, intervals=False).tally}
