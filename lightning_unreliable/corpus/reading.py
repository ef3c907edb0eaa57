"""Files, or a table in memory, to a corpus."""

import glob
import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import xxhash

from lightning_unreliable.corpus import demo
from lightning_unreliable.corpus.articles import Corpus
from lightning_unreliable.corpus.options import Columns, ReadOptions
from lightning_unreliable.corpus.sites import domain_of, site_of
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import cache_folder, cached_table

log = logging.getLogger(__name__)

NAMES = {
    "id": ["id"],
    "title": ["title", "headline"],
    "body": ["body", "body_text", "content", "text"],
    "site": ["site", "publisher", "subreddit", "source", "domain", "url"],
    "date": ["date", "publish_date"],
    "label": ["label", "reliability", "2_way_label"],
    "part": ["part"],
}


def read_corpus(
    path: Any, columns: Any = None, site_labels: Any = None, label_map: Any = None, **more: Any
) -> Corpus:
    columns = Columns(**columns) if isinstance(columns, Mapping) else columns or Columns()
    return load_corpus(
        path, ReadOptions(columns=columns, site_labels=site_labels, label_map=label_map, **more)
    )


def _file(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        frame = pd.read_parquet(path)
        return frame.assign(part=path.stem) if path.stem in ("train", "val", "test", "seen") else frame
    if path.suffix in (".json", ".jsonl"):
        return pd.read_json(path, lines=path.suffix == ".jsonl", dtype=False, convert_dates=False)
    return pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",", dtype=str, keep_default_na=False)


def load_corpus(source: Any, options: ReadOptions, *, labelled: bool = True) -> Corpus:
    if isinstance(source, Corpus):
        return source
    synthetic = isinstance(source, str) and source == "demo"
    name = Path(source).name if isinstance(source, str | Path) else "dataset"
    if synthetic:
        raw = demo.generate().to_pandas()
    elif hasattr(source, "to_pandas"):
        raw = source.to_pandas()
    else:
        found = [
            Path(p) for s in (source if isinstance(source, list) else [source]) for p in glob.glob(str(s))
        ]
        files = sorted(
            f for p in found for f in (p.rglob("*.*") if p.is_dir() else [p]) if f.name != "manifest.json"
        )
        if not files:
            raise InputError(f"{source}: no such file or folder. Check the path.")
        raw = pd.concat(map(_file, files), ignore_index=True)
    raw = raw.astype("str").fillna("")
    given = asdict(options.columns)
    chosen = {r: given[r] or next((n for n in names if n in raw), None) for r, names in NAMES.items()}
    for role, column in chosen.items():
        if column not in raw and (column or (role == "label" and labelled)):
            raise InputError(f"{name}: no column for the {role}. Name it with --data.columns.{role}.")
    rows = pd.DataFrame({r: raw[c] if c else "" for r, c in chosen.items()})
    rows["label"] = rows.label.str.strip().str.lower()
    if chosen["label"] in ("reliability", "2_way_label"):
        rows["label"] = rows.label.replace({"1": "reliable", "0": "unreliable"})
    rows["label"] = rows.label.replace(
        {str(k).lower(): v or "" for k, v in (options.label_map or {}).items()}
    )
    rows["site"] = rows.site.map(site_of)
    rows["date"] = (
        pd.to_datetime(rows.date, errors="coerce", format="mixed").where(lambda d: d > "1900").dt.date
    )
    urls = (raw["url"] if "url" in raw else rows.site.fillna("")).map(domain_of)
    domains = urls.dropna().groupby(rows.site).agg(lambda d: d.mode()[0]).to_dict()
    if not (rows.id.is_unique and rows.id.all()):
        ids = pd.Series([xxhash.xxh3_64_hexdigest(repr(r).encode()) for r in rows.itertuples(index=False)])
        rows["id"] = ids + "-" + ids.groupby(ids).cumcount().astype(str)
    blank = int((rows.label == "").sum()) if labelled else 0
    rows = rows[rows.label != ""] if labelled else rows.assign(label=rows.label.where(rows.label != ""))
    schema = pa.schema(
        {r: pa.date32() if r == "date" else pa.string() for r in NAMES if r != "part" or chosen[r]}
    )
    table = pa.table(
        {f.name: pa.array(rows[f.name].astype(object), f.type, from_pandas=True) for f in schema}
    )
    digests = [xxhash.xxh3_64_hexdigest(repr(row).encode()) for row in table.to_pylist()]
    file = cache_folder("corpora") / f"{xxhash.xxh3_128_hexdigest(''.join(digests).encode())}.arrow"

    def build(draft: Path) -> None:
        with pa.ipc.new_stream(str(draft), schema) as writer:
            writer.write_table(table, 4096)

    cached_table(file, build)
    corpus = Corpus(
        file=file,
        name=name,
        fingerprint=xxhash.xxh3_128_hexdigest("".join(sorted(digests)).encode()),
        synthetic=synthetic,
        domains=domains,
        left_out={"no label": {"unlabelled": blank}} if blank else {},
    )
    log.info("%s", corpus.summary())
    return corpus
