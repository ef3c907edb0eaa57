"""Cross-validation over outlets: a study of one model and its baseline, whose folds are scored together."""

from lightning_unreliable.crossval.outputs import FOLDS, CrossValidation, FoldsFailed
from lightning_unreliable.crossval.run import CrossvalOptions, cross_validate, run_crossval

__all__ = ["FOLDS", "CrossValidation", "CrossvalOptions", "FoldsFailed", "cross_validate", "run_crossval"]
