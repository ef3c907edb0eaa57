"""Every probe under every strategy, over several seeds."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lightning_unreliable.analysis import article_metrics, site_metrics, site_votes
from lightning_unreliable.errors import InputError
from lightning_unreliable.probes.counts import Input
from lightning_unreliable.probes.models import Probes, Scorer
from lightning_unreliable.splits import Split, SplitOptions, options_for, split_corpus
from lightning_unreliable.text.words import in_threads

VOTING_STRATEGIES = ("site", "site_time")


@dataclass(frozen=True)
class ProbeResult:
    """One probe under one strategy."""

    model: str
    input: Input | None
    strategy: str
    runs: list[dict[str, float]]
    """For each seed, `seed` and the metrics as a run names them, such as `test/accuracy`."""
    scored: int
    """How many different articles were in a val or test part."""

    def values(self, metric: str = "test/accuracy") -> list[float]:
        return [run[metric] for run in self.runs if metric in run]

    def mean(self, metric: str = "test/accuracy") -> float | None:
        return statistics.fmean(values) if (values := self.values(metric)) else None

    def sd(self, metric: str = "test/accuracy") -> float:
        return statistics.stdev(values) if len(values := self.values(metric)) > 1 else 0.0

    @property
    def accuracy(self) -> float:
        return statistics.fmean(self.values())

    @property
    def chance(self) -> float:
        return statistics.fmean(self.values("test/majority_baseline"))

    def above_chance(self) -> tuple[float, float]:
        """Accuracy less chance on val and test together, which no probe is tuned on, and its standard error.

        Seeds score many of the same articles, so the error is at least that of scoring each of them once.
        """
        parts = [part for part in ("val", "test") if self.values(f"{part}/accuracy")]
        excess = np.mean(
            [np.subtract(self.values(f"{p}/accuracy"), self.values(f"{p}/majority_baseline")) for p in parts],
            0,
        )
        between_seeds = excess.var(ddof=1) / len(excess) if len(excess) > 1 else 0
        return float(excess.mean()), float(np.sqrt(max(between_seeds, 0.25 / self.scored)))

    def as_json(self) -> dict[str, Any]:
        summary = {
            "accuracy": self.accuracy,
            "accuracy_sd": self.sd(),
            "chance": self.chance,
            "val_accuracy": self.mean("val/accuracy"),
            "seen_accuracy": self.mean("seen/accuracy"),
            "site_accuracy": self.mean("test/site_accuracy"),
            "site_accuracy_sd": self.sd("test/site_accuracy") if self.values("test/site_accuracy") else None,
            "site_majority_baseline": self.mean("test/site_majority_baseline"),
        }
        return {
            "model": self.model,
            "input": self.input,
            "strategy": self.strategy,
            **summary,
            "runs": self.runs,
        }


@dataclass(frozen=True)
class Grid:
    results: list[ProbeResult]
    refused: dict[str, str]
    """Why a strategy has no results, or lacks some."""

    def find(self, model: str, strategy: str, input: Input | None = None) -> ProbeResult | None:
        wanted = (model, input, strategy)
        return next((r for r in self.results if (r.model, r.input, r.strategy) == wanted), None)

    def require(self, model: str, strategy: str, input: Input | None = None) -> ProbeResult:
        """Like `find`, but raises `InputError` with the reason why there is no result."""
        if result := self.find(model, strategy, input):
            return result
        raise InputError(self.refused.get(strategy, f"The {model} probe did not run."))


def run_grid(
    probes: Probes,
    strategies: Sequence[str],
    seeds: Sequence[int],
    inputs: Sequence[Input],
    baselines: Sequence[str] = ("majority", "site_lookup"),
    options: SplitOptions | None = None,
) -> Grid:
    """Fit the logistic probe on each input, and the baselines, which are named as the methods of `Probes`."""
    splits, refused = [], {}
    for strategy in strategies:
        for seed in seeds[:1] if strategy == "given" else seeds:
            try:
                own = options_for(strategy, options or SplitOptions())
                splits.append(split_corpus(probes.corpus, strategy, seed, own))
            except InputError as error:
                refused[strategy] = str(error)

    models: dict[tuple[str, Input | None], Callable[[Split], Scorer]] = {
        (name, None): getattr(probes, name) for name in baselines
    }
    for input in inputs:
        models["logistic", input] = partial(probes.logistic, input=input)
        if splits:
            probes.counts(input)  # before the threads start, each of which would count for itself

    def run(split: Split) -> dict[tuple[str, Input | None], dict[str, float]]:
        metrics = {}
        for key, fit in models.items():
            try:
                metrics[key] = _metrics(probes, fit(split), split)
            except InputError as error:
                refused[split.manifest["strategy"]] = str(error)
        return metrics

    runs, scored = defaultdict(list), defaultdict[str, set[int]](set)
    # The cores are better spent on several fits than on the short vector operations of one.
    with threadpool_limits(1):
        for split, metrics in zip(splits, in_threads(run, splits, "fitting probes"), strict=True):
            strategy = split.manifest["strategy"]
            scored[strategy].update(*(split.parts.get(part, []) for part in ("val", "test")))
            for key, values in metrics.items():
                runs[*key, strategy].append(values)
    return Grid([ProbeResult(*key, own, len(scored[key[2]])) for key, own in runs.items()], refused)


def _metrics(probes: Probes, scorer: Scorer, split: Split) -> dict[str, float]:
    metrics = {"seed": split.manifest["seed"]}
    for part in (part for part in split.parts if part != "train"):
        predictions = probes.predict(scorer, split, part)
        own = article_metrics(predictions, intervals=False)
        if part != "seen" and split.manifest["strategy"] in VOTING_STRATEGIES:
            own |= site_metrics(site_votes(predictions))
        metrics |= {f"{part}/{name}": value for name, value in own.items()}
    return metrics
