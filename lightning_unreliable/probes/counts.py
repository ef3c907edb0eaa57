"""Word counts, made once for a corpus and shared by every strategy and seed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lightning_unreliable.spilling import mapped, row_blocks, stacked
from lightning_unreliable.text.words import joined, map_batches, split_words

Input = Literal["title", "pair"]

# The default token_pattern of scikit-learn's vectorisers.
_TOKEN = re.compile(r"\b\w\w+\b")


@dataclass(frozen=True)
class WordCounts:
    """A row for each article, and a column for each word of the sorted vocabulary."""

    matrix: sparse.csr_array
    vocabulary: pa.Array

    def __getitem__(self, rows: np.ndarray) -> WordCounts:
        return WordCounts(stacked(row_blocks(self.matrix, rows)), self.vocabulary)


def count_words(articles: pa.Table, input: Input) -> WordCounts:
    """What scikit-learn's default `CountVectorizer` gives for the titles, or for titles and bodies joined.

    >>> counts = count_words(pa.table({"title": ["A rose is a ROSE", "Is it?"], "body": ["", ""]}), "title")
    >>> counts.vocabulary.to_pylist(), counts.matrix.toarray().tolist()
    (['is', 'it', 'rose'], [[1, 0, 2], [1, 1, 0]])
    """

    def count(batch: pa.Table) -> WordCounts:
        texts = batch["title"] if input == "title" else joined(batch)
        words = split_words(texts, lambda piece: _TOKEN.findall(piece.lower()))
        order = pc.sort_indices(words.vocabulary).to_numpy()
        columns = np.argsort(order).astype(np.int32)[words.indices]
        ones = np.ones(len(columns), np.int32)
        matrix = sparse.csr_array((ones, columns, words.offsets.astype(np.int32)), (len(batch), len(order)))
        matrix.sum_duplicates()
        return WordCounts(matrix, words.vocabulary.take(order))

    vocabularies: list[pa.Array] = []
    ends = [0]

    def matrices() -> Iterator[sparse.csr_array]:
        for batch in map_batches(count, articles.select(["title", "body"]), "counting words"):
            vocabularies.append(batch.vocabulary)
            ends.append(ends[-1] + batch.matrix.nnz)
            yield batch.matrix

    # Each batch numbers its own words, so the columns are renumbered once all words are known.
    matrix = stacked(matrices())
    words = pa.chunked_array(vocabularies)
    vocabulary = words.unique().sort()
    columns = pc.index_in(words, vocabulary).to_numpy()
    firsts = np.cumsum([0, *map(len, vocabularies)])
    for first, start, end in zip(firsts, ends, ends[1:], strict=False):
        matrix.indices[start:end] = columns[first + matrix.indices[start:end]]
    matrix.resize(len(articles), len(vocabulary))
    return WordCounts(matrix, vocabulary)


def in_vocabulary(counts: WordCounts, vocabulary: pa.Array) -> sparse.csr_array:
    """The counts with a column for each word of another sorted vocabulary. Other words are dropped."""
    found = pc.index_in(counts.vocabulary, vocabulary)
    kept, columns = np.flatnonzero(found.is_valid()), found.drop_null().to_numpy()

    def renumber(block: sparse.csr_array) -> sparse.csr_array:
        known = block[:, kept] if found.null_count else block
        return sparse.csr_array(
            (known.data, columns[known.indices], known.indptr), (known.shape[0], len(vocabulary))
        )

    return mapped(renumber, counts.matrix)
