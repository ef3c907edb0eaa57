import io
import shutil
import sys

import pandas as pd
import pytest

from lightning_unreliable import InputError
from lightning_unreliable.corpus import ReadOptions, load_corpus, read_corpus


def rows(corpus, *columns):
    return sorted(tuple(str(row[column]) for column in columns) for row in corpus.table.to_pylist())


@pytest.mark.parametrize(
    ("body", "title"),
    [
        ("{}/{}.txt", "{}_titles/{}.txt"),
        ("texts/{}/{}.txt", "Headlines/{}/{}.txt"),
        ("{}/{}.txt", "{}/titles/{}.txt"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_files_take_their_class_and_title_from_folders(body, title, encoding, save, tmp_path):
    expected = [
        (label, f"Title {n}", f"Caf\u00e9 {label}\n{n}") for label in ("fake", "real") for n in (1, 11)
    ]
    for label, heading, text in expected:
        save(
            f"news/{body.format(label.title(), text[-2:].strip())}",
            text.replace("\n", "\r\n").encode(encoding),
        )
        save(f"news/{title.format(label.title(), heading[-2:].strip())}", heading)
    save("news/README.txt", "About the data")
    corpus = read_corpus(tmp_path / "news")
    assert rows(corpus, "label", "title", "body") == expected
    assert corpus.originals()["source_file"][0].as_py() == "Fake/1.txt"
    assert (
        read_corpus(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "news")).table == corpus.table
    )


@pytest.mark.parametrize(
    "metadata",
    [
        "Ana\nhttps://quill.example/1\npolitica\n13/12/2017 18h30\n211",
        "Date: 2017-12-13\nSite: quill.example",
    ],
)
def test_a_twin_folder_of_metadata_gives_the_site_and_date(metadata, save, tmp_path):
    for label in ("fake", "true"):
        save(f"{label}/1.txt", label)
        save(f"{label}-meta-information/1-meta.txt", metadata)
    assert rows(read_corpus(tmp_path), "label", "body", "site", "date") == [
        (label, label, "quill.example", "2017-12-13") for label in ("fake", "true")
    ]


def test_folders_of_unknown_names_are_classes_only_on_request(save, tmp_path):
    save("left/1.txt", "x")
    save("right/1.txt", "y")
    with pytest.raises(InputError, match=r"columns\.label\) folder_name"):
        read_corpus(tmp_path)
    assert read_corpus(tmp_path, {"label": "folder_name"}).classes == ["left", "right"]


def test_a_list_of_headlines_is_not_taken_for_one_article(save, tmp_path):
    for label in ("Fake", "True"):
        save(f"{label}.txt", "one\ntwo\n")
    with pytest.raises(InputError, match="each text file is one article"):
        read_corpus(tmp_path)


LONG = "word, " * 60 + "end"
TO_PREDICT = [
    ("A claim, a source\n\nOne.\nTwo.\n", [("A claim, a source", "One.\nTwo.")]),
    ("[Video] Only a title", [("[Video] Only a title", "")]),
    (f"{LONG}\nMore.", [("", f"{LONG}\nMore.")]),
    ("title\ttext\na\tb\nc\td\n", [("a", "b"), ("c", "d")]),
    ("id,headline\n1,a\n", [("a", "")]),
    ("title\na\nb\n", [("a", ""), ("b", "")]),
]


@pytest.mark.parametrize(("content", "expected"), TO_PREDICT)
def test_a_text_file_to_predict_on_is_one_article_or_a_table(content, expected, save):
    corpus = load_corpus(save("story.txt", content), ReadOptions(), labelled=False)
    assert rows(corpus, "title", "body") == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        *((text.encode(), expected) for text, expected in TO_PREDICT),
        (b'{"title": "a"}\n{"title": "b"}', [("a", ""), ("b", "")]),
        (pd.DataFrame({"title": ["a"]}).to_parquet(), [("a", "")]),
    ],
    ids=range(len(TO_PREDICT) + 2),
)
def test_standard_input_is_read_like_a_file_and_more_than_once(content, expected, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for _ in range(2):
        assert rows(load_corpus("-", ReadOptions(), labelled=False), "title", "body") == expected


@pytest.fixture
def semeval(save):
    def write(
        name="training-byarticle", body="<p>One <a href='x'>link</a> &amp; more.</p><p>Two.</p>", top=""
    ):
        save(
            f"ground-truth-{name}-20181122.xml",
            f'<articles><article id="2" hyperpartisan="false" bias="least" url="http://otter.example/"/>'
            f'<article id="1" hyperpartisan="true" bias="left" url="http://{name}.example/1"/></articles>',
        )
        return save(
            f"articles-{name}-20181122.xml",
            f'<?xml version="1.0"?>{top}<articles><article id="1" published-at="2018-01-02" title="{name}">{body}'
            f'</article>\n<article id="2" title="Undated {name}">Bare</article></articles>',
        )

    return write


def test_semeval_joins_articles_to_their_own_ground_truth(semeval, tmp_path):
    for name in ("training-byarticle", "training-bypublisher", "validation-bypublisher"):
        articles = semeval(name)
    with pytest.raises(InputError, match="one of: byarticle, bypublisher"):
        read_corpus(tmp_path)
    assert rows(read_corpus(tmp_path, subset="byarticle"), "id", "body", "site", "date", "label") == [
        ("1", "One link & more.\nTwo.", "training-byarticle.example", "2018-01-02", "true"),
        ("2", "Bare", "otter.example", "None", "false"),
    ]
    by_publisher = read_corpus(tmp_path, {"label": "bias"}, subset="bypublisher")
    assert ("left", "validation-bypublisher.example", "val") in rows(by_publisher, "label", "site", "part")
    with pytest.raises(InputError, match="ground-truth"):
        read_corpus(articles)


@pytest.mark.parametrize(
    ("top", "body", "message"),
    [
        ('<!DOCTYPE articles [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>', "&b;", "never expanded"),
        ('<!DOCTYPE articles [<!ENTITY a SYSTEM "other.txt">]>', "&a;", "never expanded"),
        ("", "<p>open", "cannot be read as XML: mismatched tag: line 1"),
        ("", "x" * (18 << 20), "limit of 16 MB"),
        ("", "<p>" * 1000, "more than 100 deep"),
    ],
    ids=["entities", "another file", "broken", "long", "deep"],
)
def test_bad_xml_is_refused_with_its_cause(top, body, message, semeval):
    with pytest.raises(InputError, match=message):
        read_corpus(semeval(top=top, body=body).parent)
