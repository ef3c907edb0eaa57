import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import CountVectorizer

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.text import words
from lightning_unreliable.text.copies import copy_groups, group_copies


def prose(seed, length=120):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(length))


def edited(text, share, seed):
    rng = random.Random(seed)
    return " ".join(f"x{rng.randrange(5000)}" if rng.random() < share else word for word in text.split())


def groups_of(articles, threshold=0.8):
    titles, bodies = zip(*articles, strict=True)
    return group_copies(pa.table({"title": titles, "body": bodies}), threshold).tolist()


def together(groups):
    return np.triu(np.equal.outer(groups, groups), 1)


def assert_matches_brute_force(bodies, threshold):
    trigrams = CountVectorizer(
        tokenizer=words.normal_words, token_pattern=None, ngram_range=(3, 3), binary=True
    )
    sets = trigrams.fit_transform(bodies)
    shared = (sets @ sets.T).toarray()
    jaccard = shared / (np.add.outer(shared.diagonal(), shared.diagonal()) - shared)
    true = together(connected_components(jaccard >= threshold)[1])
    found = together(groups_of([("", body) for body in bodies], threshold))
    assert true.sum() >= 5
    assert (true & found).sum() / true.sum() >= 0.95
    assert not (found & ~true).any()


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.95])
def test_near_copies_match_brute_force_around_the_threshold(threshold):
    rate = (1 - threshold) / (1 + threshold) / 3  # the share of edited words that lands on the threshold
    originals = [prose(seed, 150) for seed in range(300)]
    assert_matches_brute_force(originals + [edited(t, rate, i) for i, t in enumerate(originals)], threshold)


def test_copies_are_found_under_a_footer_that_fills_most_of_every_article():
    footer, stories = prose("footer", 200), [prose(seed, 60) for seed in range(500)]
    stories += [edited(story, 0.06, seed) for seed, story in enumerate(stories[:100])]
    assert_matches_brute_force([f"{story} {footer}" for story in stories], 0.8)


def test_near_copies_match_brute_force_on_real_news(real_data):
    bodies = read_corpus(real_data / "recovery", {"label": "reliability"}).table["body"].to_pylist()
    assert_matches_brute_force(sorted({body[:2000] for body in bodies if len(body) > 300}), 0.8)


def test_case_spacing_punctuation_and_unicode_form_do_not_hide_a_copy():
    titles = [
        "Café fire, 2 hurt",
        "CAFE\u0301  \ufb01re: 2\xa0hurt!",
        "Cafe fire, 2 hurt",
        "Café fire, 3 hurt",
    ]
    assert groups_of([(title, "") for title in titles], 1.0) == [0, 0, 1, 2]


def test_a_threshold_of_one_leaves_out_near_copies():
    articles = [("", prose(0)), ("", f"{prose(0)} Reuters")]
    assert (groups_of(articles), groups_of(articles, 1.0)) == ([0, 0], [0, 1])


def test_a_reprint_under_another_headline_is_a_copy():
    assert groups_of([("Dam bursts", prose(0)), ("SHOCK: what they hide", prose(0))], 1.0) == [0, 0]


def test_a_short_notice_in_place_of_the_body_does_not_join_different_stories():
    assert groups_of([(prose(seed, 8), "Subscribe to read on.") for seed in range(3)]) == [0, 1, 2]


def test_a_headline_joins_articles_only_if_it_is_telling():
    def under(headline, count):
        return groups_of([(headline, prose(seed)) for seed in range(count)])

    assert under("Senate passes the flood relief bill", 2) == [0, 0]
    assert under("Editorial", 2) == [0, 1]
    assert under("Your morning briefing from our newsroom", 6) == list(range(6))


def test_a_story_that_many_sites_cut_to_their_own_lengths_is_one_group():
    story = prose(0, 900).split()
    reprints = [" ".join([f"Town{n}", *story[: int(900 * 0.7**n)]]) for n in range(8)]
    groups = groups_of([("Senate passes the flood relief bill", body) for body in [*reprints, prose(1)]])
    assert groups == [0] * 8 + [1]


def test_articles_without_words_are_not_copies_of_each_other():
    assert groups_of([("", ""), ("", ""), ("???", " "), ("!", "")]) == [0, 1, 2, 3]


def test_near_copies_are_found_in_a_script_without_spaces():
    rng = random.Random(0)
    one, other = ("".join(chr(0x4E00 + rng.randrange(2000)) for _ in range(200)) for _ in range(2))
    assert groups_of([("", one), ("", f"{one[:100]}的{one[100:]}"), ("", other)]) == [0, 0, 1]


@given(st.randoms(use_true_random=True), st.sampled_from([200, 5000, 1 << 20]))
def test_groups_depend_on_neither_row_order_nor_batches(rng, batch_bytes):
    articles = [(prose(n, n % 7), edited(prose(n % 6, n % 3 * 40), 0.03, n)) for n in range(30)]
    expected = np.array(groups_of(articles))
    order = rng.sample(range(30), 30)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(words, "BATCH_BYTES", batch_bytes)
        found = groups_of([articles[row] for row in order])
    assert np.array_equal(together(found), together(expected[order]))


def test_the_cache_serves_the_same_corpus_in_another_order_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path))
    rows = [{"id": str(n), "title": "News", "body": prose(n % 7), "label": "ab"[n % 2]} for n in range(20)]

    def check(rows):
        corpus = read_corpus(pa.Table.from_pylist(rows))
        stories = [int(number) % 7 for number in corpus.table["id"].to_pylist()]
        assert np.array_equal(together(copy_groups(corpus)), together(stories))

    check(rows)
    check(rows[::-1])
    (file,) = (tmp_path / "copies").glob("*.arrow")
    file.write_bytes(file.read_bytes()[:-20])
    check(rows)


@pytest.mark.parametrize("threshold", [0.1, 80, float("nan")])
def test_a_meaningless_threshold_is_refused(threshold):
    with pytest.raises(InputError, match=r"between 0\.5 and 1"):
        copy_groups(read_corpus("demo"), threshold)
