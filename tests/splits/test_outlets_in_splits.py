from itertools import combinations

import numpy as np
import pytest

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import leak_warning, load_split, save_split, shared_outlets, split_corpus
from tests.splits.test_strategies import articles, corpus_of, replaced, split_of


@pytest.fixture(scope="module")
def table():
    """Each outlet is written in three ways."""
    table = articles().drop_null()
    forms = np.resize(["{}.com", "{}.co.uk", "The {}"], len(table))
    return replaced(table, site=map(str.format, forms, table["site"].to_pylist(), strict=True))


def outlets(part):
    return set(part.site.str.extract(r"(outlet\d+)")[0])


@pytest.mark.parametrize("strategy", ["site", "site_time", "site_fold"])
@pytest.mark.parametrize("seed", range(3))
def test_an_outlet_stays_on_one_side_under_all_its_names(table, strategy, seed):
    split, parts = split_of(read_corpus(table), strategy, seed)
    for one, other in combinations(["train", "val", "test"], 2):
        assert outlets(parts[one]).isdisjoint(outlets(parts[other]))
    assert split.manifest["overlap"]["seen"]["sites"] == len(outlets(parts["seen"]))
    assert (shared_outlets(split.manifest), leak_warning(split.manifest)) == ({}, None)


def test_a_drawn_val_part_and_random_labels_go_by_outlet(table):
    given = ["test" if "1" in site else "train" for site in table["site"].to_pylist()]
    corpus = read_corpus(replaced(table, part=given))
    _, parts = split_of(corpus, "given")
    assert outlets(parts["val"]).isdisjoint(outlets(parts["train"]))
    labels = split_corpus(corpus, "random_label").manifest["details"]["site_labels"]
    assert all(labels[f"outlet{n}.com"] == labels[f"theoutlet{n}"] for n in range(36))


def test_a_stored_split_that_dealt_sites_is_said_to_leak(table):
    apart = read_corpus(table, outlets=dict.fromkeys(table["site"].to_pylist()))
    split, parts = split_of(apart, "site")
    assert leak_warning(split.manifest) is None
    del split.manifest["corpus"]["outlets"]
    leaked = parts["test"].site.str.extract(r"(outlet\d+)")[0].isin(outlets(parts["train"])).sum()
    assert sum(shared_outlets(split.manifest).values()) == leaked > 0
    assert leak_warning(split.manifest).startswith(f"{leaked} of the {len(parts['test'])} test articles")


@pytest.mark.parametrize("strategy", ["site", "time", "site_time"])
def test_copies_of_val_articles_leave_test_and_are_counted(strategy):
    table = articles().drop_null()
    corpus = read_corpus(replaced(table, title=(f"story{n // 2} word{n // 2}" for n in range(len(table)))))
    split, parts = split_of(corpus, strategy)
    assert set(parts["val"].title).isdisjoint(parts["test"].title)
    assert "copy of a val article" in split.manifest["left_out"]
    assert parts["test"].label.value_counts().nunique() == 1


def test_a_split_that_keeps_little_says_so_once_with_the_way_round(caplog):
    caplog.set_level("WARNING", "lightning_unreliable")
    split_corpus(corpus_of(), "site")
    assert not caplog.records
    table = articles()
    corpus = read_corpus(
        replaced(table, date=(d if n % 5 == 0 else None for n, d in enumerate(table["date"].to_pylist())))
    )
    for seed in range(2):
        split_corpus(corpus, "time", seed)
    (record,) = caplog.records
    assert all(words in record.message for words in ("of 2,400 articles", "no date", "site_fold"))
    split_of(corpus_of(size=1200), "time", val_from="2020-01-05", test_from="2020-03-01")
    assert "trains on only" in caplog.records[-1].message


def test_a_split_of_the_first_release_still_loads_where_only_some_sites_were_misread(tmp_path, caplog):
    table = articles().drop_null()
    misread = ["archive" if n % 9 == 0 else site for n, site in enumerate(table["site"].to_pylist())]
    before = read_corpus(replaced(table, site=misread))
    splits = (split_corpus(before, "site", seed) for seed in range(20))
    split = next(split for split in splits if "archive" in split.manifest["parts"]["train"]["sites"])
    save_split(split, before, tmp_path / "new")
    del split.manifest["corpus"]["outlets"]
    save_split(split, before, tmp_path / "old")
    loaded = load_split(tmp_path / "old", read_corpus(table))
    assert loaded.manifest == split.manifest
    assert all(np.array_equal(loaded.parts[name], rows) for name, rows in split.parts.items())
    assert "some sites differ" in caplog.text
    assert "in train under another name" in caplog.text
    retitled = replaced(table, site=misread, title=table["id"].to_pylist())
    for folder, other in (("new", table), ("old", retitled), ("old", table[1:])):
        with pytest.raises(InputError, match="earlier version misread"):
            load_split(tmp_path / folder, read_corpus(other))
