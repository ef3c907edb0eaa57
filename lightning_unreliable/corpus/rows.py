"""From a source's own columns to ours, a batch at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import PurePosixPath
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus import layouts
from lightning_unreliable.corpus.cells import as_text, constant, map_distinct
from lightning_unreliable.corpus.columns import (
    FILE_NAME,
    FOLDER_NAME,
    LAST_LABEL_NAMES,
    NAMES,
    Header,
    choose,
)
from lightning_unreliable.corpus.context import FIELD_BYTES, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.labels import Codes, Labeller, Outcome
from lightning_unreliable.corpus.layouts import nela
from lightning_unreliable.corpus.site_labels import SiteLabels
from lightning_unreliable.corpus.sites import domains_of, fold_name, site_of
from lightning_unreliable.corpus.sources import PART_NAMES, Layout, Plan, Source
from lightning_unreliable.errors import InputError

T = TypeVar("T")

BATCHES_AHEAD = 4
NO_SITE = "no site to take a label from"
# Not a reason to leave a row out: its label waits for its site's most common domain, known only at the end.
PENDING = "pending"


@dataclass(frozen=True)
class Choice:
    """How one table is read."""

    positions: Mapping[str, int]
    layout: Layout
    codes: Codes
    by_site: bool


class Rows:
    """Gives batches with the columns id, title, body, site, domain, date, label, reason and part, all text.

    `reason` says why a row's label leaves it out, and is null otherwise.
    """

    def __init__(self, plan: Plan, label_files: list[File], reading: Reading) -> None:
        self.plan, self.label_files, self.reading = plan, label_files, reading
        self.labeller = Labeller(reading.options.label_map)
        self.site_labels: SiteLabels | None = None
        self.site_of = partial(_aliased, aliases=_aliases(reading.options.site_aliases or {}))

    def __iter__(self) -> Iterator[tuple[int, pa.Table]]:
        """Each batch, after the number of its source."""
        sources = self.plan.sources
        tables = (
            (number, table) for number, source in enumerate(sources) for table in source.tables if len(table)
        )
        for number, group in groupby(_ahead(tables), itemgetter(0)):
            source, before = sources[number], 0
            choose_once = cache(partial(self._choose, source))
            for _, table in group:
                table = _with_names(table, source)
                choice = choose_once(tuple(table.column_names))
                cells = {role: _cells(source, table, at, before) for role, at in choice.positions.items()}
                yield number, self._tidy(source, choice, cells, len(table))
                before += len(table)

    def _choose(self, source: Source, names: tuple[str, ...]) -> Choice:
        header, layout = Header(source.name, names), source.layout or layouts.recognise(list(names))
        positions, words = self._positions(source, header, layout)
        by_site = self._is_by_site(header, layout, positions)
        if "label" not in positions and not by_site:
            if source.label:
                words += ", label from the file's name"
            elif self.reading.labelled:
                beside = "".join(f", perhaps {file.name}" for file in self.plan.label_files[:1])
                remedy = f"Name it with --data.columns.label, or give labels by site with --data.site_labels{beside}."
                raise header.lacks("for the label", remedy)
        if source.part and "part" not in positions:
            words += ", part from the file's name"
        self.reading.note(f"read as {layout.name}: {words}" if layout.name else f"columns: {words}")
        if by_site and self.site_labels is None:
            self.site_labels = SiteLabels()
            for file in self.label_files or nela.own_labels(self.plan, source.name):
                self.site_labels.read(
                    file, self.reading, self.site_of, self.labeller, layout.name == nela.NAME
                )
        column = fold_name(names[positions["label"]]) if "label" in positions else "label"
        codes = next((codes for name, codes in layout.codes.items() if fold_name(name) == column), {})
        return Choice(positions, layout, codes, by_site)

    def _positions(self, source: Source, header: Header, layout: Layout) -> tuple[dict[str, int], str]:
        labelled = self.reading.labelled
        given, preferred = asdict(self.reading.options.columns), asdict(self.reading.preferred)
        can_be_absent = given["label"] and not labelled
        if self.label_files or (
            can_be_absent and header.find(given["label"], "--data.columns.label") is None
        ):
            given["label"] = ""
        candidates = {role: list(layout.columns.get(role, usual)) for role, usual in NAMES.items()}
        for role, name in preferred.items():
            if name:
                candidates[role].insert(0, str(name))
        if labelled and not source.label and layout.name != nela.NAME:
            candidates["label"] += LAST_LABEL_NAMES
        positions, words = choose(header, given, candidates)
        if "title" not in positions and "body" not in positions:
            raise _no_text(header)
        return positions, words

    def _is_by_site(self, header: Header, layout: Layout, positions: Mapping[str, int]) -> bool:
        """Whether the labels come from a table of sites: the user's, or the one that NELA-GT comes with."""
        if not self.label_files and (layout.name != nela.NAME or "label" in positions):
            return False
        if not self.reading.labelled:
            return "site" in positions and bool(self.label_files or self.plan.label_files)
        if "site" not in positions:
            raise header.lacks("for the site, which labels by site need", "Name it with --data.columns.site.")
        return True

    def _tidy(self, source: Source, choice: Choice, cells: dict[str, pa.Array], rows: int) -> pa.Table:
        def column(role: str, default: str | None = "") -> pa.Array:
            return cells[role] if role in cells else constant(default or "", rows)

        site, domain = map_distinct(column("site"), self.site_of), domains_of(column("url"))
        if "site" in cells:  # a cell that is blank, or names only an archive or shortener, yields to the URL
            site = pc.coalesce(site, map_distinct(domain, self.site_of))
        if not choice.by_site:
            label, reason = outcomes(
                column("label", source.label),
                lambda value: self.labeller(value, choice.codes, choice.layout.name),
            )
        elif self.site_labels is None or self.site_labels.has_domains:
            label, reason = constant(None, rows), constant(PENDING, rows)
        else:
            label, reason = self.labels_of_sites(site, {})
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


