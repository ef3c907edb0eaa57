"""The counts that the corpora's own descriptions give."""

import pytest

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.cells import count

# path: articles, left out, sites, undated, and the counts of some labels. None is not published.
COUNTS = {
    "recovery": (2031, 0, 55, 15, {"reliable": 1364, "unreliable": 667}),
    "allsides": (37554, 0, None, 4407 + 3, {}),
    "fakenewsnet/crawl.tar.xz": (17334 - 86, 86, None, None, {}),
    "fakenewsnet/csv": (5779, 0, None, 5779, {}),
    "fakeddit": (29989, 0, 21, 0, {"reliable": 11981}),
    "nela-gt-2020": (36, 529 - 36, None, 0, {"reliable": 25, "unreliable": 11}),
    "tables/FA-KES-Dataset.csv": (804, 0, 15, 0, {"1": 427}),
    "tables/spanish": (1543, 0, None, 1543, {"false": 0}),
    "tables/news_sample.csv": (250 - 12, 12, None, 250 - 12, {}),
    "tables/liar/test.tsv": (1283, 0, 0, 1283, {}),
}


@pytest.mark.parametrize("path", COUNTS)
def test_each_download_is_read_with_no_options(path, real_data):
    articles, left_out, sites, undated, labels = COUNTS[path]
    corpus = read_corpus(real_data / path)
    assert len(corpus) == len(corpus.table["id"].unique()) == articles
    assert sum(sum(counts.values()) for counts in corpus.left_out.values()) == left_out
    assert sites in (None, len(corpus.table["site"].unique().drop_null()))
    assert undated in (None, corpus.table["date"].null_count)
    assert {label: count(corpus.table["label"]).get(label, 0) for label in labels} == labels
    assert corpus.ambiguous_date is None


def test_recovery_and_allsides_share_sites_only_by_domain(real_data):
    first, second = (read_corpus(real_data / path).domains for path in ("recovery", "allsides"))
    assert not first.keys() & second.keys()
    assert len(set(first.values()) & set(second.values())) == 24


def test_mbfc_labels_most_of_allsides(real_data):
    corpus = read_corpus(real_data / "allsides", site_labels=real_data / "site-labels/mbfc.csv")
    assert corpus.classes == ["mixed", "reliable", "unreliable"]
    assert len(corpus) + sum(counts["unlabelled"] for counts in corpus.left_out.values()) == 37554
    assert "bloomberg.com" in corpus.unlabelled_sites  # rated twice, as mixed and as reliable
