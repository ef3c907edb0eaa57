"""A split on disk: its ids in a run's folder, or its articles in a folder of their own."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.corpus.cells import count
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits.articles import PARTS, codes
from lightning_unreliable.splits.cautions import leak_warning
from lightning_unreliable.splits.manifest import FORMAT_VERSION, digest
from lightning_unreliable.splits.split import COLUMNS, Split
from lightning_unreliable.storage import VERSION_KEY, read_json, replacing, write_json, write_parquet
from lightning_unreliable.terminal import printable

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
IDS = "split.parquet"


def save_split(split: Split, corpus: Corpus, folder: Path | str) -> None:
    """Store the manifest, and the id, part and label of every article. No text is stored."""
    part = np.full(len(split.labels), None, object)
    for name, rows in split.parts.items():
        part[rows] = name
    ids = pa.table(
        {"id": corpus.table["id"], "part": pa.array(part, pa.string()), "label": pa.array(split.labels)},
        metadata={VERSION_KEY: str(FORMAT_VERSION)},
    )
    write_parquet(Path(folder) / IDS, ids.sort_by("id"))
    write_json(Path(folder) / MANIFEST, split.manifest)


def read_manifest(folder: Path | str) -> dict[str, Any]:
    return read_json(Path(folder) / MANIFEST, FORMAT_VERSION)


def load_split(folder: Path | str, corpus: Corpus) -> Split:
    """The split that `save_split` stored. It is never drawn again, and fits no other corpus."""
    manifest, path = read_manifest(folder), Path(folder) / IDS
    try:
        stored, ids = manifest["corpus"], pq.read_table(path)
        part, label = codes(ids["part"], PARTS), codes(ids["label"], manifest["classes"])
        whole = digest(stored["fingerprint"], part, label) == manifest["digest"]
    except (OSError, KeyError, pa.ArrowException) as error:
        raise InputError(
            f"{path} or its manifest is missing or damaged ({error}). Restore it from a copy."
        ) from error
    if not whole:
        raise InputError(
            f"{path} is not the split that {MANIFEST} beside it describes. Restore it from a copy."
        )
    rows = pc.sort_indices(corpus.table["id"]).to_numpy().astype(np.int64)
    if stored["fingerprint"] != corpus.fingerprint and not _accept_mended_sites(manifest, ids, corpus, rows):
        raise InputError(
            f"{corpus.name} ({len(corpus.table):,} articles) is not the corpus that was split for "
            f"{folder} ({stored['name']}, {stored['articles']:,} articles): its articles or reading "
            "options differ, so training sites could leak into evaluation. Give the original corpus "
            f"with {option('path')}, or start a new run. If the files and options are the same, the cause "
            "can be that an earlier version misread them: for example archive links, blank sites, nested "
            "cells or dates (the changelog lists the cases). The run's model still works with predict."
        )
    labels = np.empty(len(rows), object)
    labels[rows] = np.array(manifest["classes"], object)[label]
    return Split({name: rows[part == PARTS.index(name)] for name in manifest["parts"]}, labels, manifest)


def _accept_mended_sites(manifest: dict[str, Any], ids: pa.Table, corpus: Corpus, rows: np.ndarray) -> bool:
    """Whether a split of the first release has this corpus's ids and labels, and its sites but for some.

    That release took archives and shorteners for sites. The split still fits, so it is used, with a warning.
    """
    stored = manifest["corpus"]
    now = corpus.table.select(["id", "label", "site"]).take(rows)
    compared = ["id"] if manifest["strategy"] == "random_label" else ["id", "label"]
    if "outlets" in stored or any(now[name].to_pylist() != ids[name].to_pylist() for name in compared):
        return False
    parts, changed = {}, 0
    for name, part in manifest["parts"].items():
        sites = Counter(count(now["site"].filter(pc.equal(ids["part"], name)).drop_null()))
        before = Counter(part["sites"])
        changed += max((sites - before).total(), (before - sites).total())
        parts[name] = part | {"sites": sites}
    in_parts = len(ids) - ids["part"].null_count
    if 2 * changed > in_parts or not (changed or stored["domains"] != corpus.domains):
        return False
    log.warning(
        "%s has the ids and labels of the stored split, but some sites differ: an earlier version took archives "
        "and link shorteners for sites. The stored split is used. The texts cannot be compared with the run's.",
        printable(corpus.name),
    )
    if leak := leak_warning(manifest | {"parts": parts, "corpus": {"outlets": corpus.outlets}}):
        log.warning(leak)
    return True


def require_unused(folder: Path) -> None:
    try:
        used = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    except OSError as error:
        raise InputError(f"{folder} cannot be opened: {error.strerror}. Give another --out.") from error
    if used:
        raise InputError(
            f"{folder} exists already, and is never overwritten. Give another --out, or remove it."
        )


@contextmanager
def filling(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield a function that gives the path at which to write each file of a new or empty folder.

    If the block succeeds, the folder gets all of the files. Otherwise it gets none.
    """
    require_unused(folder)
    with ExitStack() as drafts:
        # An empty folder is kept, since it may be a mount point or the working directory.
        into = folder if folder.exists() else drafts.enter_context(replacing(folder))
        yield lambda name: drafts.enter_context(replacing(into / name))


def write_parts(split: Split, corpus: Corpus, folder: Path | str) -> None:
    """Write a Parquet file a part and the manifest into a new or empty folder."""
    schema = pa.schema(map(corpus.table.field, COLUMNS))
    with filling(Path(folder).resolve()) as path:
        write_json(path(MANIFEST), split.manifest)
        for part in split.parts:
            with pq.ParquetWriter(path(f"{part}.parquet"), schema) as writer:
                for block in split.blocks(corpus, part):
                    writer.write_table(block)
