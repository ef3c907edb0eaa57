import json

import pytest

from lightning_unreliable import InputError
from lightning_unreliable.corpus import read_corpus

LINKS = {
    "news": "https://www.quill.example/news/1",
    "joke": "https://web.archive.org/web/2020/http://quill.example/jokes/1?x=2",
    "joker": "https://quill.example/jokester",
    "radio": "http://live.radio.quill.example/1",
    "otter": "https://m.otter.example/1",
}


@pytest.fixture
def labels(save):
    articles = save("news.csv", "title,url\n" + "".join(f"{title},{url}\n" for title, url in LINKS.items()))

    def read(name, content, **options):
        corpus = read_corpus(articles, site_labels=save(name, content), **options)
        return {row["title"]: row["label"] for row in corpus.table.to_pylist()}

    return read


def by_site(quill, otter):
    return dict.fromkeys(LINKS, quill) | {"otter": otter}


def test_a_section_or_subdomain_labels_only_the_articles_within_it(labels):
    parts = "domain,label\nquill.example/jokes/,satire\nRadio.quill.example,low\nwww.otter.example/index.html,high\n"
    own = {"joke": "satire", "radio": "low", "otter": "high"}
    assert labels("parts.csv", parts) == own
    assert labels("whole.csv", parts + "https://quill.example/,high\n") == by_site("high", "high") | own


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"quill.example": "a", "otter.example": "b"}),
        json.dumps({"quill.example": {"type": "a", "notes": ""}, "otter.example": {"type": "b"}}),
        '{"quill.example": {"type": "a"}, "otter.example": {"type": "b"}, "otter.example": {"type": "b"}}',
        json.dumps({"domain": {"0": "quill.example", "1": "otter.example"}, "label": {"0": "a", "1": "b"}}),
        json.dumps([{"domain": "quill.example", "label": "a"}, {"domain": "otter.example", "label": "b"}]),
    ],
)
def test_a_json_list_of_sites_can_be_keyed_by_them(content, labels):
    assert labels("sites.json", content) == by_site("a", "b")


def test_a_key_with_two_labels_gets_neither(labels):
    assert labels("s.json", '{"quill.example": "a", "quill.example": "b", "otter.example": "b"}') == {
        "otter": "b"
    }


def test_one_column_by_position_and_one_by_name(labels):
    content = ",type\nquill.example,a\notter.example,b\n"
    assert labels("sites.csv", content, site_labels_site=1, site_labels_label="type") == by_site("a", "b")


@pytest.mark.parametrize(("at_cut", "below"), [("0.6", "0.59"), ("0,6", "-0,1"), ("60.5 %", "5e-1")])
def test_scores_are_cut_into_classes_by_an_option(at_cut, below, labels):
    content = f"domain;score\nquill.example;{at_cut}\notter.example;{below}\nkettle.example;#N/A\n"
    with pytest.raises(InputError, match=r"scores from .* site_labels_cuts \(--data"):
        labels("scores.csv", content)
    assert labels("scores.csv", content, site_labels_cuts={"High": 0.6, "low": -1}) == by_site("High", "low")


@pytest.mark.parametrize(
    ("score", "cuts", "message"),
    [
        ("high", {"a": 0, "b": 1}, "holds high, which"),
        ("-1", {"a": 0, "b": 1}, "down to -1, below every class"),
        ("1", {"a": 0}, "two or more classes"),
        ("1", {"a": 0, "b": 0}, "a lowest score of its own"),
    ],
)
def test_cuts_that_do_not_fit_are_refused(score, cuts, message, labels):
    with pytest.raises(InputError, match=message):
        labels("scores.csv", f"domain,score\nquill.example,{score}\n", site_labels_cuts=cuts)
