import logging
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable import InputError
from lightning_unreliable.corpus import ReadOptions, build, files, load_corpus, read_corpus

ROW = st.fixed_dictionaries(
    {
        key: st.sampled_from(choices)
        for key, choices in {"id": ["", "1", "2"], "title": "xy", "label": "ab"}.items()
    }
)


@given(
    st.lists(ROW, min_size=1, max_size=12).flatmap(
        lambda rows: st.tuples(st.just(rows), st.permutations(rows))
    )
)
def test_ids_are_unique_and_like_the_fingerprint_ignore_order(orders):
    first, second = (read_corpus(pa.Table.from_pylist(rows)) for rows in orders)
    assert len(set(first.table["id"].to_pylist())) == len(orders[0])
    assert first.table.sort_by("id") == second.table.sort_by("id")
    assert first.fingerprint == second.fingerprint


@pytest.mark.parametrize(
    "change",
    [{"id": "x"}, {"title": "x"}, {"body": "x"}, {"site": "x"}, {"date": "2001-01-01"}, {"label": "x"}],
)
def test_the_fingerprint_sees_every_column(change, articles, clean):
    assert (
        read_corpus(pa.Table.from_pylist([articles[0] | change, *articles[1:]])).fingerprint
        != clean.fingerprint
    )


def test_a_folder_a_glob_and_a_list_give_the_same_corpus(articles, as_csv, save, tmp_path, clean):
    paths = [save("a/2.csv", as_csv(articles[:5])), save("b/1.csv", as_csv(articles[5:]))]
    save("README.md", "not a table")
    save("a/.~lock.2.csv", "not a table")
    (tmp_path / "a/loop").symlink_to(tmp_path / "a")
    for source in (tmp_path, f"{tmp_path}/*/*.csv", paths[::-1], [tmp_path, paths[0]]):
        assert read_corpus(source).table == clean.table


def test_every_row_is_kept_or_counted_and_the_summary_is_logged(save, caplog):
    path = save("news.csv", "title,label,date\nx,a,2020-02-30\n,a,\ny,,\nz,b,\n\x1b[2J,\x1b[2J,\n")
    with caplog.at_level(logging.INFO):
        corpus = read_corpus(path, label_map={"b": None, "c": "a"})
    assert len(corpus) == 2
    assert corpus.left_out == {
        "mapped to null by --data.label_map": {"b": 1},
        "no label": {"unlabelled": 1},
        "no title or body": {"a": 1},
    }
    for told in ("2 articles", "left out 1, no label", "made null: 1 (2020-02-30)", "of --data.label_map: c"):
        assert told in caplog.text
    assert "\x1b" not in caplog.records[-1].getMessage()


def test_a_second_read_parses_nothing(save, monkeypatch):
    first = read_corpus(path := save("news.csv", "title,label\nx,a\n"))
    monkeypatch.delattr(build, "write_corpus")
    assert read_corpus(path).summary() == first.summary()


@pytest.mark.parametrize("hashed_bytes", [0, 1 << 20], ids=["large", "small"])
def test_the_cache_sees_a_change_that_keeps_size_and_time(hashed_bytes, save, monkeypatch):
    monkeypatch.setattr(files, "HASHED_BYTES", hashed_bytes)
    articles, ratings = save("news.csv", "title,site\nx,s\n"), save("ratings.csv", "site,label\ns,a\n")
    for path, old, new in ((articles, "x,", "y,"), (ratings, ",a", ",b")):
        read_corpus(articles, site_labels=ratings)
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        row = read_corpus(articles, site_labels=ratings).articles[0]
        assert new.strip(",") in (row["title"], row["label"])


@pytest.mark.parametrize("which", [0, 1])
def test_a_damaged_cache_is_rebuilt(which, articles, as_csv, save, clean):
    file = read_corpus(path := save("news.csv", as_csv(articles))).files[which]
    file.write_bytes(file.read_bytes().replace(b"Quoted", b"Quotes").replace(b"unreliable", b"unreliabl\0"))
    assert read_corpus(path).table == clean.table


def test_readers_can_share_the_cache(articles, as_csv, save, clean):
    with ThreadPoolExecutor(4) as pool:
        corpora = list(pool.map(read_corpus, [save("news.csv", as_csv(articles))] * 4))
    assert all(corpus.table == clean.table for corpus in corpora)


def test_the_text_is_mapped_and_never_sent_to_another_process():
    corpus = read_corpus("demo")
    for thing in (corpus.articles, corpus):
        assert len(pickle.dumps(thing)) < corpus.table.nbytes / 20
    assert pickle.loads(pickle.dumps(corpus)).table == corpus.table


def test_options_never_pass_unnoticed_by_a_corpus_that_was_read():
    swap = {"reliable": "unreliable", "unreliable": "reliable"}
    corpus = read_corpus("demo", label_map=swap)
    assert load_corpus(corpus, ReadOptions()) is load_corpus(corpus, ReadOptions(label_map=swap)) is corpus
    with pytest.raises(InputError, match="read already"):
        read_corpus(corpus, label_map={"reliable": None})


@pytest.mark.parametrize(("path", "message"), [("absent.csv", "no such file"), ("", "holds no table")])
def test_a_path_without_tables_is_refused(path, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / path)


def test_reading_needs_neither_the_network_nor_torch(save):
    script = """
import sys
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
from lightning_unreliable import read_corpus
assert read_corpus(sys.argv[1]).articles[0]["site"] == "bbc.co.uk"
assert "torch" not in sys.modules
"""
    path = save("news.csv", "title,label,url\nx,a,news.bbc.co.uk/1\n")
    subprocess.run([sys.executable, "-c", script, path], check=True)
