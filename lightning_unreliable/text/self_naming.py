"""Sites that write their own name in their articles."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.sampling import REFERENCE_SAMPLE, SITE_SAMPLE, across_sites, site_samples
from lightning_unreliable.text.words import in_threads, joined

LEAST_ARTICLES = 3
LEAST_SHARE = 0.2
LEAST_LETTERS = 3
# "People" and "Time" are words as well as names, and everybody cites CNN.
LEAST_TIMES_ELSEWHERE = 3
RARE_ELSEWHERE = 0.01
LEAST_OTHERS = 20

_BETWEEN_LETTERS = "[ .&'\N{RIGHT SINGLE QUOTATION MARK}-]{0,3}"


@dataclass(frozen=True)
class SelfNaming:
    """How often a site's name is in its own articles, and in those of other sites."""

    site: str
    pattern: str
    """See `name_pattern`."""
    share: float
    share_elsewhere: float
    may_be_word: bool
    """Whether it could be an ordinary word, which is so unless other sites all but never use it."""


def bare_name(site: str) -> str:
    """A site or domain without its suffix, its punctuation and a leading "the".

    >>> bare_name("the-sun.co.uk"), bare_name("chicagosuntimes")
    ('sun', 'chicagosuntimes')
    """
    name = fold_name(site.split(".")[0])
    return name[3:] if name.startswith("the") and len(name) >= 3 + LEAST_LETTERS else name


def name_pattern(site: str, domain: str | None = None) -> str | None:
    """A regular expression for a site's name, however it is spaced; None if the name is too short to tell.

    It needs no labels and no articles, so it serves for a new site too. Python and Arrow both read it.

    >>> import re
    >>> re.sub(name_pattern("chicagosuntimes"), "", "He told the Chicago Sun-Times so.")
    'He told  so.'
    """
    names = sorted({bare_name(name) for name in (site, domain) if name}, key=lambda name: (-len(name), name))
    spelled = [_spelled(name) for name in names if len(name.encode()) >= LEAST_LETTERS]
    return f"(?i){'|'.join(spelled)}" if spelled else None


def _spelled(name: str) -> str:
    accented = _accented()
    letters = [f"[{letter}{accented[letter]}]" if letter in accented else letter for letter in name]
    if not name.isascii():  # Arrow's \b knows only ASCII, and many scripts set no space around a word
        return _BETWEEN_LETTERS.join(letters)
    letters[-1] = "(?:{})".format("|".join([rf"{name[-1]}\b", *accented.get(name[-1], "")]))
    return rf"\b(?:the ?)?{_BETWEEN_LETTERS.join(letters)}"


@cache
def _accented() -> dict[str, str]:
    """For each letter of a folded name, the Latin, Greek and Cyrillic small letters that fold to it."""
    letters = defaultdict[str, str](str)
    for letter in filter(str.islower, map(chr, [*range(0xC0, 0x500), *range(0x1EA0, 0x1F00)])):
        if (folded := fold_name(letter)) != letter:
            letters[folded] += letter
    return dict(letters)


def find_self_naming(
    articles: pa.Table, domains: Mapping[str, str], rows: np.ndarray | None = None
) -> list[SelfNaming]:
    """The sites whose name gives their articles away, from a sample of each. Labels are not read.

    Args:
        articles: A table with id, title, body and site.
        domains: Each site's domain, which is a second name, as in `Corpus.domains`.
        rows: The rows to learn from, such as a training part.
    """
    samples = site_samples(articles, SITE_SAMPLE, rows)
    texts = articles.select(["title", "body", "site"])
    reference = take_rows(texts, across_sites(samples, REFERENCE_SAMPLE))
    reference_texts, reference_sites = joined(reference, "\n"), reference["site"].to_numpy()

    def examine(site: str) -> SelfNaming | None:
        if not (pattern := name_pattern(site, domains.get(site))):
            return None
        sample = take_rows(texts, samples[site])
        own = pc.match_substring_regex(joined(sample, "\n"), pattern).to_numpy()
        if own.sum() < LEAST_ARTICLES or own.mean() < LEAST_SHARE:
            return None
        others = pc.match_substring_regex(reference_texts, pattern).to_numpy()[reference_sites != site]
        elsewhere = float(others.sum() / max(len(others), 1))
        if may_be_word := len(others) < LEAST_OTHERS or elsewhere > RARE_ELSEWHERE:
            own = _has_name(sample["title"], pattern) | _has_name(sample["body"], pattern)
        if own.sum() < LEAST_ARTICLES or own.mean() < max(LEAST_SHARE, LEAST_TIMES_ELSEWHERE * elsewhere):
            return None
        return SelfNaming(site, pattern, float(own.mean()), elsewhere, may_be_word)

    sites = [site for site, sample in samples.items() if len(sample) >= LEAST_ARTICLES]
    return [found for found in in_threads(examine, sites, "finding sites' names") if found]


def _has_name(texts: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Whether each text has a name as a name. "foreign policy" is none, unless the text has no capitals."""
    uses, lower_case = pc.count_substring_regex(texts, pattern).to_numpy(), pattern.removeprefix("(?i)")
    as_words = pc.count_substring_regex(texts, lower_case).to_numpy()
    as_host = pc.match_substring_regex(texts, rf"(?:{lower_case})\.(?:com|org|net)").to_numpy()
    has_capitals = pc.match_substring_regex(texts, r"\p{Lu}").to_numpy()
    return (uses > as_words) | as_host | ((uses > 0) & ~has_capitals)
