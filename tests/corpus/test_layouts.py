"""Generated files in the layouts of the real corpora."""

import json
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from lightning_unreliable import InputError
from lightning_unreliable.cli import main
from lightning_unreliable.corpus import read_corpus

SOURCES = ["Quill Sun-Times", "Kettle Wire", "Otter Daily", "Pebble Post"]
LABELS_2019 = (
    "source,aggregated_label,Pew\nquillsuntimes,0.0,\nkettlewire,1.0,\notterdaily,2.0,\npebblepost,,\n"
)
LABELS_2020 = "source,label\nquillsuntimes,0\nkettlewire,2\notterdaily,1\npebblepost,-1\n"
NELA = pd.DataFrame(
    {"date": "2018-03-04", "source": SOURCES, "name": "A title -- in two", "content": "The body."}
)
LATER = NELA.rename(columns={"name": "title"}).assign(id=SOURCES, url="", published_utc=1, collection_utc=2)


def by(corpus, key, value="label"):
    return {row[key]: row[value] for row in corpus.articles}


def database(path, **tables):
    with closing(sqlite3.connect(path)) as connection:
        for name, frame in tables.items():
            frame.to_sql(name, connection, index=False)
    return path


def nela_text(save, tmp_path):
    for at, row in NELA.iterrows():
        save(
            f"articles/{row.date}/{row.source}/{row.source}--{row.date}--{row['name']}{'.txt' * (at % 2)}",
            row.content,
        )
    return tmp_path / "articles"


def nela_json(save, tmp_path):
    for source, rows in LATER.groupby("source"):
        save(f"newsdata/{source}.json", rows.to_json(orient="records"))
    return tmp_path / "newsdata"


def nela_2018_database(save, tmp_path):
    return database(tmp_path / "articles.db", articles=NELA)


def nela_database(save, tmp_path):
    tweets = pd.DataFrame({"id": [1], "article_id": [2], "embedded_tweet": ["x"]})
    return database(tmp_path / "nela.db", newsdata=LATER, tweet=tweets)


@pytest.mark.parametrize("write", [nela_text, nela_2018_database, nela_json, nela_database])
@pytest.mark.parametrize(
    ("labels", "printed"),
    [(LABELS_2019, "1 is mixed"), (LABELS_2020, "1 is unreliable")],
    ids=["2019", "2020"],
)
def test_nela_has_the_same_labels_in_every_layout_and_year(write, labels, printed, save, tmp_path):
    articles = write(save, tmp_path)
    save("labels.csv", labels)
    corpus = read_corpus(tmp_path)
    assert by(corpus, "site") == {"quillsuntimes": "reliable", "otterdaily": "unreliable"}
    assert set(by(corpus, "title", "body").items()) == {("A title -- in two", "The body.")}
    assert sorted(corpus.left_out.values(), key=str) == [{"mixed": 1}, {"unlabelled": 1}]
    assert printed in corpus.summary()
    assert read_corpus(articles).fingerprint == corpus.fingerprint
    assert by(read_corpus(tmp_path, label_map={"mixed": "mixed"}), "site")["kettlewire"] == "mixed"


def test_nela_2018_asks_for_the_labels_of_2019(save, tmp_path):
    nela_text(save, tmp_path)
    with pytest.raises(InputError, match=r"no labels\.csv.*--data\.site_labels"):
        read_corpus(tmp_path)
    save("labels.csv", ',"NewsGuard, score"\nKettle Wire,20\n')
    with pytest.raises(InputError, match=r"no aggregate label.*2019"):
        read_corpus(tmp_path)
    corpus = read_corpus(tmp_path, site_labels=save("2019/labels.csv", LABELS_2019))
    assert by(corpus, "site")["otterdaily"] == "unreliable"


def test_a_download_in_two_formats_is_read_once(save, tmp_path):
    nela_json(save, tmp_path)
    nela_database(save, tmp_path)
    save("labels.csv", LABELS_2020)
    assert read_corpus(tmp_path).table == read_corpus(tmp_path / "nela.db").table


