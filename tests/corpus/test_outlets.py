import random
import time
from urllib.parse import quote

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable.corpus.outlets import (
    find_outlets,
    group_outlets,
    in_training,
    outlet_column,
    outlet_notes,
)
from lightning_unreliable.corpus.sites import domain_of, domains_of, site_of

STORY = "https://www.my-quill.co.uk/a?b=https://other.org"
LINKS = dict.fromkeys(
    [
        f"https://web.archive.org/web/20190101id_/{STORY}",
        f"archive.org/web/2019/https://archive.is/2018.01.02-0304/{STORY}",
        f"https://wayback.archive-it.org/12/2019/{STORY}",
        "https://www-my--quill-co-uk.cdn.ampproject.org/c/s/www.my-quill.co.uk/a",
        "https://www.google.co.in/amp/s/amp.my-quill.co.uk/a",
        "https://webcache.googleusercontent.com/search?q=cache:Ab1:my-quill.co.uk/a+&cd=1",
        "https://www-my--quill-co-uk.translate.goog/a?_x_tr_sl=en",
        f"https://www.google.com/url?sa=t&url={quote(STORY, safe='')}&usg=1",
        "https://www.google.com/url?q=https://my-quill.co.uk&sa=D",
        f"https://l.facebook.com/l.php?u={quote(STORY, safe='')}",
        f"https://href.li/?{STORY}",
    ],
    "my-quill.co.uk",
) | {
    "https://goo.gl/abc": None,
    "bit.ly": None,
    "https://web.archive.org": None,
    "https://archive.org/details/film.mov": None,
    "https://archive.ph/Ab1Cd": None,
    "https://news.google.com/articles/CBMi": None,
    "https://web.archive.org/web/2019/https://t.co/abc": None,
    "https://href.li/?" * 5000 + STORY: None,
    "https://www.facebook.com/quill/posts/1": "facebook.com",
    "https://google.com.quill.org/url?q=other.org": "quill.org",
    "https://www.xn--mnchen-3ya.de/a": "münchen.de",
    "MU\N{COMBINING DIAERESIS}NCHEN.de": "münchen.de",
    "xn--80aswg.xn--p1ai": "сайт.рф",
    "xn--.com": "xn--.com",
}


def test_a_link_gives_the_site_that_it_leads_to_or_none():
    assert {link[:200]: site_of(link) for link in LINKS} == {link[:200]: site for link, site in LINKS.items()}
    assert domains_of(pa.array(list(LINKS))).to_pylist() == list(map(domain_of, LINKS))


def groups(*arguments):
    return {outlet.sites for outlet in find_outlets(*arguments)}


@pytest.mark.parametrize(
    ("domains", "reason"),
    [
        ({"nyt": "nytimes.com", "thenewyorktimes": "nytimes.com"}, "the domain nytimes.com"),
        ({"nyti.ms": None, "nytimes.com": None}, "the domain nytimes.com"),
        ({"bbc.co.uk": None, "bbc.com": None}, "only the suffix differs"),
        ({"quill.org": None, "quill.wordpress.com": None}, "only the suffix differs"),
        ({"onion": None, "theonion.com": None}, "the same name"),
        ({"guardian": None, "theguardian": None}, "the same name"),
        ({"abcnews": None, "abcnews.go.com": None}, "the same name"),
        ({"news.com.au": None, "newscomau": None}, "the same name"),
        ({"elpais": None, "elpaís.es": None}, "the same name"),
    ],
)
def test_two_spellings_of_a_publisher_are_one_outlet_with_the_reason(domains, reason):
    (outlet,) = find_outlets(domains, domains)
    assert (outlet.sites, outlet.reasons) == (tuple(domains), (reason,))


