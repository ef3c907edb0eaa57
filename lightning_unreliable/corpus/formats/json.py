"""JSON and JSON Lines, parsed as a stream, so that a file can be larger than memory."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.cells import cell_text
from lightning_unreliable.corpus.columns import KEY, VALUE
from lightning_unreliable.corpus.context import BATCH_ROWS, MOST_DEPTH, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.formats.grid import Wanted, choose_table
from lightning_unreliable.corpus.formats.text import as_utf8, cause, parser, pattern
from lightning_unreliable.errors import InputError

OBJECT_BYTES = 64 << 20


def read(file: File, wanted: Wanted, reading: Reading) -> Iterator[pa.Table]:
    if wanted.by_site and (table := _keyed_by_site(file, wanted, reading)):
        yield table
        return
    keys: dict[str, None] = {}  # a key that later records lack is still a column
    number = 0
    for records in _records(file, reading):
        _check_depth(file, records, number)
        if (
            not number
            and len(records) == 1
            and (table := _inner_table(file, dict(records[0].as_py() or ()), wanted, reading))
        ):
            yield from map(pa.table, table.to_batches(BATCH_ROWS))
            return
        number += len(records)
        names = records.keys.dictionary_encode()
        codes = {name: code for code, name in enumerate(names.dictionary.to_pylist())}
        keys |= dict.fromkeys(codes)
        # places[key, record] is where that value lies among the batch's values, or -1.
        places = np.full((len(codes) + 1, len(records)), -1, np.int32)
        owners = np.repeat(np.arange(len(records)), np.diff(records.offsets))
        places[names.indices.to_numpy(), owners] = np.arange(len(owners))
        found = {key: places[codes.get(key, -1)] for key in keys}
        yield pa.table({key: records.items.take(pa.array(at, mask=at < 0)) for key, at in found.items()})


def _records(file: File, reading: Reading) -> Iterator[pa.MapArray]:
    """Each record as a map of text, so that no type is guessed and no late key is missed."""
    with as_utf8(file, reading, any_line_ends=True) as path, parser() as database:
        try:
            relation = database.read_json(
                pattern(path),
                records="false",
                columns={"record": "MAP(VARCHAR, VARCHAR)"},
                maximum_object_size=min(path.stat().st_size + 1024, OBJECT_BYTES),  # it sizes the buffers
                hive_partitioning=False,
            )
            for batch in relation.to_arrow_reader(BATCH_ROWS):
                yield batch["record"]
        except (duckdb.Error, OSError) as error:
            problem = cause(error)[:200]
            if "maximum_object_size" in problem:
                problem = f"one object is over the limit of {OBJECT_BYTES >> 20} MB"
            elif problem.startswith("Malformed"):  # here DuckDB counts one record too far
                problem = re.sub(
                    r"(line|record/value) (\d+)", lambda m: f"record {max(int(m[2]) - 1, 1)}", problem
                )
            raise InputError(
                f"{file.name} cannot be read as JSON: {problem}. Correct it, or save the table again as an "
                "array of objects or as one object a line."
            ) from error


def _check_depth(file: File, records: pa.MapArray, before: int) -> None:
    values = records.items  # a nested value arrives as its JSON text
    nested = pc.or_(pc.starts_with(values, "["), pc.starts_with(values, '{"')).fill_null(False)
    if not nested.true_count:
        return
    bare = pc.replace_substring_regex(values.filter(nested), r'"(?:[^"\\]|\\.)*"|[^][{}"]+', "")
    for at, brackets in zip(pc.indices_nonzero(nested).to_pylist(), bare.to_pylist(), strict=True):
        steps = ((char in "[{") - (char in "]}") for char in brackets)
        if len(brackets) > MOST_DEPTH and any(depth >= MOST_DEPTH for depth in itertools.accumulate(steps)):
            raise InputError(
                f"{file.name}, record {before + np.searchsorted(records.offsets, at, 'right'):,}: it is nested more "
                f"than {MOST_DEPTH} deep, which is the limit. Save the articles as flat objects."
            )


def _inner_table(
    file: File, record: dict[str, str | None], wanted: Wanted, reading: Reading
) -> pa.Table | None:
    """The table inside a file that is one object, or None if that object is itself an article."""
    inner: dict[str, Any] = {}
    for key, text in record.items():
        with suppress(ValueError):
            inner |= {key: json.loads(text)} if text and text[0] in "[{" else {}
    if inner.keys() - {"index"} == {"columns", "data"} and all(isinstance(v, list) for v in inner["data"]):
        # pandas with orient="split"
        rows = [dict(zip(map(str, inner["columns"]), row, strict=False)) for row in inner["data"]]
    elif wanted.score(record) and len(inner) == len(record):
        # {column: {row: value}} as pandas writes by default, or {column: [values]}
        columns = {key: dict(enumerate(v)) if isinstance(v, list) else v for key, v in inner.items()}
        order = dict.fromkeys(row for column in columns.values() for row in column)
        rows = [{key: column.get(row) for key, column in columns.items()} for row in order]
    elif len(inner) == len(record) and all(isinstance(v, dict) and wanted.score(v) for v in inner.values()):
        rows = [{KEY: key} | row for key, row in inner.items()]  # {row: {column: value}}
    else:  # {"articles": [...]}
        lists = {
            key: v
            for key, v in inner.items()
            if isinstance(v, list) and v and all(isinstance(row, dict) for row in v)
        }
        likely = [key for key, rows in lists.items() if wanted.score(rows[0]) > wanted.score(record)]
        # An article can list its images and authors.
        if not likely or (len(lists) > 1 and wanted.score(record)):
            return None
        rows = lists[likely[0] if len(likely) == 1 else choose_table(file, likely, lambda key: True, reading)]
    return _table(rows)


def _keyed_by_site(file: File, wanted: Wanted, reading: Reading) -> pa.Table | None:
    """{site: label} or {site: {column: value}}. Published lists repeat keys, which DuckDB refuses."""
    objects: list[list[tuple[str, Any]]] = []

    def remember(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        objects[:] = [pairs]  # the outermost object ends last
        return dict(pairs)

    with as_utf8(file, reading, any_line_ends=True) as path:
        try:
            small = path.stat().st_size <= OBJECT_BYTES
            content = small and json.loads(path.read_bytes(), object_pairs_hook=remember)
        except ValueError, RecursionError:
            return None
    if not isinstance(content, dict) or any(isinstance(value, list) for value in content.values()):
        return None
    if wanted.score(content) >= min(2, len(content)):  # its keys are columns
        return None
    return _table([{KEY: key} | (row if isinstance(row, dict) else {VALUE: row}) for key, row in objects[0]])


def _table(rows: list[dict[str, Any]]) -> pa.Table:
    keys = dict.fromkeys(key for row in rows for key in row)
    return pa.table({key: [cell_text(row.get(key)) for row in rows] for key in keys})
