"""Which articles are copies of each other.

An article's *text* is its body, or its title and body together if the body is short: a reprint often gets
a new headline, while a short body may be no more than a paywall's notice. Two articles are copies if

- their texts have the same normalised words, or
- the Jaccard similarity of their texts' sets of word trigrams reaches the threshold, or
- they have the same headline, which is all that a model of titles sees of them. A headline that is short,
  or that stands over many different texts ("Your morning briefing"), does not count, or
- they have such a common headline, and the longer text holds as much of the shorter one's trigrams as the
  threshold asks. Many sites reprint an agency's story, and each cuts it to its own length.

Copies of copies are one group. MinHash proposes the pairs, and each is then measured exactly.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import cache_folder, cached_table
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.words import (
    MIX,
    Words,
    batch_slices,
    in_threads,
    joined,
    map_batches,
    split_words,
    text_bytes,
)

FORMAT_VERSION = 2
DEFAULT_THRESHOLD = 0.8
LEAST_THRESHOLD = 0.5
SHORT_BODY_BYTES = 200
LEAST_HEADLINE_WORDS = 5
MOST_TEXTS_UNDER_A_HEADLINE = 4

_HASHES = 64
_MULTIPLIERS = np.random.default_rng(0).integers(1 << 32, size=_HASHES, dtype=np.uint32) | np.uint32(1)
# A site's long footer can put thousands of texts in one bucket. Pairing each with its next few keeps the
# cost linear; true copies among them meet again in a band that the footer does not decide.
_NEIGHBOURS = 8


def copy_groups(corpus: Corpus, threshold: float = DEFAULT_THRESHOLD) -> np.ndarray:
    """A number for each article, which copies share. A threshold of 1 leaves out near copies."""
    if not LEAST_THRESHOLD <= threshold <= 1:
        raise InputError(
            f"The copy threshold is {threshold}, but must be between {LEAST_THRESHOLD} and 1: "
            "it is the share of word trigrams that two copies have in common."
        )
    by_id = pc.sort_indices(corpus.table["id"]).to_numpy()

    def build(draft: Path) -> None:
        groups = pa.array(group_copies(corpus.table, threshold)[by_id])
        table = pa.table({"group": groups.dictionary_encode().indices})
        with pa.ipc.new_stream(str(draft), table.schema) as stream:
            stream.write_table(table)

    name = f"{corpus.fingerprint}-{float(threshold)}-v{FORMAT_VERSION}.arrow"
    return cached_table(cache_folder("copies") / name, build)["group"].to_numpy()[np.argsort(by_id)]


def group_copies(articles: pa.Table, threshold: float = DEFAULT_THRESHOLD) -> np.ndarray:
    """`copy_groups` for any table with a title and a body, without the cache.

    >>> titles = ["Moon is cheese", "Rain today", "MOON is cheese!", "", ""]
    >>> group_copies(pa.table({"title": titles, "body": [""] * 5})).tolist()
    [0, 1, 0, 2, 3]
    """
    articles = articles.select(["title", "body"])
    batches = map_batches(partial(_sketch, near=threshold < 1), articles, "finding copies")
    texts, headlines, signatures = map(np.concatenate, zip(*batches, strict=True))
    telling = _telling(headlines, texts)
    links = [_equal(texts), _equal(telling)]
    if threshold < 1:
        # One article for each text, in an order that the order of the rows does not affect.
        digests, rows = np.unique(texts, return_index=True)
        rows = rows[digests > 0]
        pairs = rows[_candidates(signatures[rows], threshold)]
        links.append(pairs[_similarities(articles, pairs) >= threshold])
        pairs = _of_like_length(headlines - telling, texts, text_bytes(articles))
        links.append(pairs[_similarities(articles, pairs, of_shorter=True) >= threshold])
    return _components(np.concatenate(links), len(articles))


def _texts(articles: pa.Table) -> Words:
    short = pc.less(pc.binary_length(articles["body"]), SHORT_BODY_BYTES)
    return split_words(pc.if_else(short, joined(articles), articles["body"]))


def _sketch(articles: pa.Table, near: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The digests of the texts and of the headlines, 0 where they say too little, and MinHash signatures."""
    texts, titles = _texts(articles), split_words(articles["title"])
    signatures = np.empty((len(articles), _HASHES if near else 0), np.uint16)
    if near:
        shingles, offsets = _shingles(texts)
        permuted = np.empty_like(shingles)
        for column, multiplier in enumerate(_MULTIPLIERS):
            # The low 16 bits of a minimum tell it from another's well enough, in half the memory.
            signatures[:, column] = np.minimum.reduceat(
                np.multiply(shingles, multiplier, permuted), offsets[:-1]
            )
    return (
        texts.digests() * (texts.lengths > 0),
        titles.digests() * (titles.lengths >= LEAST_HEADLINE_WORDS),
        signatures,
    )


