"""What the steps of one read share."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lightning_unreliable.corpus.options import Columns, ReadOptions
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some

BATCH_ROWS = 2048

# Limits, far above real use. docs/data.md states them.
FIELD_BYTES = 16 << 20
MOST_DEPTH = 100
EXPANSION_RATIO = 200
EXPANSION_FREE_BYTES = 256 << 20


@dataclass(kw_only=True)
class Reading:
    """One read: its options, its scratch folder in the cache, and what it has to tell the user."""

    options: ReadOptions
    scratch: Path
    labelled: bool = True
    preferred: Columns = field(default_factory=Columns)
    notes: list[str] = field(default_factory=list)
    picked_subset: bool = False
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def scratch_file(self) -> Path:
        """A new path. Its name never comes from the input, so nothing can land outside the cache."""
        return self.scratch / str(next(self._numbers))

    def pick(self, names: Sequence[str], where: str) -> str | None:
        """The one of `names` that the subset option asks for, or None if it was not given."""
        if self.options.subset is None:
            return None
        self.picked_subset = True
        return pick(self.options.subset, names, where)


def pick(subset: str, names: Sequence[str], where: str) -> str:
    for name in names:
        if name.casefold() == subset.casefold():
            return name
    raise InputError(f"{where} has no subset {subset}. Give {option('subset')} one of: {some(names, 20)}.")
