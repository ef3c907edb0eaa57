"""What formats share: finding the header among rows of cells, and the articles among several tables."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.columns import is_position
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some

# The header is looked for in this many rows from the top.
TOP_ROWS = 30


@dataclass(frozen=True)
class Wanted:
    """The column names by which a header is recognised."""

    names: frozenset[str]
    by_position: bool
    essential: frozenset[str] = frozenset()
    """If there are any, a table without one of these is not the one looked for."""
    given: frozenset[str] = frozenset()
    """The names that the user gave. One of them is enough to make the first row a header."""
    has_header: bool = False
    """Whether the first row is the header if no row has a wanted name."""
    by_site: bool = False
    """Whether this is a list of sites, which JSON can key by site."""

    @classmethod
    def of(
        cls, usual: Iterable[str], given: Iterable[str | int | None], essential: Sequence[str] = ()
    ) -> Wanted:
        named = [str(name) for name in given if name not in (None, "")]
        words = [name for name in named if not is_position(name)]
        needed = frozenset(map(fold_name, [*essential, *words] if essential else ()))
        return cls(
            frozenset(map(fold_name, [*usual, *words])),
            words != named,
            needed,
            frozenset(map(fold_name, words)),
        )

    def score(self, row: Iterable[str | None]) -> int:
        return len({fold_name(cell) for cell in row if cell and len(cell) < 200} & self.names)

    def fits(self, row: Sequence[str]) -> bool:
        """Whether this is the header of the table that is looked for, among others in one file."""
        return self.score(row) > 1 and not (self.essential and self.essential.isdisjoint(map(fold_name, row)))

    def header_row(self, top: Sequence[Sequence[str | None]]) -> int | None:
        """The first row of wanted names, which may lie under a title. None if there is no header."""
        if self.by_position:  # a later row may be an article, whatever words it holds
            top = top[:1]
            if any(cell and len(cell) < 200 and fold_name(cell) in self.given for row in top for cell in row):
                return 0
        scores = [self.score(row) for row in top]
        # One such word alone can be a line of the title, or a cell of a file without a header.
        enough = 2 if max(scores, default=0) > 1 or (self.by_position and top and len(top[0]) > 1) else 1
        filled = (
            at for at, row in enumerate(top) if self.has_header and any(cell and cell.strip() for cell in row)
        )
        return next((at for at, score in enumerate(scores) if score >= enough), next(filled, None))


def column_names(header: Sequence[str | None] | None, width: int) -> list[str]:
    """The header's cells, or the positions where there is no header."""
    if header is None:
        return [str(position + 1) for position in range(width)]
    return [(cell or "").strip() for cell in header[:width]]


def holds_values(rows: pa.Table, header: Sequence[str | None] | None) -> pa.ChunkedArray:
    """False for blank rows, and for the header where it comes again in files that were joined."""
    filled = reduce(
        pc.or_, (pc.match_substring_regex(cells, r"\S").fill_null(False) for cells in rows.columns)
    )
    if header is None:
        return filled
    # Each joined file can bring its own byte-order mark, behind which a quote mark is not taken as one.
    columns = [pc.utf8_trim(rows[0], '\ufeff"'), *rows.columns[1:]]
    same = (pc.equal(cells.fill_null(""), name or "") for cells, name in zip(columns, header, strict=True))
    return pc.and_not(filled, reduce(pc.and_, same)) if rows.num_columns > 1 else filled


def choose_table(file: File, names: Sequence[str], fits: Callable[[str], bool], reading: Reading) -> str:
    """The sheet or database table to read: the one asked for, or the only one that looks right."""
    if picked := reading.pick(names, file.name):
        return picked
    if len(names) == 1:
        return names[0]
    likely = list(filter(fits, names))
    if len(likely) != 1:
        raise InputError(
            f"{file.name} holds {len(names)} tables, and their columns do not show which to read. "
            f"Give {option('subset')} one of: {some(likely or names, 20)}. To read several, such as one for each "
            "class or part, save each under its name as a file in one folder."
        )
    reading.note(
        f"{file.basename}: read {likely[0]}, not {some(name for name in names if name != likely[0])}"
    )
    return likely[0]
