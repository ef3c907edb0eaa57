"""Which articles count as evidence on their site. This reads the texts alone, and no model's scores."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis.predictions import NONE, site_codes, sums_by
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.copies import copy_groups, group_copies
from lightning_unreliable.text.junk import JUNK_BODIES, find_junk, junk_kinds
from lightning_unreliable.verdicts.familiarity import Familiarity, is_unlike, similarities, site_medians

BLOCK_ROWS = 20_000


@dataclass(frozen=True)
class Texts:
    """The articles behind a predictions table: some rows of a table with title, body and site."""

    table: pa.Table
    rows: np.ndarray
    junk: np.ndarray
    """The kind of junk that each of `rows` is, or ""."""
    copies: np.ndarray
    """A number for each of `rows`, which copies share."""

    @classmethod
    def of_table(cls, table: pa.Table) -> Texts:
        return cls(table, np.arange(len(table)), find_junk(table), group_copies(table))

    @classmethod
    def of_corpus(cls, corpus: Corpus, rows: np.ndarray) -> Texts:
        return cls(corpus.table, rows, junk_kinds(corpus)[rows], copy_groups(corpus)[rows])

    def column(self, name: str) -> pa.ChunkedArray:
        return take_rows(self.table.select([name]), self.rows)[name]

    def similarities(self, familiarity: Familiarity) -> np.ndarray:
        texts = self.table.select(["title", "body"])
        blocks = np.split(self.rows, range(BLOCK_ROWS, len(self.rows), BLOCK_ROWS))
        return np.concatenate([similarities(take_rows(texts, block), familiarity) for block in blocks])


@dataclass(frozen=True)
class Screening:
    """A *story* is an article that is no junk, together with its copies on the same site."""

    junk: np.ndarray
    unlike_articles: np.ndarray
    unlike_sites: np.ndarray
    """For each site, in the order of their names."""
    story: np.ndarray
    """Each article's story, or NONE if it is junk or has no site."""
    story_site: np.ndarray
    counts: np.ndarray
    """For each story, whether it is familiar, and so counts for its site."""

    @property
    def sizes(self) -> np.ndarray:
        """How many stories count for each site."""
        return np.bincount(self.story_site[self.counts], minlength=len(self.unlike_sites))

    def evidence(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean probabilities of each story that counts, and its site."""
        return _story_means(probabilities, self.story)[self.counts], self.story_site[self.counts]


def screen(texts: Texts, familiarity: Familiarity | None) -> Screening:
    """Without `familiarity`, nothing is unlike."""
    names, site = site_codes(texts.column("site"))
    junk, copies = _as_the_model_reads(texts, familiarity["bodies"] if familiarity else True)
    story, told = np.full(len(site), NONE), ~junk & (site != NONE)
    pairs, story[told] = np.unique(np.column_stack([site, copies])[told], axis=0, return_inverse=True)
    story_site = pairs[:, 0]

    unlike_articles, unlike_sites = np.zeros(len(site), bool), np.zeros(len(names), bool)
    counts = np.ones(len(story_site), bool)
    if familiarity and len(site):
        cosines = texts.similarities(familiarity)
        by_story, for_articles = _story_means(cosines, story), familiarity["article_limits"]
        present, place, sizes = np.unique(story_site, return_inverse=True, return_counts=True)
        medians = site_medians(by_story, place)
        # The median of a few articles varies as much as one article does.
        unlike_sites[present] = is_unlike(medians, for_articles) | (
            (sizes >= ENOUGH_ARTICLES) & is_unlike(medians, familiarity["site_limits"])
        )
        unlike_articles, counts = is_unlike(cosines, for_articles), ~is_unlike(by_story, for_articles)
        # Of a site that is unlike as a whole, the few articles that pass do so by chance.
        unlike_articles[site != NONE] |= unlike_sites[site[site != NONE]]
    return Screening(junk, unlike_articles, unlike_sites, story, story_site, counts)


def _as_the_model_reads(texts: Texts, bodies: bool) -> tuple[np.ndarray, np.ndarray]:
    """Which articles are junk or blank, and their groups of copies. A title model sees no body under a title."""
    titles = texts.column("title")
    titled = pc.binary_length(titles).to_numpy() > 0
    blank = ~titled & (pc.binary_length(texts.table["body"]).to_numpy()[texts.rows] == 0)
    junk = blank | (texts.junk != "")
    if bodies:
        return junk, texts.copies
    by_title = group_copies(pa.table({"title": titles, "body": pa.repeat("", len(titles))}))
    return junk & ~(titled & np.isin(texts.junk, JUNK_BODIES)), np.where(titled, -1 - by_title, texts.copies)


def _story_means(values: np.ndarray, story: np.ndarray) -> np.ndarray:
    values, story = values[story != NONE], story[story != NONE]
    return sums_by(story, values) / np.bincount(story)[:, None]
