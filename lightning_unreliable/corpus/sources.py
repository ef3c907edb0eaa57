"""The tables that make up a corpus."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.labels import Codes


@dataclass(frozen=True)
class Layout:
    """What is known of one corpus's tables."""

    name: str = ""
    signature: Sequence[str] = ()
    """The columns by which its tables are recognised."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For some roles, the names to look for in place of the usual ones."""
    codes: Mapping[str, Codes] = field(default_factory=dict)
    """What the values of each column of labels mean."""


@dataclass(frozen=True)
class Source:
    """One table, read lazily."""

    name: str
    tables: Iterable[pa.Table]
    layout: Layout | None = None
    """By default, it is recognised from the columns."""
    label: str | None = None
    """The label of every row, if there is no column for it."""
    part: str | None = None
    """Likewise the part."""
    may_lack_labels: bool = False
    """Whether its name says that it is a test set, whose labels a competition withholds."""


@dataclass
class Plan:
    """What to read. Each known layout takes its files out of `files`; the rest are plain tables."""

    files: list[File] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    label_files: list[File] = field(default_factory=list)
    """Tables of labels by site that lie among or beside the articles."""
    synthetic: bool = False
    domains: dict[str, str] = field(default_factory=dict)
    outlet_choices: dict[str, str | None] = field(default_factory=dict)

    def take(self, files: Iterable[File]) -> None:
        taken = set(files)
        self.files = [file for file in self.files if file not in taken]
