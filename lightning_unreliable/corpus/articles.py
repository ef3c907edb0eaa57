"""The corpus: one table of articles, and what was left out of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.cells import count
from lightning_unreliable.corpus.outlets import group_outlets, outlet_notes
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import counted, some

if TYPE_CHECKING:
    import datasets

PARTS = ("train", "val", "test", "seen")
POSITION = "position"  # in the cache only: where an article stood among all the rows that were read


@dataclass(frozen=True, kw_only=True, eq=False)
class Corpus:
    """Articles with the columns id, title, body, site, date and label, and part where one was given."""

    files: tuple[Path, Path] = field(repr=False)
    """The Arrow files in the cache, row for row: the titles and bodies, and the other columns."""
    read_with: dict[str, Any] = field(repr=False)
    """The reading options."""
    reread: Callable[[np.ndarray, bool], pa.Table] | None = field(default=None, repr=False)
    """Reads the source again, for `originals`."""
    name: str
    fingerprint: str
    """A digest of the articles, whatever their order and wherever their files lie."""
    synthetic: bool = False
    left_out: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each reason, how many rows of each label it left out."""
    domains: dict[str, str] = field(default_factory=dict, repr=False)
    """The most common domain of each site, where one is known."""
    unlabelled_sites: list[str] = field(default_factory=list, repr=False)
    """The sites that a table of labels by site lacks or labels twice, the largest first."""
    notes: list[str] = field(default_factory=list, repr=False)
    """The choices that reading made."""
    outlet_choices: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The user's joins and partings: the option `outlets`, over those stored in a split that was read."""
    ambiguous_date: str | None = None
    """An example of the dates whose order of day and month stayed unknown."""

    @cached_property
    def table(self) -> pa.Table:
        """The articles as a memory-mapped Arrow table."""
        text, facts = (pa.ipc.open_stream(pa.memory_map(str(file))).read_all() for file in self.files)
        table = facts.add_column(1, "title", text["title"]).add_column(2, "body", text["body"])
        return table.drop_columns(POSITION).replace_schema_metadata()

    def originals(self, text: bool = True) -> pa.Table:
        """Row for row, all of the source's own columns, with `source_file` and `source_row` (from 1).

        This reads the source again, into memory. With `text=False`, its titles and bodies are left out.
        """
        if self.reread is None:
            raise InputError(f"{self.name} was read by another process. Read it again with read_corpus.")
        facts = pa.ipc.open_stream(pa.memory_map(str(self.files[1]))).read_all()
        return self.reread(facts[POSITION].to_numpy(), text)

    @cached_property
    def articles(self) -> "datasets.Dataset":
        """The articles as a memory-mapped dataset."""
        import datasets

        halves = [datasets.Dataset.from_file(str(file)) for file in self.files]
        return datasets.concatenate_datasets(halves, axis=1).select_columns(self.table.column_names)

    @cached_property
    def classes(self) -> list[str]:
        return sorted(self.table["label"].unique().drop_null().to_pylist())

    @cached_property
    def outlets(self) -> dict[str, str]:
        """The outlet of every site. Sites that are evidently one publisher share theirs."""
        return group_outlets(self._sites(), self.domains, self.outlet_choices)

    def _sites(self) -> list[str]:
        return self.table["site"].unique().drop_null().to_pylist()

    def __len__(self) -> int:
        return self.table.num_rows

    def __getstate__(self) -> dict[str, Any]:
        """Another process maps the file again, and is sent no text."""
        return {
            name: value for name, value in vars(self).items() if name not in ("table", "articles", "reread")
        }

    def require_dates(self) -> None:
        """Raise `InputError` unless the articles can be put in order of time."""
        if self.ambiguous_date:
            raise InputError(
                f"{self.name}: dates such as {self.ambiguous_date} can have the day or the month first, and "
                f"the other dates do not settle it. Give {option('date_order')} day_first or month_first."
            )
        if self.table["date"].null_count == len(self):
            raise InputError(
                f"{self.name}: no article has a date. Name the column of dates with {option('columns.date')}, "
                "or choose a strategy that needs none."
            )

    def summary(self) -> str:
        """A few lines on what was read, and on what was left out and why."""
        sites, dates = self.table["site"], self.table["date"]
        first, last = pc.min_max(dates).as_py().values()
        site_count = pc.count_distinct(sites).as_py()
        facts = [
            counted(len(self), "article"),
            counted(site_count, "site") + _lacking(sites) if site_count else "no sites",
            f"{first} to {last}{_lacking(dates)}" if first else "no dates",
        ]
        lines = [f"{self.name}{' (synthetic)' if self.synthetic else ''}: {', '.join(facts)}"]
        for heading, column in (("classes", "label"), ("parts", "part")):
            if column in self.table.column_names and (counts := count(self.table[column].drop_null())):
                lines.append(f"{heading}: {_listed(counts)}")
        lines += [*self.notes, *outlet_notes(self._sites(), self.domains, self.outlet_choices)]
        for reason, counts in self.left_out.items():
            lines.append(f"left out {sum(counts.values()):,}, {reason}: {_listed(counts)}")
        return "\n  ".join(lines)


def _listed(counts: dict[str, int]) -> str:
    return some((f"{name} {number:,}" for name, number in sorted(counts.items())), limit=12)


def _lacking(column: pa.ChunkedArray) -> str:
    return f" ({column.null_count:,} without)" if 0 < column.null_count < len(column) else ""
