"""Callbacks that collect a model's outputs, analyse them, and write and log the results."""

from lightning_unreliable.callbacks.best_checkpoint import BestCheckpoint
from lightning_unreliable.callbacks.embedding_dump import EmbeddingDump
from lightning_unreliable.callbacks.evaluation import Evaluation, EvaluationCallback
from lightning_unreliable.callbacks.folder import run_folder
from lightning_unreliable.callbacks.resumable import Interrupted, Resumable
from lightning_unreliable.callbacks.site_distances import SiteDistances
from lightning_unreliable.callbacks.site_vote import SiteVote

__all__ = [
    "BestCheckpoint",
    "EmbeddingDump",
    "Evaluation",
    "EvaluationCallback",
    "Interrupted",
    "Resumable",
    "SiteDistances",
    "SiteVote",
    "run_folder",
]
