"""A corpus without the faults that its audit found, ready to publish."""

from lightning_unreliable.cleaning.options import CleanOptions
from lightning_unreliable.cleaning.result import Cleaned
from lightning_unreliable.cleaning.run import clean_corpus

__all__ = ["CleanOptions", "Cleaned", "clean_corpus"]
