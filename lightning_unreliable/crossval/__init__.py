"""Cross-validation over outlets: a study of one model and its baseline, whose folds are scored together."""

from lightning_unreliable.crossval.outputs import CrossValidation, FoldsFailed
from lightning_unreliable.crossval.run import CrossvalOptions, cross_validate, run_crossval

__all__ = ["CrossValidation", "CrossvalOptions", "FoldsFailed", "cross_validate", "run_crossval"]
