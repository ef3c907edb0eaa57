"""Parquet files, and the Arrow files of a folder that `datasets` saved."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.corpus.context import BATCH_ROWS, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.formats.grid import Wanted
from lightning_unreliable.errors import InputError


def read(file: File, wanted: Wanted, reading: Reading) -> Iterator[pa.Table]:
    try:
        if file.suffix == ".arrow":
            with pa.memory_map(file.path) as source:
                opener = pa.ipc.open_file if source.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream
                source.seek(0)
                yield from batches(opener(source).read_all())
        else:
            with pa.OSFile(file.path) as source:
                parquet = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
                for batch in parquet.iter_batches(BATCH_ROWS):
                    yield with_class_names(pa.table(batch), parquet.schema_arrow)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file.name} cannot be read as {'Arrow' if file.suffix == '.arrow' else 'Parquet'}: "
            f"{str(error).strip().rstrip('.')}. Download or export it again."
        ) from error


def batches(table: pa.Table) -> Iterator[pa.Table]:
    for start in range(0, table.num_rows, BATCH_ROWS):
        yield with_class_names(table.slice(start, BATCH_ROWS), table.schema)


def with_class_names(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Replace the numbers of each `datasets.ClassLabel` column by its names. -1 is no label."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    for key, feature in (stored.get("info", {}).get("features") or {}).items():
        at = table.schema.get_field_index(key)
        if (
            at >= 0
            and isinstance(feature, dict)
            and feature.get("_type") == "ClassLabel"
            and pa.types.is_integer(table[at].type)
        ):
            numbers = pc.if_else(pc.less(table[at], 0), None, table[at])
            table = table.set_column(at, key, pa.array(feature["names"], pa.string()).take(numbers))
    return table
