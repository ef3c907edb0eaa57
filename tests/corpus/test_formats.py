import bz2
import gzip
import io
import json
import lzma
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from functools import partial

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable import InputError
from lightning_unreliable.corpus import archives, read_corpus, read_table
from lightning_unreliable.corpus.formats import arrow


def test_a_clean_file_gives_its_cells_unchanged(clean, articles):
    assert clean.articles.column_names == ["id", "title", "body", "site", "date", "label"]
    expected = [row | {"site": row["site"].replace(" ", "").lower()} for row in articles]
    assert [row | {"date": str(row["date"])} for row in clean.articles] == expected


def to_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as database:
        frame.to_sql('odd "name"', database, index=False)
        database.execute("create table visits (day, hits)")


def to_workbook(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        frame.assign(date=pd.to_datetime(frame.date)).to_excel(book, startrow=2, startcol=1, index=False)


WRITERS = {
    "news.tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "news.json": lambda frame, path: frame.to_json(path, orient="records"),
    "by_column.json": lambda frame, path: frame.to_json(path),
    "by_row.json": lambda frame, path: frame.to_json(path, orient="index"),
    "split.json": lambda frame, path: frame.to_json(path, orient="split"),
    "news.feather": lambda frame, path: frame.to_feather(path),
    "lists.json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("list"))),
    "wrapped.json": lambda frame, path: path.write_text(
        json.dumps({"n": 1, "items": frame.to_dict("records")})
    ),
    "wide.json": lambda frame, path: path.write_text(frame.to_json(orient="records"), encoding="utf-16"),
    "[a] copy*.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "news.PARQUET": lambda frame, path: frame.assign(date=pd.to_datetime(frame.date)).to_parquet(path),
    "news.arrow": lambda frame, path: frame.to_feather(path),
    "news.xlsx": to_workbook,
    "news?.db": to_sqlite,
    "saved": lambda frame, path: (
        datasets.Dataset.from_pandas(frame).class_encode_column("label").save_to_disk(path)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_corpus_and_is_left_unchanged(name, articles, clean, tmp_path):
    WRITERS[name](pd.DataFrame(articles), tmp_path / name)

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = contents()
    assert read_corpus(tmp_path / name).table == clean.table
    assert contents() == before


@pytest.mark.parametrize("make", [pd.DataFrame, pa.Table.from_pylist, datasets.Dataset.from_list])
def test_a_table_in_memory_gives_the_same_corpus(make, articles, clean):
    assert read_corpus(make(articles)).table == clean.table


def test_a_dataset_keeps_its_selection_class_names_and_parts(articles):
    data = datasets.Dataset.from_list(articles).class_encode_column("label")
    corpus = read_corpus(datasets.DatasetDict(train=data.select([5, 2]), validation=data.select([1])))
    expected = [(articles[at]["label"], part) for at, part in ((5, "train"), (2, "train"), (1, "val"))]
    assert [(row["label"], row["part"]) for row in corpus.articles] == expected


UNTIDY = {
    "semicolons": lambda write, rows: write(rows, delimiter=";"),
    "crlf": lambda write, rows: write(rows).replace("\n", "\r\n"),
    "cr": lambda write, rows: write(rows).replace("\n", "\r"),
    "byte-order mark": lambda write, rows: write(rows).encode("utf-8-sig"),
    "windows-1252": lambda write, rows: write(rows).encode("cp1252"),
    "utf-16": lambda write, rows: write(rows, delimiter="\t").encode("utf-16"),
    "separate accents": lambda write, rows: write(rows).replace("\u00e9", "e\u0301"),
    "blank rows": lambda write, rows: f"\n{write(rows[:3])}\n,,,,,\n  \n{write(rows[3:], header=False)}\n\n",
    "title": lambda write, rows: f"News of 2021, by date\n\n{write(rows, delimiter=';')}",
    "separator line": lambda write, rows: f"sep=;\n{write(rows, delimiter=';')}",
    "joined files": lambda write, rows: write(rows[:9]) + write(rows[9:]),
    "joined files with byte-order marks": lambda write, rows: (
        write(rows[:9]).encode("utf-8-sig") + write(rows[9:]).encode("utf-8-sig")
    ),
    "loud header": lambda write, rows: write([{f" {key.upper()} ": row[key] for key in row} for row in rows]),
    "loud labels": lambda write, rows: write([row | {"label": f" {row['label'].title()}"} for row in rows]),
}


@pytest.mark.parametrize("change", UNTIDY)
def test_an_untidy_file_gives_the_same_corpus(change, articles, as_csv, save, clean):
    assert read_corpus(save("news.csv", UNTIDY[change](as_csv, articles))).table == clean.table


WORDS = [
    "word",
    "a,",
    "b;",
    "c|d",
    "'Tis",
    "players'",
    "'We win'",
    '"hi"',
    '5"',
    "\\",
    '\\"',
    "#",
    "x\ny",
    "x\ty",
]
CELLS = st.lists(
    st.sampled_from([*WORDS, ", date, source,", "\u00e9", "\u4e2d"]), min_size=1, max_size=6
).map(" ".join)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=40), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(as_csv, tmp_path_factory, cells, separator):
    rows = [{"title": title, "label": "a", "body": body} for title, body in cells]
    path = tmp_path_factory.mktemp("any") / "news.csv"
    path.write_bytes(as_csv(rows, delimiter=separator).encode())
    assert read_corpus(path).table.select(list(rows[0])).to_pylist() == rows


def test_stray_quotes_merge_no_rows(save):
    titles = ['"Never closed', "plain", 'A 5" disk', '"Quoted" start', "last"]
    path = save("news.tsv", "title\tlabel\n" + "".join(f"{title}\ta\n" for title in titles))
    assert read_corpus(path).table["title"].to_pylist() == titles


def test_an_accent_far_down_a_windows_file_is_read(save):
    text = "title,label\n" + f"{'plain ' * 100},a\n" * 1000 + "Caf\u00e9 \u201cowner\u201d,b\n"
    assert (
        read_corpus(save("news.csv", text.encode("cp1252"))).articles[-1]["title"]
        == "Caf\u00e9 \u201cowner\u201d"
    )


def test_another_encoding_can_be_named(save):
    title = "\u041c\u0438\u0440"
    path = save("news.csv", f"title,label\n{title},a\n".encode("cp1251"))
    assert read_corpus(path, encoding="cp1251").articles[0]["title"] == title


def test_a_json_key_that_comes_late_is_read(save):
    lines = ['{"title": "early", "label": 1}'] * 5000 + ['{"title": "late", "label": 0, "date": 1600000000}']
    assert str(read_corpus(save("news.jsonl", "\n".join(lines))).articles[-1]["date"]) == "2020-09-13"


def test_several_likely_sheets_are_never_guessed_between(articles, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "news.xlsx") as book:
        pd.DataFrame(articles[:4]).to_excel(book, sheet_name="Old")
        pd.DataFrame(articles[4:]).to_excel(book, sheet_name="New")
    with pytest.raises(InputError, match=r"--data\.subset\) one of: Old, New"):
        read_corpus(path)
    assert len(read_corpus(path, subset="old")) == 4


def test_several_lists_of_articles_in_json_are_never_guessed_between(articles, save):
    path = save("news.json", json.dumps({"train": articles[:4], "test": articles[4:]}, default=str))
    with pytest.raises(InputError, match=r"one of: train, test\. To read several"):
        read_corpus(path)
    assert len(read_corpus(path, subset="train")) == 4


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "news.csv.gz": gzip.compress,
    "news.csv.bz2": bz2.compress,
    "news.csv.xz": lzma.compress,
    "news.csv.zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "news.zip": lambda data: zipped(
        {"a/news.csv": data, "__MACOSX/a/._news.csv": b"\0", "README.md": b"hello"}
    ),
    "news.tgz": lambda data: tarred({"./news.csv.gz": gzip.compress(data)}),
}


