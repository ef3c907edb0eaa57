"""One run of fit, validate, test or predict: its options, the objects that they build, and its record."""

from lightning_unreliable.runs.commands import resolve, run

__all__ = ["resolve", "run"]
