"""Cleaning as one call."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.audit.commands import changed_flags, command_line, source_words
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.run import make_audit
from lightning_unreliable.cleaning.options import CleanOptions
from lightning_unreliable.cleaning.result import CARD, CHANGED, Cleaned
from lightning_unreliable.cleaning.rounds import clean_until_stable
from lightning_unreliable.corpus import Corpus, read_corpus
from lightning_unreliable.corpus.cache import scratch_folder
from lightning_unreliable.corpus.columns import NAMES, SOURCE_FILE, SOURCE_ROW
from lightning_unreliable.corpus.layouts.saved import CLEANED, MANIFEST_VERSION
from lightning_unreliable.corpus.reading import DEMO
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.splits import site_folds
from lightning_unreliable.splits.files import MANIFEST, filling, require_unused
from lightning_unreliable.storage import VERSION_KEY, write_json

ROW_GROUP = 5000
_OWN_COLUMNS = ("id", "title", "body", "site", "date", "label", "part", "fold")


def clean_corpus(
    path: Any, out: str | PathLike, options: CleanOptions | None = None, **reading: Any
) -> Cleaned:
    """Write a corpus without the faults that an audit finds and can mend. The input is not changed.

    Args:
        path: Whatever `read_corpus` reads, or a `Corpus`.
        out: A new or empty folder for articles.parquet, changes.parquet, README.md and manifest.json.
        options: Which steps to take, and so on.
        reading: The keywords of `read_corpus`, such as `columns` and `label_map`.
    """
    options, folder = options or CleanOptions(), Path(out).expanduser().resolve()
    audit_options, source = options.for_audit(), source_words(path, reading)
    require_unused(folder)
    for given in path if isinstance(path, list | tuple) else [path]:
        if (
            isinstance(given, str | PathLike)
            and given != DEMO
            and Path(given).expanduser().resolve() in folder.parents
        ):
            raise InputError(
                f"{folder} lies inside the corpus {given}, which would then hold every article twice. "
                "Give an out (--out) beside it."
            )
    corpus = read_corpus(path, **reading)
    evidence = Evidence(corpus, audit_options, source, brief=True)
    before, originals = make_audit(evidence), corpus.originals(text=False)

    with scratch_folder() as scratch:
        evidence, changes = clean_until_stable(evidence, options, scratch)
        kept, no_folds = evidence.corpus, None
        articles, after = kept.table, before if kept is corpus else make_audit(evidence)
        try:
            folds = site_folds(kept, options.folds)
            articles = articles.append_column("fold", pa.array(folds, mask=folds < 0))
        except InputError as error:
            no_folds = after.lacks.get(FOLDED, str(error))
        articles = _with_originals(articles, originals.take(pc.index_in(articles["id"], corpus.table["id"])))
        origins = originals.select([SOURCE_FILE, SOURCE_ROW]).take(
            pc.index_in(changes["id"], corpus.table["id"].cast(pa.large_string()))
        )
        changes = pa.table({"id": changes["id"], **_columns(origins), **_columns(changes)})
        changes = changes.sort_by([(SOURCE_FILE, "ascending"), (SOURCE_ROW, "ascending")])
        if not options.text:
            articles, changes = _without_text(articles), changes.drop_columns("text")
        command = command_line("clean", *source, *changed_flags(options, CleanOptions()), "--out", "cleaned")
        cleaned = Cleaned(folder, options, command, before, after, changes, no_folds)
        _write(cleaned, articles, kept)
    return cleaned


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _with_originals(articles: pa.Table, originals: pa.Table) -> pa.Table:
    """Add the user's columns. One that has the name of one of ours, but other values, becomes original_NAME."""
    columns = _columns(articles)
    for name, column in _columns(originals).items():
        if (own := fold_name(name)) in _OWN_COLUMNS:
            if name in columns and _same(column, columns[own]):
                continue
            name = f"original_{name}"
            while name in originals.column_names:
                name = f"original_{name}"
        columns[name] = column
    return pa.table(columns)


def _same(one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    if pa.types.is_nested(one.type) or pa.types.is_binary(one.type):
        return False
    return bool(np.array_equal(*(own.cast(pa.string()).fill_null("").to_numpy() for own in (one, other))))


def _without_text(articles: pa.Table) -> pa.Table:
    """Any of the user's columns could hold text, so only their ids and links stay."""
    wanted = {*_OWN_COLUMNS, SOURCE_FILE, SOURCE_ROW, "original_id", *NAMES["id"], *NAMES["url"]} - {
        "title",
        "body",
    }
    names = set(map(fold_name, wanted))
    return articles.select([name for name in articles.column_names if fold_name(name) in names])


def _write(cleaned: Cleaned, articles: pa.Table, corpus: Corpus) -> None:
    manifest = {
        VERSION_KEY: MANIFEST_VERSION,
        "cleaning": asdict(cleaned.options),
        "classes": corpus.classes,
        "corpus": {
            "synthetic": corpus.synthetic,
            "domains": {
                site: domain for site, domain in sorted(corpus.domains.items()) if site in corpus.outlets
            },
            "outlet_choices": corpus.outlet_choices,
        },
    }
    with filling(cleaned.folder) as path:
        write_json(path(MANIFEST), manifest)
        path(CARD).write_text(cleaned.card(), encoding="utf-8")
        pq.write_table(cleaned.changes, path(CHANGED))
        pq.write_table(articles, path(CLEANED), row_group_size=ROW_GROUP)
