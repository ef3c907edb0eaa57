import numpy as np
import pyarrow as pa
import pytest

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.text import junk

STORY = "The council met on Monday and approved the new bridge. " * 40


def kinds(rows):
    titles, bodies, sites = map(list, zip(*rows, strict=True))
    table = pa.table({"title": titles, "body": bodies, "site": pa.array(sites, pa.string())})
    return set(junk.find_junk(table))


@pytest.mark.parametrize(
    ("title", "body", "kind"),
    [
        ("Attention Required! | Cloudflare", "One more step", junk.ERROR_PAGE),
        ("Page not found - The Alder Post", STORY, junk.ERROR_PAGE),
        ("403 Forbidden", "", junk.ERROR_PAGE),
        ("Council approves the bridge", "Please enable cookies. Your IP: 192.0.2.7", junk.ERROR_BODY),
        ("Council approves the bridge", "The page you are looking for doesn't exist.", junk.ERROR_BODY),
        ("Access denied to aid convoy", "Access denied to the convoy, the agency said.", ""),
        ("Missing hiker not found", "The search goes on.", ""),
        ("404 jobs to go at the mill", "", ""),
        ("Council approves the bridge", f"Please enable JavaScript to see the video. {STORY}", ""),
    ],
)
def test_an_error_page_is_junk_and_a_story_in_the_same_words_is_not(title, body, kind):
    assert kinds([(title, body, "a")]) == {kind}


def test_one_body_under_many_titles_is_junk_on_one_site_and_a_reprint_on_many():
    assert kinds([(f"Headline {n}", STORY, "a") for n in range(5)]) == {junk.WRONG_BODY}
    assert kinds([(f"Headline {n}", STORY, None) for n in range(5)]) == {junk.WRONG_BODY}
    assert kinds([(f"Headline {n}", STORY, f"site {n}") for n in range(5)]) == {""}


def test_a_page_saved_many_times_is_junk_only_without_a_headline():
    assert kinds([("Alder Post", "Need help? Call us.", "a")] * 5) == {junk.REPEATED_PAGE}
    assert kinds([("Council approves the new bridge", "It opens in May.", "a")] * 5) == {""}
    assert kinds([("", "", "a")] * 5) == {""}


def test_the_warning_counts_the_junk_of_a_part_and_gives_the_command():
    frame = generate(articles=300).to_pandas()[["id", "title", "body", "site", "label"]]
    frame.loc[:2, "title"] = "Robot Check"
    corpus = read_corpus(frame)
    assert junk.junk_share(corpus, np.arange(100)) == 0.03
    assert junk.junk_warning(corpus, np.arange(300), "test") is None
    warning = junk.junk_warning(corpus, np.arange(100), "test", "my news.csv")
    assert warning.startswith("3 of the 100 test articles (3.0%)")
    assert warning.endswith("them: lightning-unreliable clean 'my news.csv' --out cleaned")