@pytest.mark.parametrize(
    "domains",
    [
        {"pagea": "facebook.com", "pageb": "facebook.com", "facebook.com": None},
        {"medium.com/@ann": None, "medium.com/@bob": None, "medium.com": None},
        {"ann.substack.com": None, "bob.substack.com": None},
        {"192.0.2.1": None, "192.0.2.2": None},
        {"alder": "archive.org", "birch": "archive.org"},
        {"foxnews.com": None, "foxbusiness.com": None, "fox": None},
        {f"speaker{n}": "checker.org" for n in range(6)},
    ],
)
def test_strangers_stay_apart(domains):
    assert groups(domains, domains) == set()


def test_many_sections_of_one_outlet_are_no_platform():
    domains = {f"cnn{n}": "cnn.com" for n in range(20)}
    assert set(group_outlets(domains, domains).values()) == {"cnn0"}


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({"sun.ie": None}, {("sun", "sun.com")}),
        ({"Otter": "https://sun.com/"}, {("otter", "sun", "sun.com", "sun.ie")}),
        ({"sun.ie": None, "otter": "sun.ie"}, {("sun", "sun.com"), ("otter", "sun.ie")}),
        ({"otter": "owner", "quill": "owner"}, {("otter", "quill"), ("sun", "sun.com", "sun.ie")}),
        ({"otter": "quill", "quill": "otter"}, {("otter", "quill"), ("sun", "sun.com", "sun.ie")}),
        ({"sun.ie": "otter", "otter": "sun.ie", "sun": None, "sun.com": None}, {("otter", "sun.ie")}),
    ],
)
def test_a_user_parts_and_joins(choices, expected):
    assert groups(["sun", "sun.com", "sun.ie", "otter", "quill"], {}, choices) == expected


def test_a_user_can_say_that_a_domain_is_no_evidence_and_hears_of_a_misspelt_site():
    domains = {"ann": "host.org", "bob": "host.org"}
    assert groups(domains, domains, {"host.org": None}) == set()
    _, grouped, absent = outlet_notes(domains, domains, {"bobb": None})
    assert "ann = bob (the domain host.org)" in grouped
    assert absent.endswith("not in the corpus: bobb")


hosts = st.builds(
    "{}{}".format, st.sampled_from(["ant", "bee", "cat", "dog"]), st.sampled_from([".com", ".de"])
)
names = st.sampled_from(["ant", "theant", "bee", "cat", "elk", "fox"])


@given(st.dictionaries(names, st.none() | hosts), st.sets(hosts), st.randoms())
def test_outlets_are_the_closure_of_the_definition_in_any_order(domains, more, rng):
    sites = [*domains, *sorted(more)]
    stems = {
        site: {name.removeprefix("the")[:3] for name in (site, domains.get(site)) if name} for site in sites
    }
    for _ in sites:
        stems = {site: set().union(*(b for b in stems.values() if a & b)) for site, a in stems.items()}
    outlet = group_outlets(sites, domains)
    assert all((outlet[a] == outlet[b]) == (stems[a] == stems[b]) for a in sites for b in sites)
    assert find_outlets(rng.sample(sites, len(sites)), domains) == find_outlets(sites, domains)


def test_a_long_chain_of_sites_is_grouped_in_linear_time():
    sites = [f"site{n}" for n in range(5000)]
    domains = {site: f"site{n + 1}.com" for n, site in enumerate(sites)}
    random.Random(0).shuffle(sites)
    start = time.process_time()
    assert len(set(group_outlets(sites, domains).values())) == 1
    assert time.process_time() - start < 5


def test_a_column_of_sites_and_the_training_sites_use_the_same_groups():
    assert outlet_column(pa.array(["CNN", None, "cnn.com", "x"])).to_pylist() == [
        "cnn.com",
        None,
        "cnn.com",
        "x",
    ]
    training = {"quill": "quill.com", "otter.org": None}
    assert in_training(["thequill.co.uk", "otter", "new.com", "new"], {}, training) == [
        True,
        True,
        False,
        None,
    ]
    assert in_training(["quill.ie", "new.com"], {}, training, {"quill.ie": None, "new.com": "quill"}) == [
        False,
        True,
    ]
