"""A grid of runs, over models, strategies and seeds, and their comparison."""

from lightning_unreliable.study.results import Results

__all__ = ["Results"]