def _shingles(texts: Words) -> tuple[np.ndarray, np.ndarray]:
    """32-bit hashes of the texts' word trigrams, and their offsets. A shorter text is one shingle."""
    counts = np.maximum(texts.lengths - 2, 1)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    trigrams = np.append((texts.ngrams(3) >> np.uint64(32)).astype(np.uint32), np.uint32(0))
    shingles = trigrams[np.arange(offsets[-1]) + np.repeat(texts.offsets[:-1] - offsets[:-1], counts)]
    short = texts.lengths < 3
    shingles[offsets[:-1][short]] = texts.digests()[short]
    return shingles, offsets


def _telling(headlines: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """The headlines' digests, with 0 for those that stand over many different texts."""
    _, first = np.unique(headlines * MIX + texts, return_index=True)
    digests, counts = np.unique(headlines[first], return_counts=True)
    return headlines * (counts[np.searchsorted(digests, headlines)] <= MOST_TEXTS_UNDER_A_HEADLINE)


def _of_like_length(headlines: np.ndarray, texts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Pairs of rows with the same headline, other than 0: each with the next two in size."""
    rows = np.flatnonzero(headlines)
    rows = rows[np.lexsort((texts[rows], sizes[rows], headlines[rows]))]
    pairs = np.concatenate([np.column_stack([rows[:-step], rows[step:]]) for step in (1, 2)])
    return pairs[np.equal(*headlines[pairs].T)]


def _equal(digests: np.ndarray) -> np.ndarray:
    """Pairs of rows that join all rows with the same digest, other than 0."""
    _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(digests)), first[inverse]])[digests > 0]


def _candidates(signatures: np.ndarray, threshold: float) -> np.ndarray:
    """Pairs of rows whose signatures share a band, and agree about as often as the threshold asks."""
    # The widest bands that still catch 99% of the pairs that are exactly at the threshold.
    width = max(w for w in range(1, 17) if (1 - threshold**w) ** (_HASHES // w) < 0.01)
    least_agreement = threshold - 3 * np.sqrt(threshold * (1 - threshold) / _HASHES)
    found = [np.empty((0, 2), np.int64)]
    for start in range(0, _HASHES - width + 1, width):
        keys = signatures[:, start : start + width] @ np.cumprod(np.full(width, MIX))
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for step in range(1, _NEIGHBOURS + 1):
            shared = np.flatnonzero(keys[step:] == keys[:-step])
            pairs = np.column_stack([order[shared], order[shared + step]])
            agreement = (signatures[pairs[:, 0]] == signatures[pairs[:, 1]]).mean(axis=1)
            found.append(pairs[agreement >= least_agreement])
    return np.unique(np.concatenate(found), axis=0)


def _similarities(articles: pa.Table, pairs: np.ndarray, of_shorter: bool = False) -> np.ndarray:
    """The Jaccard similarity of each pair of articles, or the share of the shorter one that the other holds."""

    def measure(block: np.ndarray) -> np.ndarray:
        rows, places = np.unique(block, return_inverse=True)
        shingles, offsets = _shingles(_texts(take_rows(articles, rows)))
        sets = sparse.csr_array((np.ones(len(shingles), bool), shingles, offsets), (len(rows), 1 << 32))
        sets.sum_duplicates()
        left, right = (sets[side] for side in places.reshape(block.shape).T)
        shared = np.diff(left.multiply(right).indptr)
        sizes = np.diff(left.indptr), np.diff(right.indptr)
        return shared / (np.minimum(*sizes) if of_shorter else sum(sizes) - shared)

    similarities = np.empty(len(pairs))
    if len(pairs):
        # Related pairs go into one block, which splits each of their articles into words once.
        order = np.argsort(_components(pairs, len(articles))[pairs[:, 0]], kind="stable")
        blocks = [pairs[order[run]] for run in batch_slices(text_bytes(articles)[pairs[order]].sum(axis=1))]
        similarities[order] = np.concatenate(list(in_threads(measure, blocks, "comparing copies")))
    return similarities


def _components(pairs: np.ndarray, size: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (size, size))
    return connected_components(graph, directed=False)[1]
