"""Whether a text is like the articles that a model was checked on. It needs no model, so it serves every one.

The measure is the cosine of a text's TF-IDF vector to the articles' mean vector. On words it finds another
topic or language. On word pairs it finds familiar words in no order.
"""

from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.model_selection import GroupKFold

from lightning_unreliable.analysis.predictions import NONE, site_codes
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.sampling import across_sites, site_samples
from lightning_unreliable.text.words import Words, joined, map_batches, split_words

SAMPLE = 5000
BODY_CHARACTERS = 2000
KEPT_TERMS = 5000
FOLDS = 5
# For words and for word pairs: the shares of held-out articles, and of held-out sites, that count as unlike.
UNLIKE_ARTICLES = 0.10, 0.02
UNLIKE_SITES = 0.05, 0.02
_BUCKETS = 2**31 - 1


class Centre(TypedDict):
    """The mean TF-IDF vector of some articles, on their commonest terms. It holds no words."""

    terms: list[int]
    """Hashes, in order."""
    idf: list[float]
    """For each term, and lastly for any other."""
    mean: list[float]


class Familiarity(TypedDict):
    """Each list has an entry for words, and one for word pairs."""

    bodies: bool
    centres: list[Centre]
    article_limits: list[float]
    site_limits: list[float]
    """For a site's median article."""


def fit_familiarity(articles: pa.Table, bodies: bool) -> Familiarity:
    """Describe articles of several outlets. The limits come from how like the others each outlet is.

    `articles` has id, title, body and outlet. `bodies` is whether the model reads them.
    """
    rows = sample_rows(articles)
    outlet = site_codes(articles["outlet"].take(rows))[1]
    sizes = np.bincount(outlet)
    counts = _count_terms(take_rows(articles.select(["title", "body"]), rows), bodies)
    held_out = np.empty((len(rows), len(counts)))
    for kept, held in GroupKFold(min(FOLDS, len(sizes))).split(rows, groups=outlet):
        held_out[held] = np.column_stack([_cosines(terms[held], _centre(terms[kept])) for terms in counts])
    medians = site_medians(held_out, outlet)[sizes >= min(ENOUGH_ARTICLES, int(sizes.max()))]
    return Familiarity(
        bodies=bodies,
        centres=[_centre(terms) for terms in counts],
        article_limits=np.diag(np.quantile(held_out, UNLIKE_ARTICLES, axis=0)).tolist(),
        site_limits=np.diag(np.quantile(medians, UNLIKE_SITES, axis=0)).tolist(),
    )


def sample_rows(articles: pa.Table) -> np.ndarray:
    """The rows that `fit_familiarity` reads, from each outlet in turn."""
    by_outlet = pa.table({"id": articles["id"], "site": articles["outlet"]})
    return across_sites(site_samples(by_outlet, SAMPLE), SAMPLE)


def similarities(articles: pa.Table, familiarity: Familiarity) -> np.ndarray:
    """A row for each article, with its cosine on words and on word pairs."""

    def measure(batch: pa.Table) -> np.ndarray:
        counts = _count_terms(batch, familiarity["bodies"])
        return np.column_stack(list(map(_cosines, counts, familiarity["centres"], strict=True)))

    return np.concatenate(list(map_batches(measure, articles.select(["title", "body"]), "comparing texts")))


def is_unlike(cosines: np.ndarray, limits: list[float]) -> np.ndarray:
    """Short titles can bring a limit down to 0, so a text without one familiar word is always unlike."""
    return (cosines < limits).any(axis=1) | (cosines[:, 0] == 0)


def site_medians(cosines: np.ndarray, site: np.ndarray) -> np.ndarray:
    """A row for each code in `site`. Articles without a site are left out."""
    order = np.argsort(site, kind="stable")[np.count_nonzero(site == NONE) :]
    groups = np.split(cosines[order], np.bincount(site[order]).cumsum())[:-1]
    return np.array([np.median(group, axis=0) for group in groups]).reshape(-1, cosines.shape[1])


def _count_terms(articles: pa.Table, bodies: bool) -> list[sparse.csr_array]:
    """1 + log(count) of each article's words, and of its word pairs, by their hashes."""
    title, body = articles["title"], pc.utf8_slice_codeunits(articles["body"], 0, BODY_CHARACTERS)
    if not bodies:  # a title model reads the body of an untitled article
        body = pc.if_else(pc.equal(title, ""), body, "")
    words = split_words(joined(pa.table({"title": title, "body": body})))
    # Words such as "the" would make every English text look familiar.
    is_common = pc.is_in(words.vocabulary, pa.array(ENGLISH_STOP_WORDS)).to_numpy(zero_copy_only=False)
    has_next = ~np.isin(np.arange(len(words.indices)), words.offsets - 1)
    return [
        _counts(words, words.hashes, ~is_common[words.indices]),
        _counts(words, words.ngrams(2), has_next),
    ]


def _counts(words: Words, hashes: np.ndarray, wanted: np.ndarray) -> sparse.csr_array:
    rows = np.repeat(np.arange(len(words.lengths)), words.lengths)[wanted]
    terms = (hashes[wanted] % _BUCKETS).astype(np.int64)
    counts = sparse.csr_array((np.ones(len(rows)), (rows, terms)), (len(words.lengths), _BUCKETS))
    counts.data = 1 + np.log(counts.data)
    return counts


def _centre(counts: sparse.csr_array) -> Centre:
    terms, articles = np.unique(counts.indices, return_counts=True)
    kept = np.sort(np.argsort(-articles, kind="stable")[: min(KEPT_TERMS, (articles > 1).sum())])
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + np.append(articles[kept], 0)))
    mean = _unit_vectors(counts, terms[kept], idf).sum(axis=0)
    mean /= np.linalg.norm(mean) or 1
    return Centre(terms=terms[kept].tolist(), idf=idf.round(2).tolist(), mean=mean.round(5).tolist())


def _cosines(counts: sparse.csr_array, centre: Centre) -> np.ndarray:
    return _unit_vectors(counts, np.array(centre["terms"]), np.array(centre["idf"])) @ np.array(
        centre["mean"]
    )


def _unit_vectors(counts: sparse.csr_array, terms: np.ndarray, idf: np.ndarray) -> sparse.csr_array:
    """TF-IDF vectors with a column for each of `terms`. Other terms still count in a vector's length."""
    known = np.isin(counts.indices, terms)
    columns = np.where(known, np.searchsorted(terms, counts.indices), len(terms))
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    values = counts.data * idf[columns]
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    return sparse.csr_array((values[known], (rows[known], columns[known])), (counts.shape[0], len(terms)))