@pytest.fixture
def fakenewsnet(save, tmp_path):
    for checker, dash in (("politifact", ""), ("gossipcop", "-")):
        for number, label in enumerate(("fake", "real")):
            url = f"https://web.archive.org/web/2017/http://{label}.example/a"
            content = {"url": url, "title": checker, "text": "x \ud83d", "source": "https://web.archive.org"}
            folder = f"crawl/{checker}/{label}/{checker}{dash}{number}"
            save(f"{folder}/news content.json", json.dumps(content | {"publish_date": 1500000000.0}))
            save(f"{folder}/tweets/1.json", '{"text": "a tweet"}')
            row = f"{checker}{dash}{number},{label}.example/a,{checker},1\t2"
            save(f"csv/{checker}_{label}.csv", f"id,news_url,title,tweet_ids\n{row}\n")
    (tmp_path / "crawl/politifact/fake/politifact9").mkdir()
    return tmp_path


@pytest.mark.parametrize("form", ["crawl", "csv", "."])
def test_fakenewsnet_is_labelled_by_its_names_and_can_be_halved(form, fakenewsnet):
    assert len(read_corpus(fakenewsnet / form)) == 4
    corpus = read_corpus(fakenewsnet / form, subset="PolitiFact")
    assert by(corpus, "id") == {"politifact0": "unreliable", "politifact1": "reliable"}
    assert by(corpus, "site") == {"fake.example": "unreliable", "real.example": "reliable"}
    assert corpus.left_out == ({} if form == "csv" else {"no title or body": {"unreliable": 1}})
    with pytest.raises(InputError, match="gossipcop, politifact"):
        read_corpus(fakenewsnet / form, subset="snopes")


def test_an_archive_beside_its_unpacked_copy_is_read_once(fakenewsnet):
    shutil.make_archive(str(fakenewsnet / "crawl"), "gztar", fakenewsnet, "crawl")
    assert read_corpus(fakenewsnet).fingerprint == read_corpus(fakenewsnet / "crawl").fingerprint


@pytest.mark.parametrize(
    ("column", "fake"),
    [(None, "unreliable"), ("3_way_label", "fake with false text"), ("6_way_label", "satire")],
)
def test_fakeddit_means_true_by_another_code_in_each_column(column, fake, save):
    header = "clean_title\tdomain\tsubreddit\ttitle\t2_way_label\t3_way_label\t6_way_label\n"
    path = save(
        "all.tsv", f"{header}a\timg.example\tplain\tA!\t1\t0\t0\nb\timg.example\tjokes\tB!\t0\t2\t1\n"
    )
    corpus = read_corpus(path, {"label": column})
    assert by(corpus, "site") == {"plain": "reliable", "jokes": fake}
    assert (list(by(corpus, "title")), corpus.domains) == (["A!", "B!"], {})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": {"site": "publisher", "label": "reliability", "body": "body_text"}},
        {"label_map": {"1": "reliable", "0": "unreliable"}},
    ],
)
def test_recovery_is_never_flipped(options, save):
    path = save(
        "news.csv", ",news_id,publisher,title,body_text,reliability\n0,0,Quill,a,x,1\n1,0,Otter,b,y,0\n"
    )
    assert by(read_corpus(path, **options), "site") == {"quill": "reliable", "otter": "unreliable"}


def test_fake_and_false_are_one_class_only_where_no_file_has_both(save, tmp_path):
    save("a.csv", "title,label\nw,True\nx,Fake\n")
    save("b.csv", "title,label\ny,TRUE\nz,FALSE\n")
    assert read_corpus(tmp_path).classes == ["fake", "true"]
    save("c.csv", "title,label\nu,fake\nv,false\n")
    assert read_corpus(tmp_path).classes == ["fake", "false", "true"]


def test_a_written_split_reads_back_unchanged(tmp_path):
    main(["split", "demo", "--out", str(tmp_path / "parts"), "--data.label_map", "{reliable: Good}"])
    corpus, original = read_corpus(tmp_path / "parts"), read_corpus("demo")
    for part in ("train", "val", "test", "seen"):
        rows = [row for row in corpus.table.to_pylist() if row.pop("part") == part]
        assert rows == pd.read_parquet(tmp_path / f"parts/{part}.parquet").to_dict("records")
    assert (corpus.synthetic, corpus.domains, corpus.classes) == (
        True,
        original.domains,
        ["Good", "unreliable"],
    )
