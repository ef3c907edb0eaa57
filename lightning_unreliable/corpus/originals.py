"""Tables in their own columns: those behind a corpus, and any other that a user gives."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from lightning_unreliable.corpus.cells import cell_text, constant
from lightning_unreliable.corpus.columns import FILE_NAME, FOLDER_NAME, SOURCE_FILE, SOURCE_ROW
from lightning_unreliable.corpus.file_names import own_paths
from lightning_unreliable.corpus.layouts import texts as text_files
from lightning_unreliable.corpus.rows import Rows


def original_rows(reader: Rows, positions: np.ndarray, text: bool) -> pa.Table:
    """The rows at `positions` among all that `reader` gives. Files are named below the folder that all share."""
    names = [source.name.encode(errors="replace").decode() for source in reader.plan.sources]
    short = list(map("/".join, own_paths(names)))

    def tables() -> Iterator[pa.Table]:
        start = 0
        for number, before, table, choice in reader.batches():
            first, last = np.searchsorted(positions, [start, start + len(table)])
            rows = positions[first:last] - start
            start += len(table)
            texts = [] if text else [choice.positions.get(role) for role in ("title", "body")]
            added = (FILE_NAME, FOLDER_NAME, SOURCE_FILE, SOURCE_ROW)
            own = [at for at, name in enumerate(table.column_names) if at not in texts and name not in added]
            origin = {SOURCE_FILE: constant(short[number], len(rows)), SOURCE_ROW: before + rows + 1}
            if {SOURCE_FILE, SOURCE_ROW} <= set(table.column_names):  # as `clean` wrote them
                origin = {name: table[name].take(rows) for name in origin}
            elif choice.layout is text_files.LAYOUT and SOURCE_FILE in table.column_names:
                shared = len(names[number]) - len(short[number])
                paths = [path[shared:] for path in table[SOURCE_FILE].take(rows).to_pylist()]
                origin = {SOURCE_FILE: pa.array(paths, pa.string()), SOURCE_ROW: np.ones_like(rows)}
            kept = table.select(own).take(rows)
            yield pa.table([*kept.columns, *origin.values()], [*kept.column_names, *origin])

    return joined(tables())


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """One table with the columns of all. A column whose type differs between them becomes text."""
    named = [table.rename_columns(_distinct(table.column_names)) for table in tables]
    types: dict[str, set[pa.DataType]] = defaultdict(set)
    for table in named:
        for column in table.schema:
            types[column.name] |= {column.type} - {pa.null()}

    def unified(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        if column.type == pa.binary():  # SQLite's cells, which are text unless they hold an image
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.string())
        elif len(types[name]) == 1:
            return column
        return pa.array(
            (None if cell is None else cell_text(cell) for cell in column.to_pylist()), pa.string()
        )

    return pa.concat_tables(
        (pa.table({name: unified(name, table[name]) for name in table.column_names}) for table in named),
        promote_options="default",
    )


def _distinct(names: list[str]) -> list[str]:
    """A blank or repeated name gets the column's position."""
    sizes = Counter(names)
    return [
        name if name and sizes[name] == 1 else f"{name or 'column'}_{at}" for at, name in enumerate(names, 1)
    ]