@pytest.mark.parametrize("name", PACKERS)
def test_a_packed_file_gives_the_same_corpus(name, articles, as_csv, save, clean):
    assert read_corpus(save(name, PACKERS[name](as_csv(articles).encode()))).table == clean.table


@pytest.mark.parametrize(("name", "pack"), [("news.zip", zipped), ("news.tar.gz", tarred)])
def test_members_never_land_outside_the_cache(name, pack, save, tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path / "cache"))
    members = {"../../../../up.csv": b"title,label\nx,a\n", f"{tmp_path}/absolute.csv": b"title,label\ny,b\n"}
    corpus = read_corpus(path := save(name, pack(members)))
    assert len(corpus) == 2
    assert {file for file in tmp_path.parent.rglob("*.csv") if file.stem in ("up", "absolute")} == set()
    kept = {
        file for file in tmp_path.rglob("*.*") if file.is_file() and file.suffix not in (".lock", ".used")
    }
    assert kept == {path, *corpus.files}


@pytest.mark.parametrize("name", ["news.csv.gz", "news.zip", "news.tgz"])
def test_expansion_past_the_limit_is_refused(name, save, monkeypatch):
    monkeypatch.setattr(archives, "EXPANSION_FREE_BYTES", 1 << 20)
    with pytest.raises(InputError, match=r"expands to more than .* limit"):
        read_corpus(save(name, PACKERS[name](b"0" * (8 << 20))))


