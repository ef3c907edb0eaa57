"""Predictions to metrics, site votes and intervals."""

from lightning_unreliable.analysis.intervals import ROUGH_BELOW_SITES
from lightning_unreliable.analysis.metrics import accuracy_gap, article_metrics, confusion
from lightning_unreliable.analysis.predictions import (
    classes_of,
    predictions_table,
    probabilities_of,
    read_predictions,
)
from lightning_unreliable.analysis.votes import site_metrics, site_votes

__all__ = [
    "ROUGH_BELOW_SITES",
    "accuracy_gap",
    "article_metrics",
    "classes_of",
    "confusion",
    "predictions_table",
    "probabilities_of",
    "read_predictions",
    "site_metrics",
    "site_votes",
]
