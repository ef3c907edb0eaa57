import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.text.boilerplate import find_boilerplate, passage_pattern
from lightning_unreliable.text.self_naming import find_self_naming, name_pattern

FOOTER = "Don't miss our newsletter: sign up TODAY"
COOKIES = "We use cookies to give you the best experience on our site, and to measure it"


def articles(insert, sites=("alpha.com", "beta.com", "gamma.com", "delta.com")):
    """Twenty articles a site, with `insert(site, number)` in the middle of random words and no full stop."""
    rng = random.Random(0)

    def prose(length):
        return " ".join(f"w{rng.randrange(3000)}" for _ in range(length))

    return pa.Table.from_pylist(
        [
            {
                "id": f"{site}{n}",
                "site": site,
                "title": prose(6),
                "body": f"{prose(30)} {insert(site, n)} {prose(9)}",
            }
            for site in sites
            for n in range(20)
        ]
    )


def test_a_footer_is_found_whole_with_its_site_and_share():
    table = articles(lambda site, n: FOOTER if site == "beta.com" and n % 2 else "")
    (found,) = find_boilerplate(table)
    assert (found.site, found.share) == ("beta.com", 0.5)
    assert found.passages == {"don t miss our newsletter sign up today": 0.5}
    assert find_boilerplate(table.take(np.arange(len(table))[::-1])) == [found]


def test_a_passages_pattern_finds_it_as_written():
    assert passage_pattern("don t miss our newsletter sign up today").search(f"End. {FOOTER}!")[0] == FOOTER
    assert not passage_pattern("read the full story").search("Spread the full story")


def test_a_long_notice_counts_on_every_site_but_a_common_phrase_on_none():
    assert len(find_boilerplate(articles(lambda site, n: COOKIES))) == 4
    assert find_boilerplate(articles(lambda site, n: "the Centers for Disease Control")) == []


def test_a_passage_that_a_site_seldom_repeats_is_no_boilerplate():
    assert find_boilerplate(articles(lambda site, n: COOKIES if n < 4 else "")) == []


def test_the_detectors_learn_only_from_the_given_rows():
    table = articles(lambda site, n: f"{COOKIES} at {site}")
    rows = np.flatnonzero(pc.not_equal(table["site"], "alpha.com"))
    others = {"beta.com", "gamma.com", "delta.com"}
    assert {found.site for found in find_boilerplate(table, rows)} == others
    assert {found.site for found in find_self_naming(table, {}, rows)} == others


def test_articles_without_sites_or_words_have_no_house_style():
    for site, body in ((None, COOKIES), ("alpha.com", "")):
        columns = {"id": list("abcdef"), "title": [""] * 6, "body": [body] * 6}
        table = pa.table(columns | {"site": pa.array([site] * 6, pa.string())})
        assert (find_boilerplate(table), find_self_naming(table, {})) == ([], [])


@pytest.mark.parametrize(
    ("site", "domain", "written"),
    [
        ("foxnews.com", None, "Fox News"),
        ("thenewyorktimes", None, "New York Times"),
        ("chicagosuntimes", None, "Chicago Sun-Times"),
        ("nationalpublicradio", "npr.org", "NPR"),
        ("elpais", None, "EL PAÍS"),
        ("lecafe.fr", None, "Le Café"),
        ("人民日报", None, "人民日报"),
    ],
)
def test_a_name_is_found_however_it_is_spelled(site, domain, written):
    table = articles(lambda own, n: f"told {written}." if own == site and n < 15 else "", (site, "other.com"))
    (found,) = find_self_naming(table, {site: domain} if domain else {})
    assert (found.site, found.share, found.share_elsewhere) == (site, 0.75, 0)
    assert re.search(name_pattern(site, domain), f"He told {written}.")[0] == written


def test_a_name_that_every_site_uses_as_a_word_gives_nothing_away():
    assert find_self_naming(articles(lambda site, n: "many people", ("people.com", "other.com")), {}) == []


def test_a_topic_that_one_site_often_mentions_is_no_boilerplate():
    def topic(site, n):
        after = " ".join(f"x{n}y{i}" for i in range(30))
        return f"the Los Angeles county board {after}" if site == "beta.com" and n < 8 else ""

    assert find_boilerplate(articles(topic)) == []


def test_a_sites_topic_and_wording_are_neither_its_name_nor_its_boilerplate():
    frame = generate(articles=300, sites=6, style=0, syndicated=0).to_pandas()
    own = frame.site == frame.site[0]
    frame.loc[own, "site"] = "foreignpolicy.com"
    numbers, actors = frame.id.str[-3:], frame.body.str.extract(r"\d (\w+)")[0]
    frame.loc[own, "body"] += " " + numbers + " asked the foreign policy fund of " + actors + " " + numbers
    assert [own.site for own in find_self_naming(pa.Table.from_pandas(frame), {})] == ["foreignpolicy.com"]
    frame.loc[frame.index[~own][:10], "body"] += " It is foreign policy."
    table = pa.Table.from_pandas(frame)
    assert find_self_naming(table, {}) == []
    assert find_boilerplate(table) == []
