"""How each table is read: its columns, and where its labels come from."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath

from lightning_unreliable.corpus import layouts
from lightning_unreliable.corpus.columns import (
    DATE_WORD,
    FILE_NAME,
    FOLDER_NAME,
    LAST_LABEL_NAMES,
    NAMES,
    Header,
    choose,
)
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.labels import Codes
from lightning_unreliable.corpus.layouts import nela, texts
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.corpus.sources import Layout, Plan, Source
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some


@dataclass(frozen=True)
class Choice:
    """How one table is read."""

    positions: Mapping[str, int]
    layout: Layout
    codes: Codes
    by_site: bool
    left_out: bool = False
    """Whether it has no labels, beside tables that do."""


@dataclass
class Chooser:
    """Chooses for the tables of one corpus, tells the user, and asks where a guess could be wrong."""

    plan: Plan
    has_site_labels: bool
    reading: Reading
    _weak_columns: dict[tuple[str, bool], str] = field(default_factory=dict)
    """A table for each name in LAST_LABEL_NAMES, by whether that column was its label."""

    def __call__(self, source: Source, names: Sequence[str]) -> Choice:
        header, layout = Header(source.name, names), source.layout or layouts.recognise(list(names))
        positions, words = self._positions(source, header, layout)
        by_site = self._is_by_site(header, layout, positions)
        if "label" not in positions and not by_site:
            if source.label:
                words += ", label from the file's name"
            elif self.reading.labelled and source.may_lack_labels:
                self.reading.note(f"{PurePosixPath(source.name).name} has no labels, and is left out")
                return Choice(positions, layout, {}, by_site=False, left_out=True)
            elif self.reading.labelled:
                raise self._no_label(header, layout)
        if source.part and "part" not in positions:
            words += ", part from the file's name"
        self.reading.note(f"read as {layout.name}: {words}" if layout.name else f"columns: {words}")
        if "date" not in positions and self.reading.options.columns.date is None:
            unused = [name for at, name in enumerate(names) if at not in positions.values()]
            if offered := some((name for name in unused if DATE_WORD.search(name)), 4):
                self.reading.note(
                    f"no column of dates was recognised. --data.columns.date can name one: {offered}"
                )
        column = fold_name(names[positions["label"]]) if "label" in positions else "label"
        if self.reading.options.columns.label is None:
            self._check_alike(header, column)
        codes = next((codes for name, codes in layout.codes.items() if fold_name(name) == column), {})
        return Choice(positions, layout, codes, by_site)

    def _positions(self, source: Source, header: Header, layout: Layout) -> tuple[dict[str, int], str]:
        labelled = self.reading.labelled
        given, preferred = asdict(self.reading.options.columns), asdict(self.reading.preferred)
        can_be_absent = given["label"] and (not labelled or source.may_lack_labels)
        if self.has_site_labels or (can_be_absent and header.find(given["label"], "columns.label") is None):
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
        if labelled and "label" in positions and given["label"] is None and not preferred["label"]:
            header.check_label(positions["label"], "columns.label", positions.values())
        return positions, words

    def _is_by_site(self, header: Header, layout: Layout, positions: Mapping[str, int]) -> bool:
        """Whether the labels come from a table of sites: the user's, or the one that NELA-GT comes with."""
        if not self.has_site_labels and (layout.name != nela.NAME or "label" in positions):
            return False
        if not self.reading.labelled:
            return "site" in positions and bool(self.has_site_labels or self.plan.label_files)
        if "site" not in positions:
            raise header.lacks(
                "for the site, which labels by site need", f"Name it with {option('columns.site')}."
            )
        return True

    def _check_alike(self, header: Header, label_column: str) -> None:
        """A column that is a topic in one table, beside its labels, cannot be the label of another."""
        for name in set(map(fold_name, header.names)).intersection(LAST_LABEL_NAMES):
            self._weak_columns[name, name == label_column] = header.where
            if (name, True) in self._weak_columns and (name, False) in self._weak_columns:
                raise InputError(
                    f"{self._weak_columns[name, True]} has no labels but perhaps its column {name}, which is not "
                    f"the label of {self._weak_columns[name, False]}. Name the label's column with "
                    f"{option('columns.label')}, or give only the labelled files."
                )

    def _no_label(self, header: Header, layout: Layout) -> InputError:
        if layout is texts.LAYOUT or any(source.label for source in self.plan.sources):
            return InputError(
                f"{header.where} has no column of labels, and its name is no known class. If names are the "
                f"classes, give {option('columns.label')} {FOLDER_NAME} or {FILE_NAME}. Otherwise leave it out, "
                "by giving the other files or a glob."
            )
        beside = "".join(f", perhaps {file.name}" for file in self.plan.label_files[:1])
        return header.lacks(
            "for the label",
            f"Name it with {option('columns.label')}, or give labels by site with {option('site_labels')}{beside}.",
        )


def _no_text(header: Header) -> InputError:
    title, body = option("columns.title"), option("columns.body")
    if header.names[0] != "1":
        return header.lacks("for the title or the body", f"Name one with {title} or {body}.")
    return InputError(
        f"{header.where}: no row names a column for the title or the body. Name one with {title} or {body}, "
        "or if the file has no header, give the columns' positions from 1."
    )
