"""Articles that are already in memory: a `datasets` Dataset or DatasetDict, an Arrow table or a DataFrame."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import xxhash

from lightning_unreliable.corpus.cells import cell_text
from lightning_unreliable.corpus.context import BATCH_ROWS
from lightning_unreliable.corpus.file_names import may_lack_labels, parts_by_name
from lightning_unreliable.corpus.formats.arrow import batches, with_class_names
from lightning_unreliable.corpus.sources import Source
from lightning_unreliable.errors import InputError

NAME = "dataset"


def sources(data: Any) -> list[Source]:
    if not isinstance(data, Mapping):
        return [Source(NAME, _tables(data))]
    names = list(map(str, data))
    return [
        Source(f"{NAME}/{key}", _tables(data[key]), part=part, may_lack_labels=may_lack)
        for key, part, may_lack in zip(data, parts_by_name(names), may_lack_labels(names), strict=True)
    ]


def stamp(data: Any) -> str:
    """A digest of the content. A Dataset's own fingerprint can outlive a change to its files."""
    digest = xxhash.xxh3_128()
    for source in sources(data):
        digest.update(ascii(source.name).encode())
        for table in source.tables:
            digest.update(table.schema.serialize())
            for batch in table.to_batches():
                digest.update(batch.serialize())
    return digest.hexdigest()


def _tables(data: Any) -> Iterator[pa.Table]:
    # Known by their methods, so that reading one kind does not import the library of another.
    if isinstance(data, pa.Table):
        yield from batches(data)
    elif hasattr(data, "with_format") and hasattr(data, "__len__"):
        for table in data.with_format("arrow").iter(BATCH_ROWS):
            yield with_class_names(table, data.features.arrow_schema)
    elif hasattr(data, "iloc"):
        # Arrow refuses a column of mixed types, which a DataFrame often has.
        cells = data.astype(object).where(data.notna(), None)
        columns = [pa.array(map(cell_text, column), pa.large_string()) for _, column in cells.items()]
        yield from batches(pa.table(columns, list(map(str, data.columns))))
    else:
        raise InputError(
            f"A corpus cannot be read from a {type(data).__name__}. Give a path, a list of paths, a "
            "datasets.Dataset, a pyarrow.Table or a pandas.DataFrame."
        )
