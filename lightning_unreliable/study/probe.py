"""The cells of the probes. They leave the same files and metrics as `fit`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis import (
    accuracy_gap,
    article_metrics,
    predictions_table,
    site_metrics,
    site_votes,
)
from lightning_unreliable.analysis.verdicts import mean_vote_metrics
from lightning_unreliable.debias import (
    DebiasOptions,
    find_house_styles,
    training_weights,
    without_house_style,
)
from lightning_unreliable.errors import InputError
from lightning_unreliable.probes import Input, LogisticProbe, Probes
from lightning_unreliable.results import update_metrics
from lightning_unreliable.splits import Split, save_split
from lightning_unreliable.storage import write_parquet
from lightning_unreliable.study.options import Recipe
from lightning_unreliable.study.plan import PREDICTIONS
from lightning_unreliable.terminal import some

Model = Callable[[Probes, np.ndarray], np.ndarray]
"""From rows of any corpus to their probabilities."""


@dataclass(kw_only=True)
class ProbeOptions(DebiasOptions):
    """The options of a recipe with the logistic probe."""

    input: Input = "title"
    """Whether it reads titles, or titles and bodies."""
    c: float = 1.0
    """The inverse strength of the L2 penalty."""

    def __post_init__(self) -> None:
        self.check_debiasing()
        if self.input not in get_args(Input) or not isinstance(self.c, int | float) or not self.c > 0:
            raise InputError(
                f"input must be title or pair, and c above 0. They are {self.input} and {self.c}."
            )


def probe_options(recipe: Recipe) -> dict[str, Any]:
    """A probe's options, with the defaults filled in."""
    known = [field.name for field in fields(ProbeOptions)] if recipe.probe == "logistic" else []
    if unknown := [name for name in recipe.options if name not in known]:
        raise InputError(
            f"the {recipe.probe} probe has no option {some(unknown)}. It has {some(known) or 'none'}."
        )
    return asdict(ProbeOptions(**recipe.options)) if known else {}


def fit_probe(recipe: Recipe, probes: Probes, split: Split) -> Model:
    if recipe.probe == "majority":
        scorer = probes.majority(split)
        return lambda _, rows: scorer(rows)
    return _logistic(probes, split, ProbeOptions(**recipe.options))


def _logistic(probes: Probes, split: Split, options: ProbeOptions) -> Model:
    def as_read(other: Probes) -> Probes:
        return _without_house_style(other, probes) if options.remove_house_style else other

    own, train = as_read(probes), split.parts["train"]
    weights = training_weights(own.corpus, split, options)
    probe = LogisticProbe.fit(own.counts(options.input)[train], split.labels[train], weights, options.c)
    return lambda other, rows: probe.probabilities(as_read(other).counts(options.input)[rows])


@lru_cache(maxsize=8)  # so that the cleaned words too are counted once for all seeds
def _without_house_style(probes: Probes, training: Probes) -> Probes:
    return Probes(without_house_style(probes.corpus, find_house_styles(training.corpus)))


def score_split(model: Model, probes: Probes, split: Split, folder: Path) -> dict[str, float]:
    """Write the split, and the predictions and metrics of every part but train."""
    save_split(split, probes.corpus, folder)
    metrics: dict[str, float] = {}
    tables, lookup = {}, probes.site_lookup(split)
    for part in (part for part in split.parts if part != "train"):
        tables[part] = predictions = probes.predict(lambda rows: model(probes, rows), split, part)
        votes = site_votes(predictions)
        write_parquet(folder / part / PREDICTIONS, predictions)
        write_parquet(folder / part / "sites.parquet", votes)
        baseline = article_metrics(probes.predict(lookup, split, part), intervals=False)["accuracy"]
        own = (
            article_metrics(predictions)
            | {"site_lookup_baseline": baseline}
            | site_metrics(votes)
            | mean_vote_metrics(votes)
        )
        metrics |= {f"{part}/{name}": value for name, value in own.items()}
    if {"seen", "test"} <= tables.keys():
        metrics |= {f"seen/{name}": gap for name, gap in accuracy_gap(tables["seen"], tables["test"]).items()}
    update_metrics(folder, metrics)
    return metrics


def score_corpus(model: Model, other: Probes, classes: list[str], folder: Path) -> None:
    """Write what `predict` would for another corpus. A label that is none of the model's classes is null."""
    articles = other.corpus.table.select(["id", "site", "date", "label"])
    labels = pa.array(classes).take(pc.index_in(articles["label"], pa.array(classes)))
    articles = articles.drop_columns("label").append_column("label", labels)
    probabilities = model(other, np.arange(len(articles)))
    write_parquet(folder / "predict" / PREDICTIONS, predictions_table(articles, probabilities, classes))