def outcomes(column: pa.Array, function: Callable[[str], Outcome]) -> tuple[pa.Array, pa.Array]:
    """The label and the reason that `function` gives each value."""
    once = cache(function)
    return map_distinct(column, lambda value: once(value).label), map_distinct(
        column, lambda value: once(value).reason
    )


def _ahead(items: Iterator[T]) -> Iterator[T]:
    """Make the next items in a second thread while this one is used. Parsing and writing both free the GIL."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(BATCHES_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item


def _with_names(table: pa.Table, source: Source) -> pa.Table:
    path = PurePosixPath(source.name.encode(errors="replace").decode())
    for name, value in ((FILE_NAME, path.stem), (FOLDER_NAME, path.parent.name)):
        if name not in table.column_names:
            table = table.append_column(name, constant(value, len(table)))
    return table


def _aliases(given: Mapping[str, str]) -> dict[str | None, str | None]:
    """Each alias with the site at the end of its chain."""
    step = {site_of(str(alias)): site_of(str(site)) for alias, site in given.items()}
    step = {alias: site for alias, site in step.items() if alias and alias != site}
    ends = dict(step)
    for _ in step:
        ends = {alias: step.get(site, site) for alias, site in ends.items()}
    if circle := [alias for alias, site in ends.items() if site in step]:
        raise InputError(
            f"--data.site_aliases leads from {circle[0]} in a circle. Map each alias to one name."
        )
    return ends


def _aliased(value: str, aliases: Mapping[str | None, str | None]) -> str | None:
    site = site_of(value)
    return aliases.get(site, site)


def _cells(source: Source, table: pa.Table, at: int, before: int) -> pa.Array:
    name = table.column_names[at]
    try:
        text = as_text(table[at])
    except pa.ArrowException as error:
        raise InputError(
            f"{source.name}: the column {name} cannot be read as text ({error}). "
            "Choose another column with --data.columns, or save this one as plain text."
        ) from error
    if too_long := pc.indices_nonzero(pc.greater(pc.binary_length(text), FIELD_BYTES)).to_pylist():
        raise InputError(
            f"{source.name}, article {before + too_long[0] + 1:,}: its {name} is over the limit of "
            f"{FIELD_BYTES >> 20} MB for one field. Shorten it or remove the article."
        )
    return text


def _no_text(header: Header) -> InputError:
    if header.names[0] != "1":
        return header.lacks(
            "for the title or the body", "Name one with --data.columns.title or --data.columns.body."
        )
    return InputError(
        f"{header.where}: no row names a column for the title or the body. Name the columns, as in "
        "--data.columns.title NAME, or if the file has no header, give their positions from 1, as in "
        "--data.columns.title 3 --data.columns.label 2."
    )
