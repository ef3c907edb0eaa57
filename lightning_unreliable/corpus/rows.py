"""From a source's own columns to ours, a batch at a time."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus import nested
from lightning_unreliable.corpus.cells import as_text, constant, map_distinct
from lightning_unreliable.corpus.choices import Choice, Chooser
from lightning_unreliable.corpus.columns import (
    FILE_NAME,
    FOLDER_NAME,
)
from lightning_unreliable.corpus.context import FIELD_BYTES, Reading
from lightning_unreliable.corpus.file_names import PART_NAMES
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.labels import UNLABELLED_FILE, Labeller, Outcome, outcomes
from lightning_unreliable.corpus.layouts import nela
from lightning_unreliable.corpus.site_labels import SiteLabels
from lightning_unreliable.corpus.sites import domains_of, section_aliases, site_namer
from lightning_unreliable.corpus.sources import Plan, Source
from lightning_unreliable.errors import InputError, option

BATCHES_AHEAD = 4
NO_SITE = "no site to take a label from"
# Not a reason to leave a row out: its label waits for its site's most common domain, known only at the end.
PENDING = "pending"


class Rows:
    """Gives batches with the columns id, title, body, site, domain, date, label, reason and part, all text.

    `reason` says why a row's label leaves it out, and is null otherwise.
    """

    def __init__(self, plan: Plan, label_files: list[File], reading: Reading) -> None:
        self.plan, self.label_files, self.reading = plan, label_files, reading
        self.chooser = Chooser(plan, bool(label_files), reading)
        self.labeller = Labeller(reading.options.label_map)
        self.site_labels: SiteLabels | None = None
        self.site_of = site_namer(reading.options.site_aliases)
        self.aliased_in_part = pa.array(list(section_aliases(reading.options.site_aliases)), pa.string())

    def __iter__(self) -> Iterator[tuple[int, pa.Table]]:
        """Each batch, after the number of its source."""
        for number, before, table, choice in self.batches():
            source = self.plan.sources[number]
            cells = {role: _cells(source, table, role, at, before) for role, at in choice.positions.items()}
            yield number, self._tidy(source, choice, cells, len(table))

    def batches(self) -> Iterator[tuple[int, int, pa.Table, Choice]]:
        """Each batch in its own columns: its source's number, the rows before it there, and how it is read."""
        sources = self.plan.sources
        named = [*asdict(self.reading.options.columns).values(), *asdict(self.reading.preferred).values()]
        tables = (
            (number, table) for number, source in enumerate(sources) for table in source.tables if len(table)
        )
        for number, group in groupby(_ahead(tables), itemgetter(0)):
            source, before = sources[number], 0
            choose_once = cache(partial(self._choose, source))
            for _, table in group:
                table = _with_extras(table, source, named)
                yield number, before, table, choose_once(tuple(table.column_names))
                before += len(table)

    def _choose(self, source: Source, names: tuple[str, ...]) -> Choice:
        choice = self.chooser(source, names)
        if choice.by_site and self.site_labels is None:
            self.site_labels, for_nela = SiteLabels(), choice.layout.name == nela.NAME
            for file in self.label_files or nela.own_labels(self.plan, source.name):
                self.site_labels.read(file, self.reading, self.site_of, self.labeller, for_nela)
        return choice

    def _tidy(self, source: Source, choice: Choice, cells: dict[str, pa.Array], rows: int) -> pa.Table:
        def column(role: str, default: str | None = "") -> pa.Array:
            return cells[role] if role in cells else constant(default or "", rows)

        domain = domains_of(column("url"))
        # Where the site's cell is the URL itself, its domain is known already, and far faster.
        is_link = pc.or_(domain.is_valid(), pc.starts_with(column("url"), "/"))
        is_url = pc.and_(pc.equal(column("site"), column("url")), is_link)
        site = map_distinct(pc.if_else(is_url, "", column("site")), self.site_of)
        linked = map_distinct(domain, self.site_of)
        if "site" in cells:  # a cell that is blank, or names only an archive or shortener, yields to the URL
            site = pc.coalesce(site, linked)
        if len(self.aliased_in_part):  # a section shows only in the whole link
            is_plain = pc.equal(site, linked).fill_null(False)
            links = pc.if_else(pc.and_(is_plain, pc.is_in(domain, self.aliased_in_part)), column("url"), "")
            site = pc.coalesce(map_distinct(links, self.site_of), site)
        if choice.left_out:
            label, reason = constant(None, rows), constant(UNLABELLED_FILE, rows)
        elif not choice.by_site:
            label, reason = outcomes(
                column("label", source.label),
                lambda value: self.labeller(value, choice.codes, choice.layout.name),
            )
        elif self.site_labels is None or self.site_labels.has_domains:
            label, reason = constant(None, rows), constant(PENDING, rows)
        else:
            label, reason = self.labels_of_sites(site, {})
        if choice.by_site and self.site_labels is not None and self.site_labels.sections:
            links = pc.if_else(domain.is_valid(), column("url"), column("site"))
            own = self.site_labels.of_links(links, pc.coalesce(domain, domains_of(column("site"))))
            in_section = pc.or_(own[0].is_valid(), own[1].is_valid())
            label, reason = pc.if_else(in_section, own[0], label), pc.if_else(in_section, own[1], reason)
        is_domain = pc.match_substring(site, ".")
        part = column("part", source.part)
        return pa.table(
            {
                **{role: column(role) for role in ("id", "title", "body", "date")},
                "site": site,
                "domain": pc.if_else(is_domain, site, domain),
                "label": label,
                "reason": reason,
                "part": map_distinct(part, lambda value: PART_NAMES.get(value.lower())),
            }
        )

    def labels_of_sites(self, sites: pa.Array, domains: Mapping[str, str]) -> tuple[pa.Array, pa.Array]:
        site_labels = self.site_labels
        assert site_labels is not None
        return outcomes(
            sites.fill_null(""), lambda site: site_labels(site, domains) if site else Outcome(None, NO_SITE)
        )


