import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable import InputError
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.sites import domain_of, domains_of, site_of

SITES = {
    "HTTPS://Money.CNN.com:443/a?b": "cnn.com",
    "www.bbc.co.uk/news": "bbc.co.uk",
    "https://web.archive.org/web/20190101id_/https:/www.cnn.com/a": "cnn.com",
    "www.abcnews.go.com": "abcnews.go.com",
    "http://www.quill.wordpress.com/": "quill.wordpress.com",
    "quill.substack.com": "quill.substack.com",
    "quill.blogspot.co.uk": "quill.blogspot.com",
    "medium.com/@quill/story": "medium.com/@quill",
    "wordpress.com": "wordpress.com",
    "http://192.0.2.1/a": "192.0.2.1",
    "Chicago Sun-Times": "chicagosuntimes",
    "St.Louis": "stlouis",
    "\u0420\u0418\u0410 \u00ab\u041c\u0438\u0440\u00bb": "\u0440\u0438\u0430\u043c\u0438\u0440",
    "\u0928\u0908 \u0926\u0941\u0928\u093f\u092f\u093e": "\u0928\u0908\u0926\u0941\u0928\u093f\u092f\u093e",
    " - ": None,
    "N/A": None,
    "http://feedproxy.google.com/~r/a": None,
}


@pytest.mark.parametrize("value", SITES)
def test_a_site_is_a_registered_domain_or_a_folded_name(value):
    assert site_of(value) == SITES[value]


def test_a_column_of_urls_gives_what_each_gives_alone():
    urls = [*SITES, "", "https://medium.com/@quill/story"]
    assert domains_of(pa.array(urls)).to_pylist() == list(map(domain_of, urls))


@given(st.one_of(st.text(), st.sampled_from(list(SITES))))
def test_a_site_is_its_own_site(value):
    site = site_of(value)
    assert site is None or site_of(site) == site


ARTICLES = """title,outlet,url
1,The Quill,http://quill.example/1
2,The Quill,http://quill.example/2
3,The Quill,http://wire.example/3
4,Kettle News,
5,Pebble Post,
6,Daily Otter,
7,,
8,blog.wordpress.com,
"""
RATINGS = """Source;Facts;Tone
https://www.quill.example/;High;calm
kettlenews;low;loud
Kettle News;high;loud
pebbleposts;low;calm
Daily Otter;low;loud
dailyotter;very low;loud
wordpress.com;low;loud
;low;loud
"""


@pytest.fixture
def join(save):
    paths = save("data/news.csv", ARTICLES), save("data/ratings.csv", RATINGS)
    return lambda **options: read_corpus(
        paths[0].parent, site_labels=paths[1], site_labels_label="facts", **options
    )


def labels(corpus):
    return {row["site"]: row["label"] for row in corpus.articles}


def test_labels_join_by_name_or_most_common_domain_and_the_rest_is_counted(join):
    corpus = join(label_map={"very low": "low"})
    assert labels(corpus) == {"thequill": "high", "dailyotter": "low"}
    assert corpus.table["title"].to_pylist() == ["1", "2", "3", "6"]
    assert corpus.domains == {"thequill": "quill.example"}
    assert corpus.left_out == {
        "no label for the site": {"unlabelled": 2},
        "no site to take a label from": {"unlabelled": 1},
        "two labels for the site": {"unlabelled": 1},
    }
    assert corpus.unlabelled_sites == ["blog.wordpress.com", "kettlenews", "pebblepost"]
    assert "pebblepost (near pebbleposts)" in corpus.summary()
    assert "two labels: kettlenews" in corpus.summary()


def test_aliases_merge_sites_and_join_labels(join):
    corpus = join(site_aliases={"Pebble Post": "pebbleposts", "blog.wordpress.com": "Pebble Post"})
    assert corpus.table["site"].to_pylist().count("pebbleposts") == 2
    assert labels(corpus)["pebbleposts"] == "low"


def test_aliases_in_a_circle_are_refused(join):
    with pytest.raises(InputError, match="circle"):
        join(site_aliases={"a": "b", "b": "a"})


def test_numbers_in_a_table_of_site_labels_are_given_no_meaning(save):
    ratings = save("ratings.csv", "source,label\nthequill,1\ndailyotter,2\n")
    assert read_corpus(save("news.csv", ARTICLES), site_labels=ratings).classes == ["1", "2"]
