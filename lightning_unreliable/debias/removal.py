"""Articles without what identifies their sites: a corpus, or texts in memory."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from tqdm.auto import tqdm

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.corpus.cells import as_text, map_distinct
from lightning_unreliable.corpus.outlets import Domains
from lightning_unreliable.corpus.sites import fold_name, site_of
from lightning_unreliable.debias.cleaner import NO_STYLE, Cleaner
from lightning_unreliable.debias.house_style import (
    HouseStyle,
    digest,
    find_house_styles,
    learn_styles,
    title_tags,
)
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import cache_folder, cached_table
from lightning_unreliable.text.boilerplate import LEAST_WORDS
from lightning_unreliable.text.self_naming import bare_name
from lightning_unreliable.text.words import normal_words

log = logging.getLogger(__name__)

BLOCK = 1024
_CANDIDATES = 5
_LONGEST_NAME_WORDS = 6


def without_house_style(corpus: Corpus, known: Mapping[str, HouseStyle] | None = None) -> Corpus:
    """The same rows with their titles and bodies cleaned, memory-mapped from the cache.

    Args:
        corpus: Its labels are not read.
        known: The styles that a model was trained with. Other sites' styles are found in `corpus`.
    """
    styles = _with_new_sites(known or {}, corpus.table["site"], lambda: find_house_styles(corpus))
    fingerprint = digest([corpus.fingerprint, corpus.domains, styles])

    def write(path: Path) -> None:
        clean = StyleRemover(styles, corpus.domains)
        blocks = corpus.table.select(["site", "title", "body"]).to_batches(BLOCK)
        schema = pa.schema({"title": pa.string(), "body": pa.string()})
        with pa.ipc.new_stream(str(path), schema) as writer:
            for block in tqdm(blocks, "Removing house style", leave=False, disable=None, delay=1):
                writer.write_batch(
                    pa.RecordBatch.from_pylist([clean(**row) for row in block.to_pylist()], schema)
                )

    # The fingerprint ignores the order of the rows, and the folder of the corpus's own files does not.
    path = cache_folder("house_style") / f"{fingerprint}-{corpus.files[0].parent.name}.arrow"
    cached_table(path, write)
    return replace(corpus, files=(path, corpus.files[1]), fingerprint=fingerprint)


def clean_texts(
    titles: Sequence[str | None],
    bodies: Sequence[str | None] | None,
    sites: Sequence[str | None] | None,
    styles: Mapping[str, HouseStyle],
    domains: Domains | None = None,
) -> tuple[list[str], list[str]]:
    """`without_house_style` for texts in memory. Sites can be names or URLs. Returns the titles and bodies.

    >>> styles = {"dailyplanet": {"passages": [], "tags": [" | Planet"], "short_names": []}}
    >>> clean_texts(["Rain | Planet"], ["The Daily Planet saw rain."], None, styles)
    (['Rain'], ['saw rain.'])
    """
    columns = {}
    for name, values in (("title", titles), ("body", bodies), ("site", sites)):
        if isinstance(values, str) or (values is not None and len(values) != len(titles)):
            raise InputError("titles, bodies and sites must be lists of one length, with an item an article.")
        columns[name] = as_text(
            pa.nulls(len(titles)) if values is None else pa.array(values, from_pandas=True)
        )
    columns["site"] = map_distinct(columns["site"], site_of)
    table = pa.table(columns | {"id": columns["title"]})
    styles = _with_new_sites(styles, table["site"], lambda: learn_styles(table, domains or {}))
    clean = StyleRemover(styles, domains)
    rows = [clean(**row) for row in pa.table(columns).to_pylist()]
    return [row["title"] for row in rows], [row["body"] for row in rows]


class StyleRemover:
    """Cleans one article at a time, by known styles alone. One without a site is taken for the site it shows."""

    def __init__(self, styles: Mapping[str, HouseStyle], domains: Domains | None = None) -> None:
        self.styles, self.domains = styles, domains or {}
        self._cleaners: dict[str | None, Cleaner] = {}

    def __call__(self, title: str, body: str = "", site: str | None = None) -> dict[str, str]:
        return self.cleaner(site or self.recognise(title, body))(title, body)

    def cleaner(self, site: str | None) -> Cleaner:
        if site not in self._cleaners:
            name = site or ""
            self._cleaners[site] = Cleaner(site, self.domains.get(name), self.styles.get(name, NO_STYLE))
        return self._cleaners[site]

    def recognise(self, title: str, body: str) -> str | None:
        """The known site whose style would cut most from an article, or None if none cuts anything."""
        if not self._sites_by_mark:
            return None
        marks = {*title_tags(title), *_runs(normal_words(title)), *_runs(normal_words(body))}
        votes = Counter[str]()
        for mark in marks & self._sites_by_mark.keys():
            sites = self._sites_by_mark[mark]
            votes.update(dict.fromkeys(sites, 1000 * len(mark) // len(sites)))

        def cut(site: str | None) -> int:
            return sum(len(edit.text) for edit in self.cleaner(site).edit(title, body)[1])

        likeliest = sorted(votes, key=lambda site: (-votes[site], site))[:_CANDIDATES]
        return max([None, *likeliest], key=cut)

    @cached_property
    def _sites_by_mark(self) -> dict[str, set[str]]:
        """An index of tags, names and the first words of passages, so that few styles need be tried."""
        index = defaultdict(set)
        for site, style in self.styles.items():
            if not style.get("recognisable", True):
                continue
            names = filter(None, [site, style.get("domain", self.domains.get(site)), *style["short_names"]])
            passages = [*style["passages"], *style.get("variants", [])]
            starts = (fold_name("".join(passage.split()[:LEAST_WORDS])) for passage in passages)
            for mark in (*style["tags"], *map(bare_name, names), *starts):
                index[mark].add(site)
        return dict(index)


def _runs(words: list[str]) -> Iterable[str]:
    """Each few consecutive words, without spaces, as a site's name is written."""
    words = [word if word.isascii() else fold_name(word) for word in words]
    runs = words
    for length in range(1, _LONGEST_NAME_WORDS + 1):
        yield from runs
        runs = list(map(str.__add__, runs, words[length:], strict=False))


def _with_new_sites(
    known: Mapping[str, HouseStyle], sites: pa.ChunkedArray, find: Callable[[], dict[str, HouseStyle]]
) -> dict[str, HouseStyle]:
    """The known styles, and those that `find` gives for the other sites."""
    if known and sites.null_count:
        log.warning(
            "%s articles have no site. Each is cleaned as the known site whose name or house style it shows, if "
            "any. A new site's style is removed only if its articles are given with their site.",
            f"{sites.null_count:,}",
        )
    found = find() if set(sites.unique().drop_null().to_pylist()) - known.keys() else {}
    if any(
        "version" not in style for style in known.values()
    ):  # the model learned from text cleaned that way
        found = {
            site: {"passages": style["passages"], "tags": style["tags"], "short_names": style["short_names"]}
            for site, style in found.items()
        }
    return found | dict(known)
