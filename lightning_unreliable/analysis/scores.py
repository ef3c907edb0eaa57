"""The one scorer: from a table of predictions to all of its metrics and its table of sites."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis.intervals import Tally
from lightning_unreliable.analysis.metrics import article_counts, article_measures, named
from lightning_unreliable.analysis.predictions import labelled, with_outlets
from lightning_unreliable.analysis.training import TrainingSites
from lightning_unreliable.analysis.votes import site_counts, site_measures, site_votes


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    """Each metric with its `_low` and `_high`, the baselines and the counts. What is undefined is absent."""
    sites: pa.Table
    """The columns of `site_votes`, and `in_training`, which is null where that is not known."""
    tally: Tally
    """What `over_seeds` and `difference_over_seeds` take."""


def score(
    predictions: pa.Table,
    training: TrainingSites | None = None,
    domains: Mapping[str, str] | None = None,
    intervals: bool = True,
) -> Scores:
    """Score a table of `predictions_table`. The folds of a cross-validation are concatenated first.

    `training` adds which sites were in training, and the site-lookup baseline. Where the articles are of another
    corpus than the training sites, give that corpus's `domains`: it may have other names for the same outlets.

    >>> import numpy as np
    >>> from lightning_unreliable.analysis import predictions_table
    >>> articles = pa.table({"site": [1, 1, 1, 2], "label": ["true", "true", "true", "fake"]})
    >>> predictions = predictions_table(articles, np.array([[0.1, 0.9]] * 4), ["fake", "true"])
    >>> scores = score(predictions, TrainingSites.of_names([2, 3]))
    >>> scores.metrics["accuracy"], scores.metrics["balanced_accuracy"], scores.sites["in_training"].to_pylist()
    (0.75, 0.5, [False, True])
    """
    predictions = with_outlets(predictions)
    sites = site_votes(predictions)
    tally = article_measures(predictions) | site_measures(sites)
    metrics = named(tally, intervals) | article_counts(predictions) | site_counts(sites)
    names = sites["site"].to_pylist()
    in_training = training.contain(names, domains) if training else [None] * len(names)
    sites = sites.append_column("in_training", pa.array(in_training, pa.bool_()))
    if training and metrics["sites"]:
        trained_on = labelled(sites).filter(pc.field("in_training"))
        metrics["outlets_in_training"] = len(trained_on["outlet"].unique())
    if training and training.labels and metrics["articles"] and domains is None:
        metrics["site_lookup_baseline"] = training.lookup_accuracy(labelled(predictions))
    return Scores(metrics, sites, tally)
