"""The bag-of-words model, and the baselines that a classifier should be compared with."""

from lightning_unreliable.probes.counts import Input, WordCounts, count_words
from lightning_unreliable.probes.logistic import LogisticProbe
from lightning_unreliable.probes.models import TUNED, Portable, ProbeOptions, Probes, Scorer

__all__ = [
    "TUNED",
    "Input",
    "LogisticProbe",
    "Portable",
    "ProbeOptions",
    "Probes",
    "Scorer",
    "WordCounts",
    "count_words",
]
