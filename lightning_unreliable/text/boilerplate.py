"""Passages that a site repeats from article to article: footers, cookie notices, appeals, bylines."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.sampling import REFERENCE_SAMPLE, SITE_SAMPLE, across_sites, site_samples
from lightning_unreliable.text.words import Words, in_threads, joined, split_words

LEAST_ARTICLES = 5
LEAST_SHARE = 0.2
LEAST_WORDS = 4
# A shorter passage may be a common phrase ("Centers for Disease Control and Prevention"). It counts only
# if other sites all but never use it.
LONG_PASSAGE_WORDS = 10
RARE_ELSEWHERE = 0.01


@dataclass(frozen=True)
class Boilerplate:
    """What one site repeats."""

    site: str
    passages: dict[str, float]
    """Each passage as normalised words, with the share of articles that hold it. The most common is first."""
    share: float
    """The share of the site's articles that hold any of them."""


def find_boilerplate(articles: pa.Table, rows: np.ndarray | None = None) -> list[Boilerplate]:
    """The boilerplate of each site that has some, from a sample of its articles. Labels are not read.

    Args:
        articles: A table with id, title, body and site.
        rows: The rows to learn from, such as a training part, or one article of each group of copies.
    """
    samples = site_samples(articles, SITE_SAMPLE, rows)
    texts = articles.select(["title", "body", "site"])
    reference = take_rows(texts, across_sites(samples, REFERENCE_SAMPLE))
    reference_sites = reference["site"].to_numpy()
    reference_grams, reference_rows, _ = _grams(split_words(joined(reference)))

    def examine(site: str) -> Boilerplate:
        size = len(samples[site])
        others = reference_sites != site

        def rare_elsewhere(grams: np.ndarray) -> bool:
            holders = set.intersection(*(set(reference_rows[_span(reference_grams, gram)]) for gram in grams))
            return bool(others[list(holders)].sum() <= RARE_ELSEWHERE * others.sum())

        words = split_words(joined(take_rows(texts, samples[site])))
        found = {
            passage: holders
            for passage, (grams, holders) in _repeated(words, max(LEAST_ARTICLES, LEAST_SHARE * size)).items()
            if passage.count(" ") + 1 >= LONG_PASSAGE_WORDS or rare_elsewhere(grams)
        }
        shares = {passage: len(holders) / size for passage, holders in found.items()}
        return Boilerplate(site, shares, len(set().union(*found.values())) / size)

    sites = [site for site, sample in samples.items() if len(sample) >= LEAST_ARTICLES]
    return [found for found in in_threads(examine, sites, "finding boilerplate") if found.passages]


def passage_pattern(passage: str) -> re.Pattern[str]:
    """Matches a passage as it was written, with any letter case and punctuation.

    >>> passage_pattern("don t miss our news").sub("", "It rained. Don't miss OUR news")
    'It rained. '
    """
    words = r"[\W_]*".join(map(re.escape, passage.split()))
    return re.compile(rf"(?<![a-z0-9]){words}(?![a-z0-9])", re.IGNORECASE)


def _grams(words: Words) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hash, text and position of each run of `LEAST_WORDS` words, ordered by hash and then by text."""
    texts = np.repeat(np.arange(len(words.lengths)), words.lengths)
    positions = np.flatnonzero(np.arange(len(texts)) + LEAST_WORDS <= words.offsets[1:][texts])
    grams = words.ngrams(LEAST_WORDS)[positions]
    order = np.argsort(grams, kind="stable")
    return grams[order], texts[positions[order]], positions[order]


def _span(grams: np.ndarray, gram: np.uint64) -> slice:
    return slice(grams.searchsorted(gram, "left"), grams.searchsorted(gram, "right"))


def _repeated(words: Words, least: float) -> dict[str, tuple[np.ndarray, set[int]]]:
    """The longest passages that at least `least` texts hold, each with its n-grams and those texts."""
    grams, texts, positions = _grams(words)
    if not len(grams):
        return {}
    new_gram = np.append(True, grams[1:] != grams[:-1])
    numbers = np.cumsum(new_gram) - 1
    holders = np.bincount(numbers, new_gram | np.append(True, texts[1:] != texts[:-1]))
    frequent = np.sort(positions[holders[numbers] >= least])

    # Frequent n-grams that follow each other are one passage. What stands beside a passage can lengthen it in
    # some texts, so the commonest form stands for the others.
    hashes = words.ngrams(LEAST_WORDS)
    runs = np.split(frequent, np.flatnonzero(np.diff(frequent) > 1) + 1) if len(frequent) else []
    forms = Counter(hashes[run].tobytes() for run in runs)
    examples = {hashes[run].tobytes(): run for run in runs}
    found, taken = {}, set[int]()
    for form in sorted(forms, key=lambda form: (-forms[form], -len(form), form)):
        run = examples[form]
        own = set(hashes[run].tolist())
        if 2 * len(own & taken) > len(own):
            continue
        starts = positions[_span(grams, hashes[run[0]])]
        starts = starts[[hashes[start : start + len(run)].tobytes() == form for start in starts]]
        holding = set((np.searchsorted(words.offsets, starts, "right") - 1).tolist())
        if len(holding) >= least:
            taken |= own
            found[words.phrase(run[0], run[-1] + LEAST_WORDS)] = (hashes[run], holding)
    return dict(sorted(found.items(), key=lambda item: (-len(item[1][1]), -len(item[0]), item[0])))
