"""The predictions table, which every model produces and every metric reads."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.corpus.outlets import outlet_column
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import VERSION_KEY, check_version
from lightning_unreliable.terminal import some

FORMAT_VERSION = 1
NONE = -1
"""The code of a missing label or site."""

_ARTICLE_COLUMNS = {"id": pa.string(), "site": pa.string(), "date": pa.date32(), "label": pa.string()}


def predictions_table(
    articles: pa.Table,
    probabilities: np.ndarray,
    classes: Sequence[str],
    outlets: Mapping[str, str] | None = None,
) -> pa.Table:
    """Join articles with their probabilities, which have a row an article and a column a class.

    Id, site, date and label may be null or absent, and ids and sites may be integers. `outlets` gives each site's
    outlet, as `Corpus.outlets` does. Without it, the sites are grouped by their names.

    >>> table = predictions_table(pa.table({"id": ["a"]}), np.array([[0.25, 0.75]]), ["left", "right"])
    >>> table["prediction"].to_pylist(), classes_of(table)
    (['right'], ['left', 'right'])
    """
    probabilities = np.asarray(probabilities, np.float64)
    if probabilities.shape != (len(articles), len(classes)):
        raise InputError(
            f"The model gave scores of shape {probabilities.shape} for {len(articles):,} articles and the "
            f"classes {some(classes)}. It must give a row for each article and a column for each class."
        )
    if not np.isfinite(probabilities).all():
        raise InputError(
            "The model gave scores that are not finite, so it has probably diverged. Train it again with a "
            "lower learning rate or a higher precision."
        )
    columns = {
        name: articles[name].cast(kind) if name in articles.column_names else pa.nulls(len(articles), kind)
        for name, kind in _ARTICLE_COLUMNS.items()
    }
    columns["prediction"] = pa.array(classes, pa.string()).take(probabilities.argmax(axis=1))
    columns["probabilities"] = as_lists(probabilities)
    columns["outlet"] = outlet_column(columns["site"], outlets)
    return pa.table(
        columns, metadata={VERSION_KEY: str(FORMAT_VERSION), "classes": json.dumps(list(classes))}
    )


def read_predictions(path: Path | str) -> pa.Table:
    """Read a stored table of predictions or of site votes."""
    try:
        table = pq.read_table(path)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Score the checkpoint again.") from error
    version = (table.schema.metadata or {}).get(VERSION_KEY.encode(), b"")
    check_version(Path(path), int(version) if version.isdigit() else None, FORMAT_VERSION)
    return table


def classes_of(predictions: pa.Table) -> list[str]:
    """The class names, in the order of the probabilities."""
    return json.loads(predictions.schema.metadata[b"classes"])


def probabilities_of(predictions: pa.Table) -> np.ndarray:
    """The probabilities, with a row an article and a column a class."""
    return pc.list_flatten(predictions["probabilities"]).to_numpy().reshape(-1, len(classes_of(predictions)))


def as_lists(matrix: np.ndarray) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, matrix.ravel())


def class_codes(predictions: pa.Table, column: str) -> np.ndarray:
    """The position among the classes of each label or prediction, or NONE for a null."""
    classes, values = classes_of(predictions), predictions[column]
    codes = pc.index_in(values, pa.array(classes, pa.string()))
    if codes.null_count > values.null_count:
        strange = sorted(set(values.unique().drop_null().to_pylist()) - set(classes))
        raise InputError(
            f"The articles have labels that the model does not know ({some(strange)}); its classes are "
            f"{some(classes)}. Rename them, or leave them out, with --data.label_map."
        )
    return codes.fill_null(NONE).to_numpy().astype(np.int64)


def site_codes(sites: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The sorted names of the sites, and each article's position among them, or NONE."""
    names = sites.unique().drop_null().sort()
    return names, pc.index_in(sites, names).fill_null(NONE).to_numpy().astype(np.int64)


def with_outlets(predictions: pa.Table, outlets: Mapping[str, str] | None = None) -> pa.Table:
    """The table with a column of outlets. Where it has none, `outlets` groups its sites, or else their names."""
    if "outlet" in predictions.column_names:
        return predictions
    return predictions.append_column("outlet", outlet_column(predictions["site"], outlets))


def outlet_codes(predictions: pa.Table) -> tuple[pa.Array, np.ndarray]:
    """Like `site_codes`, for outlets. An article without a site is an outlet by itself, named by its id or row."""
    outlets = with_outlets(predictions)["outlet"]
    if outlets.null_count:
        ids = pc.coalesce(predictions["id"], pa.array(np.arange(len(outlets))).cast(pa.string()))
        outlets = pc.coalesce(outlets, pc.binary_join_element_wise("article", ids, " "))
    return site_codes(outlets)


def labelled(predictions: pa.Table) -> pa.Table:
    return (
        predictions.filter(predictions["label"].is_valid())
        if predictions["label"].null_count
        else predictions
    )


def sums_by(codes: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """The sum of the rows of `values` for each code, and for at least `count` codes."""
    return np.column_stack([np.bincount(codes, column, count) for column in values.T])


def cross_count(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """How often each pair of codes occurs, or the sum of its weights."""
    return np.bincount(rows * shape[1] + columns, weights, minlength=shape[0] * shape[1]).reshape(shape)