def _ahead[T](items: Iterator[T]) -> Iterator[T]:
    """Make the next items in a second thread while this one is used. Parsing and writing both free the GIL."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(BATCHES_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item


def _with_extras(table: pa.Table, source: Source, named: Iterable[object]) -> pa.Table:
    """Add the columns that every table has, and the nested fields that were named, such as source.name."""
    path = PurePosixPath(source.name.encode(errors="replace").decode())
    for name, value in ((FILE_NAME, path.stem), (FOLDER_NAME, path.parent.name)):
        if name not in table.column_names:
            table = table.append_column(name, constant(value, len(table)))
    for name in map(str, named):
        outer, *keys = name.split(".")
        if keys and name not in table.column_names and table.column_names.count(outer) == 1:
            table = table.append_column(name, nested.field(table[outer], keys))
    return table


def _cells(source: Source, table: pa.Table, role: str, at: int, before: int) -> pa.Array:
    name = table.column_names[at]
    try:
        text = as_text(table[at])
    except pa.ArrowException as error:
        raise InputError(
            f"{source.name}: the column {name} cannot be read as text ({error}). "
            f"Choose another column with {option(f'columns.{role}')}, or save this one as plain text."
        ) from error
    if too_long := pc.indices_nonzero(pc.greater(pc.binary_length(text), FIELD_BYTES)).to_pylist():
        raise InputError(
            f"{source.name}, article {before + too_long[0] + 1:,}: its {name} is over the limit of "
            f"{FIELD_BYTES >> 20} MB for one field. Shorten it or remove the article."
        )
    text, unclear = nested.plain(text, role)
    if unclear and role != "url":
        raise InputError(
            f"{source.name}: the column {name} holds several values in a cell, as in {unclear[:80]}. Give "
            f"{option(f'columns.{role}')} another column, or one field of this one, as in {name}.KEY."
        )
    return text
