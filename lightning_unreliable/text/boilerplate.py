"""Passages that a site repeats from article to article: footers, cookie notices, appeals, bylines."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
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
# if other sites all but never use it, and it is no mere topic: it stands near the start or the end of the
# text, or in most of many articles.
LONG_PASSAGE_WORDS = 10
RARE_ELSEWHERE = 0.01
EDGE_WORDS = 20
MANY_ARTICLES = 10
MOST_VARIANTS = 50

_SENTENCE_SO_FAR = re.compile(r"(?:\b[a-z]+|,) \Z")
_SENTENCE_GOES_ON = re.compile(r"[ ,)]* [a-z]+\b(?![./]\w)")


@dataclass(frozen=True)
class Boilerplate:
    """What one site repeats."""

    site: str
    passages: dict[str, float]
    """Each passage as normalised words, with the share of articles that hold it. The most common is first."""
    share: float
    """The share of the site's articles that hold any of them."""
    repeated: list[Passage]
    """All that the site repeats, with the variants and the common phrases, but for its wording."""


@dataclass(frozen=True)
class Passage:
    """Words that a fifth of a site's articles hold."""

    text: str
    holders: set[int]
    """Those articles, by their places in the sample."""
    is_variant: bool
    """It is mostly a more common passage, but cut short or continued."""
    is_fixture: bool
    """It has a fixed place, or is in most articles."""
    elsewhere: float | None
    """The share of other sites' articles that hold it, or None if there are too few to tell."""

    @property
    def is_long(self) -> bool:
        return self.text.count(" ") + 1 >= LONG_PASSAGE_WORDS

    @property
    def is_boilerplate(self) -> bool:
        return self.is_long or (self.is_fixture and (self.elsewhere or 0) <= RARE_ELSEWHERE)


def find_boilerplate(articles: pa.Table, rows: np.ndarray | None = None) -> list[Boilerplate]:
    """The boilerplate of each site that has some, from a sample of its articles. Labels are not read.

    Args:
        articles: A table with id, title, body and site.
        rows: The rows to learn from, such as a training part, or one article of each group of copies.
    """
    samples = site_samples(articles, SITE_SAMPLE, rows)
    found = []
    texts = articles.select(["title", "body"])
    for site, repeated in repeated_passages(articles, samples, samples).items():
        size = len(samples[site])
        passages = [p for p in repeated if p.is_long or not _is_wording(p, texts, samples[site])]
        own = [p for p in passages if not p.is_variant and p.is_boilerplate]
        if own:
            shares = {passage.text: len(passage.holders) / size for passage in own}
            holders = set[int]().union(*(passage.holders for passage in own))
            found.append(Boilerplate(site, shares, len(holders) / size, passages))
    return found


def _is_wording(passage: Passage, articles: pa.Table, sample: np.ndarray) -> bool:
    """Whether it is mostly a part of other sentences, as "the Gates Foundation" is. Lower-cased text cannot show it."""
    if not passage.is_boilerplate:  # it is cut only where it is a whole sentence
        return False
    pattern, inside = passage_pattern(passage.text), []
    for text in joined(
        take_rows(articles, sample[sorted(passage.holders)[:MANY_ARTICLES]]), "\n"
    ).to_pylist():
        if not text.islower() and (found := pattern.search(text)):
            before = _SENTENCE_SO_FAR.search(text, max(found.start() - 30, 0), found.start())
            inside.append(bool(before or _SENTENCE_GOES_ON.match(text, found.end())))
    return 2 * sum(inside) > len(inside)


def repeated_passages(
    articles: pa.Table, samples: dict[str, np.ndarray], compared: dict[str, np.ndarray]
) -> dict[str, list[Passage]]:
    """What each site of `samples` repeats, the most common first, and how often the sites of `compared` use it."""
    texts = articles.select(["title", "body", "site"])
    reference = take_rows(texts, across_sites(compared, REFERENCE_SAMPLE))
    reference_sites = reference["site"].to_numpy()
    reference_grams, reference_rows, _ = _grams(_words(reference))

    def examine(site: str) -> list[Passage]:
        others = reference_sites != site

        def elsewhere(grams: np.ndarray) -> float | None:
            holders = set.intersection(*(set(reference_rows[_span(reference_grams, gram)]) for gram in grams))
            return (
                float(others[list(holders)].sum() / others.sum()) if others.sum() >= LEAST_ARTICLES else None
            )

        least = max(LEAST_ARTICLES, LEAST_SHARE * len(samples[site]))
        found = _repeated(_words(take_rows(texts, samples[site])), least, elsewhere)
        return sorted(found, key=lambda passage: (-len(passage.holders), -len(passage.text), passage.text))

    sites = [site for site, sample in samples.items() if len(sample) >= LEAST_ARTICLES]
    return dict(zip(sites, in_threads(examine, sites, "finding boilerplate"), strict=True))


