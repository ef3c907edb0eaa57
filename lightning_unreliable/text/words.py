"""Texts as arrays of words, a batch at a time."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from tqdm import tqdm
from xxhash import xxh3_64_intdigest

BATCH_BYTES = 16 << 20
# More threads gain little, since part of each batch holds the GIL, and each costs a batch's memory.
MAX_THREADS = 4
# An odd multiplier that folds several hashes into one.
MIX = np.uint64(0x9E3779B97F4A7C15)

# An underscore is part of a word for scikit-learn, and the other three can combine with an accent.
_PUNCTUATION = bytes(set(string.punctuation.encode()) - set(b"_<=>"))
_SIMPLER = bytes.maketrans(
    string.ascii_uppercase.encode() + _PUNCTUATION, string.ascii_lowercase.encode() + b" " * len(_PUNCTUATION)
)
_ASCII_WORD = re.compile("[a-z0-9]+")
# In scripts that are written without spaces, each character stands for a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"{_UNSPACED}|[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+", regex.V1)


def normal_words(text: str) -> list[str]:
    """The words of a text without its case, punctuation, spacing and Unicode form.

    >>> normal_words("\N{LATIN SMALL LIGATURE FL}u  CURE, in Straße 7!")
    ['flu', 'cure', 'in', 'strasse', '7']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@dataclass(frozen=True)
class Words:
    """Text `i` is `vocabulary[indices[offsets[i] : offsets[i + 1]]]`."""

    vocabulary: pa.Array
    indices: np.ndarray
    offsets: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def hashes(self) -> np.ndarray:
        """A 64-bit hash in place of each word, the same in every batch."""
        words = self.vocabulary.cast(pa.binary()).to_pylist()
        return np.fromiter(map(xxh3_64_intdigest, words), np.uint64, len(words))[self.indices]

    def digests(self) -> np.ndarray:
        """A 64-bit hash of each text."""
        texts = (self.hashes[start:end].data for start, end in pairwise(self.offsets.tolist()))
        return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(self.lengths))

    def ngrams(self, n: int) -> np.ndarray:
        """For each word, a hash of the `n` words from it on. The last ones of a text run into the next."""
        padded = np.concatenate([self.hashes, np.zeros(n, np.uint64)])
        return reduce(lambda start, word: start * MIX + word, (padded[i : i - n] for i in range(n)))

    def phrase(self, start: int, end: int) -> str:
        return " ".join(self.vocabulary.take(self.indices[start:end]).to_pylist())


def split_words(texts: pa.Array | pa.ChunkedArray, find: Callable[[str], list[str]] = normal_words) -> Words:
    """The same as `find` on each text, for a `find` that lower-cases, and parts words at ASCII punctuation.

    Arrow cuts the texts into pieces. Most are a word already, and Python sees each of the others only once.

    >>> words = split_words(pa.array(["A rose, a rose.", "", "Rose-red"]))
    >>> words.vocabulary.to_pylist(), words.indices.tolist(), words.offsets.tolist()
    (['a', 'rose', 'red'], [0, 1, 0, 1, 1, 2], [0, 4, 4, 6])
    """
    pieces = pc.ascii_split_whitespace(_simplified(texts))
    distinct = pieces.flatten().dictionary_encode()
    forms = distinct.dictionary.cast(pa.string())
    is_word = pc.and_(pc.ascii_is_alnum(forms), pc.greater(pc.binary_length(forms), 1))
    alone = pa.ListArray.from_arrays(np.arange(len(forms) + 1, dtype=np.int32), forms)
    others = pa.array(map(find, forms.filter(pc.invert(is_word)).to_pylist()), alone.type)
    is_word = is_word.to_numpy(zero_copy_only=False)
    places = np.where(is_word, np.arange(len(forms)), len(forms) + np.cumsum(~is_word) - 1)
    found = pa.concat_arrays([alone, others]).take(places)
    words = found.flatten().dictionary_encode()
    by_piece = pa.ListArray.from_arrays(found.offsets, words.indices).take(distinct.indices)
    offsets = by_piece.offsets.take(pieces.offsets)
    return Words(words.dictionary, by_piece.flatten().to_numpy(), offsets.to_numpy().astype(np.int64))


def _simplified(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The texts with their ASCII letters in lower case, and spaces for their ASCII punctuation."""
    chunks = texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]
    # A copy, so that its buffer holds these texts alone and not all that they were sliced from.
    whole = pa.concat_arrays([*chunks, pa.array([], texts.type)])
    valid, offsets, data = whole.buffers()
    simple = pa.py_buffer(data.to_pybytes().translate(_SIMPLER))
    return pa.Array.from_buffers(whole.type, len(whole), [valid, offsets, simple])


def joined(articles: pa.Table, separator: str = " ") -> pa.ChunkedArray:
    """Each article's title and body as one text."""
    title, body = (articles[name].cast(pa.large_string()) for name in ("title", "body"))
    return pc.binary_join_element_wise(title, body, pa.scalar(separator, pa.large_string()))


def text_bytes(articles: pa.Table) -> np.ndarray:
    """The size of each article's title and body."""
    title, body = (pc.binary_length(articles[name]).to_numpy() for name in ("title", "body"))
    return title.astype(np.int64) + body


def batch_slices(sizes: np.ndarray) -> list[slice]:
    """Cut a sequence into runs whose sizes add up to about `BATCH_BYTES`."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // BATCH_BYTES)) + 1
    return [slice(start, end) for start, end in pairwise([0, *cuts.tolist(), len(sizes)])]


def in_threads[T](work: Callable[..., T], jobs: Sequence[object], doing: str) -> Iterator[T]:
    """`map(work, jobs)` on several cores, with a progress bar."""
    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        yield from tqdm(pool.map(work, jobs), doing, len(jobs), leave=False, disable=None, delay=0.5)


def map_batches[T](work: Callable[[pa.Table], T], articles: pa.Table, doing: str) -> Iterator[T]:
    """`work` on consecutive batches of articles, so that memory does not grow with the corpus."""
    return in_threads(work, [articles[rows] for rows in batch_slices(text_bytes(articles))], doing)
