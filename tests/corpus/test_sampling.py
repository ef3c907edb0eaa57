import pytest

from lightning_unreliable import read_corpus
from lightning_unreliable.corpus import ReadOptions, load_corpus
from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.errors import InputError


@pytest.fixture(scope="module")
def articles():
    frame = generate(articles=400, sites=20).to_pandas()[["id", "title", "body", "site", "label"]]
    frame.loc[:29, "site"] = None
    return frame


@pytest.mark.parametrize("limit", [1, 15, 1000])
def test_each_site_is_cut_to_the_limit_and_the_rest_is_counted(articles, limit):
    corpus = read_corpus(articles, per_site=limit)
    sites = corpus.table["site"].to_pandas()
    assert sorted(sites.value_counts()) == sorted(articles["site"].value_counts().clip(upper=limit))
    assert sites.isna().sum() == 30
    assert sum(sum(own.values()) for own in corpus.left_out.values()) == 400 - len(corpus)
    read = corpus.table.to_pandas().set_index("id")
    assert read["body"].equals(articles.set_index("id")["body"][read.index])


def test_the_sample_depends_on_neither_order_nor_labels_and_grows_with_the_limit(articles):
    def ids(frame, limit, labelled=True):
        return set(load_corpus(frame, ReadOptions(per_site=limit), labelled=labelled).table["id"].to_pylist())

    assert ids(articles, 5) == ids(articles[::-1], 5) == ids(articles.drop(columns="label"), 5, False)
    assert ids(articles, 5) < ids(articles, 6)
    assert read_corpus(articles, per_site=1000).fingerprint == read_corpus(articles).fingerprint


def test_articles_without_a_label_do_not_use_up_the_sample(articles):
    holed = articles.assign(label=articles["label"].where(articles.index % 2 == 0))
    expected = holed.dropna()["site"].value_counts().clip(upper=4)
    assert sorted(read_corpus(holed, per_site=4).table["site"].to_pandas().value_counts()) == sorted(expected)


@pytest.mark.parametrize("limit", [0, -1, 2.5, True])
def test_a_limit_that_is_no_count_is_refused(limit):
    with pytest.raises(InputError, match="per_site"):
        read_corpus("demo", per_site=limit)