def passage_pattern(passage: str, sharp_s: bool = True) -> re.Pattern[str]:
    """Matches a passage as it was written, with any letter case and punctuation.

    >>> passage_pattern("don t miss our news").sub("", "It rained. Don't miss OUR news")
    'It rained. '
    """
    words = r"[\W_]*".join(map(re.escape, passage.split()))
    if sharp_s:  # normalised words spell it as ss
        words = words.replace("ss", "(?:ss|ß)")
    return re.compile(rf"(?<![a-z0-9]){words}(?![a-z0-9])", re.IGNORECASE)


def _words(articles: pa.Table) -> Words:
    """Title, body, title, body: as separate texts, so that no passage runs from one into the other."""
    fields = [articles[name].cast(pa.large_string()).combine_chunks() for name in ("title", "body")]
    return split_words(pa.concat_arrays(fields).take(np.arange(2 * len(articles)).reshape(2, -1).T.ravel()))


def _grams(words: Words) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hash, article and position of each run of `LEAST_WORDS` words, ordered by hash and then by article."""
    texts = np.repeat(np.arange(len(words.lengths)), words.lengths)
    positions = np.flatnonzero(np.arange(len(texts)) + LEAST_WORDS <= words.offsets[1:][texts])
    grams = words.ngrams(LEAST_WORDS)[positions]
    order = np.argsort(grams, kind="stable")
    return grams[order], texts[positions[order]] // 2, positions[order]


def _span(grams: np.ndarray, gram: np.uint64) -> slice:
    return slice(grams.searchsorted(gram, "left"), grams.searchsorted(gram, "right"))


def _repeated(
    words: Words, least: float, elsewhere: Callable[[np.ndarray], float | None]
) -> Iterator[Passage]:
    """The longest passages that at least `least` articles hold."""
    grams, articles, positions = _grams(words)
    if not len(grams):
        return
    new_gram = np.append(True, grams[1:] != grams[:-1])
    numbers = np.cumsum(new_gram) - 1
    holders = np.bincount(numbers, new_gram | np.append(True, articles[1:] != articles[:-1]))
    frequent = np.sort(positions[holders[numbers] >= least])

    # Frequent n-grams that follow each other are one passage. What stands beside a passage can lengthen it in
    # some texts, and a short body can end inside it, so the commonest form stands for the others.
    hashes = words.ngrams(LEAST_WORDS)
    runs = np.split(frequent, np.flatnonzero(np.diff(frequent) > 1) + 1) if len(frequent) else []
    forms = defaultdict(list)
    for run in runs:
        forms[hashes[run].tobytes()].append(run)
    taken, variants = set[int](), 0
    for form in sorted(forms, key=lambda form: (-len(forms[form]), -len(form), form)):
        run = forms[form][0]
        own = set(hashes[run].tolist())
        is_variant = 2 * len(own & taken) > len(own)
        if is_variant and variants == MOST_VARIANTS:
            continue
        first = _span(grams, hashes[run[0]])
        whole = [hashes[start : start + len(run)].tobytes() == form for start in positions[first]]
        holding = set(articles[first][whole].tolist())
        if len(holding) >= least:
            taken |= set() if is_variant else own
            variants += is_variant
            phrase = words.phrase(run[0], run[-1] + LEAST_WORDS)
            yield Passage(
                phrase, holding, is_variant, _is_fixture(words, forms[form]), elsewhere(hashes[run])
            )


def _is_fixture(words: Words, runs: list[np.ndarray]) -> bool:
    """Whether a form, where it is no part of a longer one, is in most of many articles or at a text's edge."""
    starts = np.array([run[0] for run in runs])
    texts = np.searchsorted(words.offsets, starts, "right") - 1
    ends = starts + len(runs[0]) + LEAST_WORDS - 1
    at_edge = np.minimum(starts - words.offsets[texts], words.offsets[texts + 1] - ends) <= EDGE_WORDS
    articles, holders = len(words.lengths) // 2, len(set(texts // 2))
    return holders >= max(MANY_ARTICLES, articles / 2) or len(set(texts[at_edge] // 2)) > holders / 2