def repeated(rows, size=1 << 20):
    return pa.DictionaryArray.from_arrays([0] * rows, ["x" * size])


def views(rows):
    one = pa.array(["x" * (1 << 20)], pa.string_view())
    _, view, text = one.buffers()
    return pa.Array.from_buffers(one.type, rows, [None, pa.py_buffer(view.to_pybytes()[:16] * rows), text])


def write_arrow(table, path, **options):
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)


DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
SWOLLEN = {
    "dictionary.parquet": (lambda: repeated(3000), partial(pq.write_table, store_schema=False)),
    "typed.parquet": (lambda: repeated(3000), pq.write_table),
    "in a list.parquet": (
        lambda: pa.ListArray.from_arrays([0, 3000], repeated(3000)),
        partial(pq.write_table, store_schema=False),
    ),
    "delta.parquet": (lambda: repeated(3000, 1 << 14).cast(pa.string()), partial(pq.write_table, **DELTA)),
    "plain.parquet": (lambda: repeated(40).cast(pa.string()), partial(pq.write_table, use_dictionary=False)),
    "empty rows.parquet": (lambda: pa.nulls(1 << 20, pa.string()), pq.write_table),
    "dictionary.arrow": (lambda: repeated(3000), write_arrow),
    "views.arrow": (
        lambda: views(3000),
        write_arrow,
    ),
    "zstd.arrow": (lambda: repeated(40).cast(pa.string()), write_arrow),
}


@pytest.mark.parametrize("name", SWOLLEN)
def test_parquet_and_arrow_past_the_limit_are_refused_before_they_expand(name, tmp_path, monkeypatch):
    column, write = SWOLLEN[name]
    write(pa.table({"title": column()}), str(tmp_path / name), compression="zstd")
    monkeypatch.setattr(archives, "EXPANSION_FREE_BYTES", 8 << 20)
    monkeypatch.setattr(arrow, "SMALL_BYTES", 2 << 20)
    before = pa.default_memory_pool().total_bytes_allocated()
    with pytest.raises(InputError, match=r"expands to more than .* limit"):
        read_table(tmp_path / name)
    assert pa.default_memory_pool().total_bytes_allocated() - before < 32 << 20


BAD = [
    ("news.csv", "title,label\nx,a\none, two,b\n", r"news\.csv, row 3.*separator"),
    ("news.csv", "title,label\nx,a\none, two, three, four,b\n", r"news\.csv, row 3.*separator"),
    ("news.csv", "title,site,label\nx,s,a\ncut sh", r"news\.csv, row 3.*3 cells were expected"),
    ("news.csv", 'title,label\n"a, b",x\n"Quoted" start,y\n', r"news\.csv, row 3.*quote"),
    ("news.csv", 'title,label\n"a, b",x\n"never closed,y\nc,x\n', r"news\.csv, row 3.*never closed"),
    ("news.csv", 'label,body\nx,"one\ntwo"\ny,"cut, sh', r"news\.csv, row 3.*quote"),
    ("news.csv", "", "is empty"),
    ("news.csv", "title,label\n", "no rows"),
    ("news.csv", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ("news.jsonl", '{"title": "x", "label": 1}\n{"title": \n', r"news\.jsonl .* record 2"),
    ("news.json", "[1, 2]", "array of objects"),
    (
        "news.json",
        '[{"title": "x"}, {"a": ' + "[" * 50_000 + "]" * 50_000 + "}]",
        "record 2.* more than 100 deep",
    ),
    ("news.json", json.dumps([{"title": "x" * (17 << 20), "label": 1}]), "article 1.* limit of 16 MB"),
    ("news.parquet", "not Parquet", "cannot be read as Parquet"),
    ("news.xlsx", "not a workbook", "cannot be read as a workbook"),
    ("news.db", "not a database" * 20, "cannot be read as SQLite"),
    ("news.tar.gz", tarred({"news.csv": bytes(range(256)) * 9})[:-40], "cannot be unpacked"),
    ("news.pdf", "%PDF", "no known table"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[message for *_, message in BAD])
def test_a_bad_file_is_refused_with_its_cause(name, content, message, save):
    with pytest.raises(InputError, match=message) as raised:
        read_corpus(save(name, content))
    assert "\n" not in str(raised.value)
