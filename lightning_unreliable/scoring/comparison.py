"""The scores of several systems, and their paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis import (
    Estimate,
    Tally,
    TrainingSites,
    difference_over_seeds,
    over_seeds,
    score,
)
from lightning_unreliable.analysis.metrics import gaps
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import VERSION_KEY, write_parquet
from lightning_unreliable.terminal import some

FORMAT_VERSION = 1
SCORES, DIFFERENCES, SITES = "scores.parquet", "differences.parquet", "sites.parquet"
COMPARED = (
    "balanced_accuracy",
    "accuracy",
    "site_mean_accuracy",
    "macro_f1",
    "mcc",
    "site_accuracy",
    "worst_sites_accuracy",
)


@dataclass(frozen=True)
class System:
    """Anything that makes predictions."""

    predictions: pa.Table
    """As `predictions_table` makes them. A column `answered` can mark the articles that it really judged."""
    seen: pa.Table | None = None
    """Its predictions for articles of the sites that it was trained on."""
    training: TrainingSites | None = None
    has_probabilities: bool = True
    counts: Mapping[str, int] = field(default_factory=dict)
    """What was wrong with its rows, such as missing ids. They are stored beside its metrics."""
    notes: Sequence[str] = ()
    """Sentences to show beside its scores."""

    def parted(self, training: TrainingSites) -> System:
        """With the articles of its training outlets as `seen`, unless those are all or none of its articles."""
        unseen, seen = training.parted(self.predictions)
        if len(unseen) and len(seen):
            return replace(self, predictions=unseen, seen=seen, training=training)
        return replace(self, training=training)


@dataclass(frozen=True)
class Pair:
    """One system minus another."""

    system: str
    reference: str
    articles: int
    """How many both were scored on."""
    estimates: dict[str, Estimate]


class Comparison:
    """Scores each system, and compares each with `reference`, or else every system with every earlier one."""

    def __init__(self, systems: Mapping[str, System], reference: str | None = None) -> None:
        if reference is not None and reference not in systems:
            raise InputError(f"reference (--reference) is {reference}, but the systems are {some(systems)}.")
        self.systems, self.reference = systems, reference
        self.scored = {name: score(own.predictions, own.training) for name, own in systems.items()}
        self.seen = {name: score(own.seen) for name, own in systems.items() if own.seen is not None}
        if reference is None:
            names = [(later, earlier) for earlier, later in combinations(systems, 2)]
        else:
            names = [(name, reference) for name in systems if name != reference]
        self.pairs = [self._pair(*own, comparisons=len(names)) for own in names]

    def __str__(self) -> str:
        from lightning_unreliable.scoring.page import comparison_text  # which imports this module

        return comparison_text(self)

    @property
    def shown(self) -> list[str]:
        """The metrics of the tables. The first is the headline: balanced accuracy, unless there is only one class."""
        return [own for own in COMPARED if any(own in scores.tally for scores in self.scored.values())]

    def is_unseen(self, system: str) -> bool:
        """Whether it is known that no outlet that a system is scored on was in its training."""
        metrics, folded = self.scored[system].metrics, "fold" in self.systems[system].predictions.column_names
        return metrics.get("outlets_in_training", 0 if folded and metrics["sites"] else None) == 0

    def estimate(self, system: str, metric: str, seen: bool = False) -> Estimate | None:
        scores = (self.seen if seen else self.scored).get(system)
        return over_seeds({0: scores.tally}, metric) if scores else None

    def gap(self, system: str, metric: str) -> Estimate | None:
        """The score on seen sites minus that on unseen ones."""
        if system not in self.seen:
            return None
        return difference_over_seeds({0: self.seen[system].tally}, {0: self.scored[system].tally}, metric)

    def metrics(self, system: str) -> dict[str, float]:
        """A system's metrics by their usual names. Those of its seen sites, and the gap, are seen/NAME."""
        own, metrics = self.systems[system], dict(self.scored[system].metrics)
        if seen := self.seen.get(system):
            of_seen = seen.metrics | gaps(seen.tally, self.scored[system].tally)
            metrics |= {f"seen/{name}": value for name, value in of_seen.items()}
        if not own.has_probabilities:
            metrics = {k: v for k, v in metrics.items() if "calibration" not in k and "by_mean" not in k}
        return metrics | dict(own.counts)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each system."""
        return pd.DataFrame([{"system": name, **self.metrics(name)} for name in self.systems])

    @property
    def differences(self) -> pd.DataFrame:
        """A row for each pair of systems and each metric: `system` minus `reference`."""
        rows = [
            (pair.system, pair.reference, metric, own.mean, own.low, own.high, pair.articles)
            for pair in self.pairs
            for metric, own in pair.estimates.items()
        ]
        types = dict.fromkeys(["system", "reference", "metric"], "string")
        types |= dict.fromkeys(["mean", "low", "high"], "float64") | {"articles": "int64"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    @property
    def sites(self) -> pd.DataFrame:
        """A row for each system and site, without the seen sites."""
        frames = [
            own.sites.drop_columns("probabilities").add_column(0, "system", pa.repeat(name, len(own.sites)))
            for name, own in self.scored.items()
        ]
        return pa.concat_tables(frames).to_pandas()

    def save(self, folder: Path) -> None:
        for name, frame in ((SCORES, self.scores), (DIFFERENCES, self.differences), (SITES, self.sites)):
            table = pa.Table.from_pandas(frame, preserve_index=False)
            write_parquet(folder / name, table.replace_schema_metadata({VERSION_KEY: str(FORMAT_VERSION)}))

    def _pair(self, system: str, reference: str, comparisons: int) -> Pair:
        """The two are compared on the articles that both have, or easier articles could pass for a better system."""
        ours, articles = self._tally(system, among=reference)
        theirs = self._tally(reference, among=system)[0]
        found = {name: difference_over_seeds({0: ours}, {0: theirs}, name, comparisons) for name in COMPARED}
        return Pair(system, reference, articles, {name: own for name, own in found.items() if own})

    def _tally(self, system: str, among: str) -> tuple[Tally, int]:
        """The tally of a system on the articles that another has too, and their number."""
        scores, own, other = (
            self.scored[system],
            *(self.systems[name].predictions for name in (system, among)),
        )
        if not own["id"].equals(other["id"]):
            shared = own.filter(pc.is_in(own["id"], other["id"].drop_null()))
            scores = score(shared, intervals=False) if len(shared) < len(own) else scores
        return scores.tally, int(scores.metrics["articles"])
