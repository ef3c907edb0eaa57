"""The tables that make up a corpus, and what their names say about them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePosixPath

import pyarrow as pa

from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.labels import Codes

PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "seen": "seen",
}
LABEL_WORDS = (
    "fake",
    "false",
    "true",
    "real",
    "legit",
    "reliable",
    "unreliable",
    "credible",
    "mixed",
    "satire",
)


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


def parts_by_name(names: Sequence[str]) -> list[str | None]:
    """The part that each file's name or folder gives it, if the names give more than one part.

    >>> parts_by_name(["news/train.csv", "news/dev_set.csv"]), parts_by_name(["news/test.csv"])
    (['train', 'val'], [None])
    """
    parts = [PART_NAMES.get(word or "") for word in _words_by_name(names, PART_NAMES)]
    return parts if len(set(parts) - {None}) > 1 else [None] * len(names)


def labels_by_name(names: Sequence[str]) -> list[str | None]:
    """The label that each file's name or folder gives it. fake_news.csv may hold anything, unless
    real_news.csv lies beside it.

    >>> labels_by_name(["fake_news.csv", "real_news.csv"]), labels_by_name(["Fake.csv", "fake_news.csv"])
    (['fake', 'real'], ['fake', None])
    """
    labels = _words_by_name(names, LABEL_WORDS)
    if len(set(labels) - {None}) > 1:
        return labels
    exact = ([path.stem.lower(), path.parent.name.lower()] for path in map(PurePosixPath, names))
    return [next((word for word in words if word in LABEL_WORDS), None) for words in exact]


def _words_by_name(names: Sequence[str], vocabulary: Collection[str]) -> list[str | None]:
    """For each file, the word of `vocabulary` nearest to it in its path, below the folder that all share."""
    paths = [name.split("/") for name in names]
    shared = len(
        list(takewhile(lambda level: len(set(level)) == 1, zip(*(path[:-1] for path in paths), strict=False)))
    )

    def word(path: list[str]) -> str | None:
        for component in reversed(path[shared:]):
            words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", component)}
            if len(found := [word for word in vocabulary if word in words]) == 1:
                return found[0]
        return None

    return list(map(word, paths))
