"""What a scraper saved in place of an article: error pages, block pages, and one body under many titles."""

import shlex
from collections.abc import Sequence
from functools import lru_cache
from os import PathLike

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.tables import take_rows
from lightning_unreliable.terminal import PROGRAM
from lightning_unreliable.text.copies import LEAST_HEADLINE_WORDS
from lightning_unreliable.text.words import map_batches, split_words

LEAST_REPEATS = 5
# A longer body that mentions an error is taken to be a story about one.
SHORT_PAGE_BYTES = 1500
NOTEWORTHY_SHARE = 0.01

ERROR_PAGE = "an error page or a block page"
ERROR_BODY = "an error message in place of the body"
WRONG_BODY = "one body under many titles"
REPEATED_PAGE = "a short page without a headline, saved many times"
JUNK_BODIES = (ERROR_BODY, WRONG_BODY)
"""The kinds of junk whose title may be a real headline."""

_STATUS = "(?:error )?(?:40[0-9]|410|429|50[0-4])(?: error)?"
_ERROR = (
    "(?:page |file |article )?not found|forbidden|access denied|bad gateway|bad request|too many requests|"
    "service (?:temporarily )?unavailable|internal server error|gateway time-?out|robot check|"
    "are you a (?:robot|human)|just a moment|attention required|account suspended|security check|"
    "access to this page has been denied|pardon our interruption|sucuri website firewall"
)
# The whole title, or all of it but the site's name: "Access denied to aid convoy" is a headline.
_ERROR_TITLE = rf"(?i)^\W*(?:.{{1,40}} [-|] )?(?:{_STATUS}|(?:{_STATUS}\W+)?(?:{_ERROR}))\W*(?: [-|] .*)?$"
_ERROR_BODY = "(?i)" + "|".join(
    [
        rf"^\W*(?:{_STATUS}\W+)?(?:{_ERROR})(?:\s*$|[.!?\n])",
        # A video player says this too, so it counts only where the page holds little else.
        r"(?s:^.{0,150}(?:please|you need to|you must) (?:enable|turn on) (?:javascript|js|cookies).{0,150}$)",
        r"(?:make sure|confirm|verify|prove|know) (?:that )?you(?:.re| are) (?:not a robot|(?:a )?human)",
        r"checking your browser before|complete the security check|cloudflare ray id|sucuri website firewall",
        r"your (?:access|request|ip)(?: \w+){0,3} (?:has been|was) (?:blocked|denied|limited)|why have i been blocked",
        r"you (?:don.t|do not) have permission to access|the requested url (?:\S+ )?was not found",
        r"(?:page|article) (?:that )?you(?:.re| are| were)? (?:looking for|requested)(?: \w+){0,3}"
        r"(?:.t| not| no longer| removed| moved| cannot)",
        r"this (?:article|page|account) (?:has been|is) (?:removed|suspended|offline|no longer available)",
        r"(?:website|site|content) is (?:currently )?(?:unavailable|not available) in (?:your|most european)",
        r"you are using an (?:older|outdated|unsupported) browser|this domain (?:name )?(?:is|may be) for sale",
    ]
)


def text_keys(articles: pa.Table) -> pd.DataFrame:
    """A hash of each title and of each body, in any letter case. That of a blank one is 0."""

    def hashes(texts: pa.ChunkedArray) -> np.ndarray:
        folded = pc.ascii_lower(pc.utf8_trim_whitespace(texts)).cast(pa.binary()).to_pylist()
        return np.array([xxh3_64_intdigest(text) if text else 0 for text in folded], np.uint64)

    def keys(batch: pa.Table) -> pd.DataFrame:
        return pd.DataFrame({name: hashes(batch[name]) for name in ("title", "body")})

    return pd.concat(map_batches(keys, articles, "comparing texts"), ignore_index=True)


def find_junk(articles: pa.Table) -> np.ndarray:
    """The kind of junk that each row is, or "" for an article. The table has title, body and site.

    A story that is reprinted, or saved many times under its own headline, is a copy and not junk.

    >>> pages = {"title": ["404 Not Found", "Rain at last"], "body": ["nginx", "It rained."], "site": ["a", "a"]}
    >>> find_junk(pa.table(pages)).tolist()
    ['an error page or a block page', '']
    """
    keys = text_keys(articles).assign(site=articles["site"].to_pandas().fillna(""))
    kinds = np.full(len(keys), "", object)
    short = np.flatnonzero(pc.binary_length(articles["body"]).to_numpy() < SHORT_PAGE_BYTES)
    pages = take_rows(articles.select(["title", "body"]), short)

    # Within one site, since each paper that prints an agency's story gives it a headline of its own.
    titles = keys[keys.body > 0].groupby(["body", "site"]).title.nunique()
    kinds[keys.body.isin(titles[titles >= LEAST_REPEATS].index.get_level_values("body"))] = WRONG_BODY
    kinds[short[pc.match_substring_regex(pages["body"], _ERROR_BODY).to_numpy()]] = ERROR_BODY

    saved = keys.groupby(["title", "body"]).site.transform("size").to_numpy()
    repeated = ((saved >= LEAST_REPEATS) & ((keys.title > 0) | (keys.body > 0))).to_numpy()[short]
    words = split_words(pages["title"].filter(repeated)).lengths
    kinds[short[repeated][words < LEAST_HEADLINE_WORDS]] = REPEATED_PAGE
    kinds[pc.match_substring_regex(articles["title"], _ERROR_TITLE).to_numpy()] = ERROR_PAGE
    return kinds


@lru_cache(maxsize=1)
def junk_kinds(corpus: Corpus) -> np.ndarray:
    """`find_junk` for a corpus, found once."""
    return find_junk(corpus.table)


def is_junk(corpus: Corpus) -> np.ndarray:
    """For each row of the corpus, whether it is junk. Labels are not read."""
    return junk_kinds(corpus) != ""


def junk_share(corpus: Corpus, rows: np.ndarray) -> float:
    """The share of these rows that is junk, judged against the whole corpus."""
    return float(is_junk(corpus)[rows].mean()) if len(rows) else 0.0


def junk_warning(
    corpus: Corpus, rows: np.ndarray, part: str, path: str | PathLike | Sequence[str | PathLike] | None = None
) -> str | None:
    """What to tell the user if over 1% of an evaluation part is junk. `path` is the corpus as they gave it."""
    if (share := junk_share(corpus, rows)) <= NOTEWORTHY_SHARE:
        return None
    paths = path if isinstance(path, list | tuple) else [path]
    source = shlex.join(str(own) if isinstance(own, str | PathLike) else "PATH" for own in paths)
    options = ", with the same reading options" if _has_options(corpus.read_with) else ""
    return (
        f"{round(share * len(rows)):,} of the {len(rows):,} {part} articles ({share:.1%}) are junk from "
        "scraping, such as error pages or one body under many titles, and they count in the score. "
        f"To write the corpus without them{options}: {PROGRAM} clean {source} --out cleaned"
    )


def _has_options(options: dict) -> bool:
    return any(_has_options(own) if isinstance(own, dict) else own is not None for own in options.values())
