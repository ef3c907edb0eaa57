"""Predictions to metrics, site votes and intervals."""

from lightning_unreliable.analysis.intervals import (
    ROUGH_BELOW_SITES,
    Estimate,
    Tally,
    difference_over_seeds,
    over_seeds,
)
from lightning_unreliable.analysis.metrics import accuracy_gap, article_metrics, confusion
from lightning_unreliable.analysis.predictions import (
    classes_of,
    predictions_table,
    probabilities_of,
    read_predictions,
)
from lightning_unreliable.analysis.scores import Scores, score
from lightning_unreliable.analysis.training import TrainingSites
from lightning_unreliable.analysis.votes import site_metrics, site_votes

__all__ = [
    "ROUGH_BELOW_SITES",
    "Estimate",
    "Scores",
    "Tally",
    "TrainingSites",
    "accuracy_gap",
    "article_metrics",
    "classes_of",
    "confusion",
    "difference_over_seeds",
    "over_seeds",
    "predictions_table",
    "probabilities_of",
    "read_predictions",
    "score",
    "site_metrics",
    "site_votes",
]
