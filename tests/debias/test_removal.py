import random
import re

import pyarrow as pa
import pytest

from lightning_unreliable import InputError, read_corpus
from lightning_unreliable.corpus import demo
from lightning_unreliable.debias import Cleaner, clean_texts, find_house_styles, without_house_style
from lightning_unreliable.splits import split_corpus
from lightning_unreliable.text.boilerplate import find_boilerplate
from lightning_unreliable.text.self_naming import find_self_naming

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


def rewritten(table, change):
    return pa.Table.from_pylist([row | change(row) for row in table.select(COLUMNS).to_pylist()])


@pytest.mark.parametrize("flatten", [str.lower, lambda text: re.sub(r"[^\w ]", "", text.lower())])
def test_text_without_capitals_or_punctuation_is_cleaned_too(articles, flatten):
    table = rewritten(articles, lambda row: {field: flatten(row[field]) for field in ("title", "body")})
    cleaned = texts(without_house_style(read_corpus(table)))
    for article in articles.to_pylist():
        own = cleaned[article["id"]]
        assert not any(word in own["title"] + own["body"] for word in article["site"].lower().split())
        assert own["title"].endswith(tuple(map(flatten, demo.ENDINGS[article["tone"]])))
        assert own["body"] == flatten(article["body"].partition(" Read more from")[0])


NOTICE = "this story is for members only so sign in or join us today to read the whole of it and much more"


@pytest.mark.parametrize(
    "ending",
    [
        lambda n: f"the post w{n} appeared first on our pages w{n}",
        lambda n: NOTICE if n % 2 else " ".join(NOTICE.split()[: 5 + n % 14]),
        lambda n: NOTICE + " get our daily letter by mail" * (n % 3 == 0),
        lambda n: "Schließen Sie ein Abo ab.",
    ],
    ids=["inside a sentence", "cut short", "continued", "sharp s"],
)
def test_what_the_detectors_report_in_short_bodies_is_gone_after_cleaning(ending):
    rng = random.Random(0)

    def prose(length):
        return " ".join(f"w{rng.randrange(9000)}" for _ in range(length))

    rows = [
        {"id": f"{site}{n}", "site": site, "title": prose(5), "body": prose(8), "label": site}
        for site in ("otterdaily.com", "quill.org", "kettle.net")
        for n in range(60)
    ]
    for n, row in enumerate(rows[:60]):
        row |= {"title": f"otter daily {row['title']}", "body": f"{row['body']} {ending(n)}"}
    corpus = read_corpus(pa.Table.from_pylist(rows))
    assert find_boilerplate(corpus.table)
    assert find_self_naming(corpus.table, {})
    cleaned = without_house_style(corpus).table
    assert (find_boilerplate(cleaned), find_self_naming(cleaned, {})) == ([], [])
    for row, body in zip(rows, cleaned["body"].to_pylist(), strict=True):
        assert body.split()[:8] == row["body"].split()[:8]
        assert not {"members", "appeared", "letter", "Abo"} & set(body.split())


@pytest.mark.parametrize("strategy", ["random", "site"])
def test_training_text_does_not_depend_on_the_other_parts(articles, strategy):
    table = rewritten(
        articles, lambda row: {"body": row["body"] + " Sign up for more." * row["id"].endswith("0")}
    )
    corpus = read_corpus(table)
    split = split_corpus(corpus, strategy)
    train = set(split.table(corpus, "train")["id"].to_pylist())
    other = read_corpus(
        rewritten(table, lambda row: {} if row["id"] in train else {"body": "Sign up for more."})
    )
    one, two = (texts(without_house_style(c, find_house_styles(c, split))) for c in (corpus, other))
    assert all(one[name] == two[name] for name in train)
    assert not any("|" in one[name]["title"] for name in one)


def test_articles_without_a_site_are_cleaned_as_with_it(articles, caplog):
    corpus = read_corpus(articles.select(COLUMNS))
    styles, expected = find_house_styles(corpus), without_house_style(corpus)
    assert texts(
        without_house_style(read_corpus(articles.select(COLUMNS).drop_columns("site")), styles)
    ) == texts(expected)
    assert "400 articles have no site" in caplog.text
    titles, bodies, sites = (articles[name].to_pylist() for name in ("title", "body", "site"))
    expected = expected.table["title"].to_pylist(), expected.table["body"].to_pylist()
    assert clean_texts(titles, bodies, None, styles) == expected
    assert clean_texts(titles, bodies, sites, {}) == expected
    with pytest.raises(InputError, match="one length"):
        clean_texts(titles, bodies[1:], None, styles)


def test_a_style_of_the_first_release_cleans_as_it_did():
    style = {"passages": ["appeared first on our pages"], "tags": [], "short_names": []}
    body = "the daily planet says it appeared first on our pages today"
    assert (
        clean_texts([""] * 2, [body] * 2, ["dailyplanet", "planet"], {"dailyplanet": style})[1] == [body] * 2
    )


def test_each_cut_is_listed_and_each_kind_can_be_kept():
    style = {"version": 2, "passages": ["share this story"], "tags": [" | Planet"], "short_names": []}
    title, body = (
        "Rain  fell",
        "He told Daily Planet at https://dailyplanet.com/a or a@b.org. Share this story!",
    )
    cleaned, edits = Cleaner("dailyplanet", None, style).edit(title, body)
    assert cleaned == {"title": title, "body": "He told at or ."}
    assert [edit.reason for edit in edits] == ["boilerplate", "link", "email address", "site name"]
    cleaned, edits = Cleaner("dailyplanet", None, style, remove=["site name"]).edit(title, body)
    assert cleaned["body"] == "He told at https://.com/a or a@b.org. Share this story!"
    assert edits == [("body", "Daily Planet", "site name"), ("body", "dailyplanet", "site name")]
