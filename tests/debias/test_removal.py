import pyarrow as pa
import pytest

from lightning_unreliable import read_corpus
from lightning_unreliable.corpus import demo
from lightning_unreliable.debias import find_house_styles, without_house_style
from lightning_unreliable.debias.removal import Cleaner

COLUMNS = ["id", "title", "body", "site", "label"]


@pytest.fixture(scope="module")
def articles():
    return demo.generate(seed=2, articles=400, sites=8)


def texts(corpus):
    return {row.pop("id"): row for row in corpus.table.select(["id", "title", "body"]).to_pylist()}


def test_the_planted_style_goes_and_the_true_signal_stays(articles):
    cleaned = texts(without_house_style(read_corpus(articles.select(COLUMNS))))
    for article in articles.to_pylist():
        own = cleaned[article["id"]]
        assert not any(word in own["title"] + own["body"] for word in article["site"].split())
        assert "every morning" not in own["body"]
        assert own["title"].endswith(tuple(demo.ENDINGS[article["tone"]]))
        assert own["body"] == article["body"].partition(" Read more from")[0]


def test_cleaning_depends_on_neither_labels_nor_row_order_nor_other_sites(articles):
    whole = texts(without_house_style(read_corpus(articles.select(COLUMNS))))
    site = articles.filter(pa.compute.field("site") == articles["site"][0]).sort_by([("id", "descending")])
    relabelled = site.select(COLUMNS[:-1]).append_column(
        "label", pa.array(["ab"[n % 2] for n in range(len(site))])
    )
    assert texts(without_house_style(read_corpus(relabelled))).items() <= whole.items()


def test_a_known_style_cleans_a_lone_article(articles):
    corpus = read_corpus(articles.select(COLUMNS))
    lone = read_corpus(articles.filter(articles["styled"]).select(COLUMNS)[:2])
    assert not texts(without_house_style(lone)).items() <= texts(without_house_style(corpus)).items()
    assert (
        texts(without_house_style(lone, find_house_styles(corpus))).items()
        <= texts(without_house_style(corpus)).items()
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("See https://a.example/x?y=1, or write to tips@a.example.", "See , or write to ."),
        ("By Jane Doe and Li Wei\nRain fell.", "Rain fell."),
        ("By Monday, Oslo was dry.", "By Monday, Oslo was dry."),
        ("Most people told People so.", "Most people told so."),
        ("They read more books. Read more.", "They read more books."),
    ],
)
def test_links_bylines_and_names_go_and_ordinary_words_stay(body, expected):
    clean = Cleaner("people", None, {"passages": ["read more"], "tags": [], "short_names": []})
    assert clean("", body)["body"] == expected
