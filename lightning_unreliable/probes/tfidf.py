"""scikit-learn's TF-IDF, on counts of any size."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.preprocessing import normalize

from lightning_unreliable.errors import InputError
from lightning_unreliable.probes.counts import WordCounts, in_vocabulary
from lightning_unreliable.spilling import mapped, row_blocks


def inverse_frequencies(counts: sparse.csr_array) -> np.ndarray:
    """The smoothed IDF of each column, and 0 for one that no article holds."""
    holders = sum(np.bincount(block.indices, minlength=counts.shape[1]) for block in row_blocks(counts))
    return np.where(holders, np.log((1 + counts.shape[0]) / (1 + holders)) + 1, 0)


def tfidf(counts: sparse.csr_array, idf: np.ndarray, sublinear_tf: bool = True) -> sparse.csr_array:
    """The counts times their columns' IDF, in rows of length 1."""

    def weigh(block: sparse.csr_array) -> sparse.csr_array:
        values = (1 + np.log(block.data) if sublinear_tf else block.data) * idf[block.indices]
        return normalize(sparse.csr_array((values, block.indices, block.indptr), block.shape), copy=False)

    return mapped(weigh, counts)


@dataclass(frozen=True)
class Tfidf:
    """TF-IDF with its vocabulary and IDF from the training articles alone."""

    vocabulary: pa.Array
    idf: np.ndarray
    sublinear_tf: bool = False

    @classmethod
    def fit(cls, counts: WordCounts, sublinear_tf: bool = False) -> Tfidf:
        idf = inverse_frequencies(counts.matrix)
        if not idf.any():
            raise InputError(
                "The training articles hold no word of two letters or more. "
                "Name the columns of text with --data.columns.title and --data.columns.body."
            )
        return cls(counts.vocabulary.filter(idf > 0), idf[idf > 0], sublinear_tf)

    def transform(self, counts: WordCounts) -> sparse.csr_array:
        return tfidf(in_vocabulary(counts, self.vocabulary), self.idf, self.sublinear_tf)
