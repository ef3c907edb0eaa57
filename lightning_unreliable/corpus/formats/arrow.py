"""Parquet and Arrow files. Both can store a value once for many rows, so they have the limit of archives."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.corpus.archives import Allowance
from lightning_unreliable.corpus.context import BATCH_ROWS, EXPANSION_FREE_BYTES, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.formats.grid import Wanted
from lightning_unreliable.errors import InputError

# What a row costs even if all its cells are empty.
ROW_BYTES = 64
SMALL_BYTES = 32 << 20
_FRAME_STARTS = (0xFD2FB528, 0x184D2204)  # Zstandard and LZ4


def read(file: File, wanted: Wanted, reading: Reading) -> Iterator[pa.Table]:
    is_arrow = file.suffix in (".arrow", ".feather")
    try:
        allowance = Allowance(file, "save it as CSV or JSON Lines")
        for table in (_arrow if is_arrow else _parquet)(file, allowance):
            yield from batches(table)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file.name} cannot be read as {'Arrow' if is_arrow else 'Parquet'}: "
            f"{str(error).strip().rstrip('.')}. Download or export it again."
        ) from error


def _arrow(file: File, allowance: Allowance) -> Iterator[pa.Table]:
    with pa.memory_map(file.path) as source:
        allowance.check(_declared_bytes(source.read_buffer()))
        source.seek(0)
        opener = pa.ipc.open_file if source.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream
        table = opener(source).read_all()
        allowance.spend(_table_bytes(table))
        yield table


def _declared_bytes(content: pa.Buffer) -> int:
    """What the compressed buffers of an Arrow file expand to, which pyarrow tells only by expanding them.

    Each starts at a multiple of 8 bytes with its full length, followed by the codec's frame.
    """
    words, total = np.frombuffer(content, "<u8", content.size // 8), 0
    for start in range(0, len(words), 1 << 20):
        block = words[start : start + (1 << 20) + 1]
        lengths = block[:-1][np.isin(block[1:] & 0xFFFFFFFF, _FRAME_STARTS)]
        total += int(lengths[lengths < 1 << 40].sum())
    return total


def _parquet(file: File, allowance: Allowance) -> Iterator[pa.Table]:
    with pa.OSFile(file.path) as source:
        parquet = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        chunks = [[group.column(at) for at in range(group.num_columns)] for group in groups]
        # A value takes up room even if it is null, or one of a run that is stored as a count.
        allowance.check(sum(max(c.total_uncompressed_size, c.num_values) for own in chunks for c in own))
        allowance.check(ROW_BYTES * parquet.metadata.num_rows)
        for number, (group, own) in enumerate(zip(groups, chunks, strict=True)):
            # A small dictionary can stand for a huge column. Read as a dictionary, it shows that at once.
            small = [c.path_in_schema for c in own if _is_small_dictionary(c)]
            coded = pq.ParquetFile(source, metadata=parquet.metadata, read_dictionary=small)
            allowance.check(_table_bytes(coded.read_row_group(number, small)))
            # No value is larger than its row group, so this many rows never expand far past the limit.
            at_once = max(2 * SMALL_BYTES, allowance.limit - EXPANSION_FREE_BYTES) // max(
                group.total_byte_size, 1
            )
            held: list[pa.RecordBatch] = []
            for batch in parquet.iter_batches(min(max(at_once, 1), BATCH_ROWS), [number]):
                allowance.spend(sum(map(_bytes, batch.columns)))
                held.append(batch)
                if len(held) * len(batch) >= BATCH_ROWS // 2:
                    yield pa.Table.from_batches(held, parquet.schema_arrow)
                    held = []
            yield pa.Table.from_batches(held, parquet.schema_arrow)


def _is_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    is_text = chunk.physical_type == "BYTE_ARRAY"
    return is_text and chunk.has_dictionary_page and chunk.total_uncompressed_size <= SMALL_BYTES


def _table_bytes(table: pa.Table) -> int:
    return ROW_BYTES * len(table) + sum(_bytes(chunk) for column in table.columns for chunk in column.chunks)


def _bytes(values: pa.Array) -> int:
    """The size of an array once every value that it shares between rows has been copied to each."""
    kind = values.type
    if pa.types.is_struct(kind):
        return sum(map(_bytes, values.flatten()))
    if pa.types.is_nested(kind) and hasattr(values, "values"):
        return len(values.values) + _bytes(values.values)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return int(np.frombuffer(values.buffers()[1], "<u4", 4 * len(values))[::4].sum())
    if pa.types.is_dictionary(kind) and not pa.types.is_primitive(kind.value_type):
        lengths = pc.binary_length(values.dictionary.cast(pa.large_binary()))
        return pc.sum(lengths.take(values.indices)).as_py() or 0
    return values.nbytes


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
