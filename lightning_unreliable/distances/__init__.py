"""Embeddings to distances between sites, and the paper's similarity score."""

from lightning_unreliable.distances.formulas import DISTANCES
from lightning_unreliable.distances.options import DistanceOptions
from lightning_unreliable.distances.similarity import similarity_scores, similarity_summary
from lightning_unreliable.distances.sites import site_distances

__all__ = ["DISTANCES", "DistanceOptions", "similarity_scores", "similarity_summary", "site_distances"]
