"""Files that can be read in a plausible but wrong way."""

import json

import numpy as np
import pandas as pd
import pytest

from lightning_unreliable import InputError
from lightning_unreliable.corpus import ReadOptions, load_corpus, read_corpus
from lightning_unreliable.corpus.cells import count


def values(corpus, column):
    return corpus.table[column].to_pylist()


NESTED = {
    "title": {"rendered": 'It\'s "news"'},
    "body": ["One, two.", "It's three."],
    "source": {"id": None, "name": "Quill Post"},
    "date": {"$date": {"$numberLong": "1500000000000"}},
    "label": ["Fake"],
}
WRITERS = {
    "news.jsonl": lambda path: path.write_text(json.dumps(NESTED) + "\n" + json.dumps(NESTED)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"status": "ok", "articles": [NESTED]})),
    "python.csv": lambda path: pd.DataFrame([NESTED]).to_csv(path),
    "numpy.csv": lambda path: pd.DataFrame([NESTED | {"body": np.array(NESTED["body"])}]).to_csv(path),
    "news.parquet": lambda path: pd.DataFrame([NESTED]).to_parquet(path),
    "frame": lambda path: pd.DataFrame([NESTED | {"body": np.array(NESTED["body"])}]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_nested_cells_give_their_plain_values_in_every_format(name, tmp_path):
    frame = WRITERS[name](tmp_path / name)
    row = read_corpus(frame if name == "frame" else tmp_path / name).table.to_pylist()[0]
    assert [str(row[column]) for column in ("title", "body", "site", "date", "label")] == [
        'It\'s "news"',
        "One, two.\nIt's three.",
        "quillpost",
        "2017-07-14",
        "fake",
    ]


def test_an_object_without_an_evident_value_is_a_question(save):
    path = save("news.json", json.dumps([{"title": "x", "label": "a", "source": {"n": 7, "paper": "Quill"}}]))
    with pytest.raises(InputError, match=r"columns\.site .* source\.KEY"):
        read_corpus(path)
    assert values(read_corpus(path, {"site": "source.paper"}), "site") == ["quill"]


def test_text_that_only_looks_nested_stays_as_it_is():
    titles = ["[Video] x", '["Quoted"] start', "{'open", '{"error": 404, "code": 1}', "[1]", "plain"]
    assert values(read_corpus(pd.DataFrame({"title": titles, "label": "a"})), "title") == titles


@pytest.mark.parametrize("cell", ["", "N/A", "#REF!", "https://web.archive.org", "goo.gl"])
def test_a_site_cell_that_names_no_outlet_yields_to_the_url(cell, save):
    path = save(
        "news.csv", f"title,source,url,label\nx,Quill,http://qp.example/1,a\ny,{cell},qp.example/2,a\n"
    )
    corpus = read_corpus(path)
    assert values(corpus, "site") == ["quill", "qp.example"]
    assert corpus.outlets == {"quill": "qp.example", "qp.example": "qp.example"}
    assert "qp.example = quill (the domain qp.example)" in corpus.summary()
    parted = read_corpus(path, outlets={"quill": None})
    assert len(set(parted.outlets.values())) == 2
    assert (parted.fingerprint, parted.table) == (corpus.fingerprint, corpus.table)
    assert values(read_corpus(path, {"site": ""}), "site") == [None, None]


@pytest.mark.parametrize("cell", ["#N/A", "None", "<NA>", "#DIV/0!", "#NAME?", "#WERT!", "Err:502"])
def test_what_a_program_writes_for_a_missing_value_is_no_class(cell, save):
    path = save("news.csv", f"title,label\nx,none\ny,#1\nz,{cell}\n")
    corpus = read_corpus(path)
    assert (corpus.classes, corpus.left_out) == (["#1", "none"], {"no label": {"unlabelled": 1}})
    assert values(read_corpus(path, label_map={cell: "kept"}), "label")[-1] == "kept"


@pytest.mark.parametrize(
    ("weak", "rival"),
    [("type", "label_bias"), ("category", "is_fake"), ("category", "type"), ("rating", "Truth")],
)
def test_a_weak_guess_at_the_label_is_a_question(weak, rival, save):
    path = save("news.csv", f"text,{weak},{rival}\nx,left,yes\n")
    with pytest.raises(InputError, match=rf"{weak}, or in {rival}\. Name it with columns\.label"):
        read_corpus(path)
    assert read_corpus(path, {"label": rival}).classes == ["yes"]
    assert len(load_corpus(path, ReadOptions(), labelled=False)) == 1


def test_a_topic_of_one_file_is_not_the_label_of_another(save, tmp_path):
    save("train.csv", "title,category,label\nx,sport,a\n")
    save("test.csv", "title,category\ny,sport\n")
    with pytest.raises(InputError, match=r"test\.csv has no labels but perhaps its column category"):
        read_corpus(tmp_path)
    assert read_corpus(tmp_path, {"label": "label"}).classes == ["a"]


@pytest.mark.parametrize(
    "labels",
    [
        {"credible.csv": "credible", "not_credible.csv": "not credible", "satire.csv": "satire"},
        {"FakeNews.csv": "fake", "NonFakeNews.csv": "non fake"},
        {"true.csv": "true", "mostly-true.csv": "mostly true", "half-true.csv": "half true"},
        {"Fake/a/1.csv": "fake", "Real/a/1.csv": "real", "Misleading/a/1.csv": "misleading"},
        {"train/fake/1.csv": "fake", "train/real/1.csv": "real", "train/rumour/1.csv": "rumour"},
        {"Fake.csv": "fake", "True.csv": "true", "test.csv": None},
        {"fake/1.csv": "fake", "real/1.csv": "real", "unlabeled/1.csv": None},
    ],
    ids=lambda labels: list(labels)[-1],
)
def test_names_give_each_file_its_own_class_or_none(labels, save, tmp_path):
    for name in labels:
        save(name, f"title\nfrom {name}\n")
    corpus = read_corpus(tmp_path)
    found = dict(zip(values(corpus, "title"), values(corpus, "label"), strict=True))
    assert found == {f"from {name}": label for name, label in labels.items() if label}
    assert ("in a file without labels" in corpus.left_out) == (None in labels.values())


def test_a_file_of_an_unknown_class_is_a_question(save, tmp_path):
    for name in ("fake", "true", "scraped"):
        save(f"{name}.csv", f"title\nfrom {name}\n")
    with pytest.raises(InputError, match=r"scraped\.csv .* no known class.* file_name"):
        read_corpus(tmp_path)


ROWS = pd.DataFrame({"title": [f"story {at}" for at in range(20)], "label": ["fake", "real"] * 10})


@pytest.mark.parametrize(
    ("files", "parts"),
    [
        ({"all": ROWS, "train": ROWS[:15], "test": ROWS[15:]}, {"train": 15, "test": 5}),
        ({"all": ROWS, "train": ROWS[:12], "test": ROWS[15:]}, {"train": 12, "test": 5, None: 3}),
        ({"all": ROWS.assign(id=range(20)), "train": ROWS[:15], "test": ROWS[15:]}, {"train": 15, "test": 5}),
        ({"all": ROWS.assign(label=[1, 0] * 10), "fake": ROWS[::2], "real": ROWS[1::2]}, None),
    ],
    ids=["whole", "a part is missing", "numbered anew", "labelled anew"],
)
def test_a_corpus_beside_its_own_pieces_is_read_once(files, parts, tmp_path):
    for name, rows in files.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    corpus = read_corpus(tmp_path)
    assert (sorted(values(corpus, "title")), corpus.classes) == (sorted(ROWS.title), ["fake", "real"])
    assert parts is None or count(corpus.table["part"]) == parts


def test_a_leak_between_parts_stays_in_sight(tmp_path):
    for name, rows in {"train": ROWS, "dev": ROWS[:8], "test": ROWS[8:]}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    assert count(read_corpus(tmp_path).table["part"]) == {"train": 20, "val": 8, "test": 12}


@pytest.mark.parametrize(("undated", "told"), [([0, 2, 4, 6, 1], True), ([0, 2, 4, 1, 3], False)])
def test_missing_dates_that_fall_in_one_class_are_told(undated, told):
    corpus = read_corpus(ROWS.assign(date=["" if at in undated else "2020-01-01" for at in range(20)]))
    assert ("without a date are fake" in corpus.summary()) == told


def test_a_column_that_may_hold_dates_is_offered(save):
    path = save("news.csv", "title,seendate,label\nx,20250101T170000Z,a\n")
    assert "--data.columns.date can name one: seendate" in read_corpus(path).summary()
    assert str(values(read_corpus(path, {"date": "seendate"}), "date")[0]) == "2025-01-01"


def test_a_class_folder_outranks_the_words_of_a_headline(save, tmp_path):
    headlines = {
        "Fake news": ["Shocking but true", "Covid test has a microchip"],
        "Real news": ["Facebook fights fake news", "Train derails"],
    }
    for folder, own in headlines.items():
        for headline in own:
            save(f"{folder}/{headline}.txt", folder)
    corpus = read_corpus(tmp_path)
    assert values(corpus, "label") == [body[:4].lower() for body in values(corpus, "body")]
    assert "part" not in corpus.table.column_names


def test_a_class_folder_outranks_the_name_of_a_site(save, tmp_path):
    for name in ("unreliable/true_pundit", "unreliable/quill", "reliable/RealClearPolitics"):
        save(f"{name}.csv", f"title\n{name}\n")
    corpus = read_corpus(tmp_path)
    assert values(corpus, "label") == [title.split("/")[0] for title in values(corpus, "title")]


@pytest.mark.parametrize("ending", ["csv", "txt"])
def test_files_that_all_name_their_class_and_part_outrank_their_folder(save, tmp_path, ending):
    for folder, part in (("train", "train"), ("train", "val"), ("FakeNewsData", "test")):
        for label in ("fake", "real"):
            save(f"{folder}/{label}_{part}.{ending}", f"body\n{label} {part}")
    table = read_corpus(tmp_path).table.to_pandas()
    assert list(table.label + " " + table.part) == list(table.body.str.removeprefix("body\n"))


def test_an_article_that_lists_its_images_and_authors_is_still_the_article(save, tmp_path):
    lists = {
        "images": [{"url": "https://ap.org/1", "title": "A photo", "source": "AP"}],
        "authors": [{"name": "Ann"}],
    }
    for label in ("fake", "real"):
        save(f"{label}/1.json", json.dumps({"title": label, "text": "Words"} | lists))
    pd.DataFrame({"vector": [0.5]}).to_feather(tmp_path / "vectors.feather")
    assert values(read_corpus(tmp_path), "title") == ["fake", "real"]


def test_a_board_is_a_site_though_its_name_starts_with_a_slash(save):
    assert values(read_corpus(save("news.csv", "title,source,label\na,/pol/,x\n")), "site") == ["pol"]


def test_a_site_with_headline_in_its_name_keeps_its_bodies(save, tmp_path):
    for folder in ("fake/Daily Headlines", "fake/Quill", "real/Alder"):
        save(f"{folder}/1.txt", folder)
    assert set(values(read_corpus(tmp_path), "title")) == {""}


def labelled_sites(save, articles, ratings, **options):
    ratings = save("ratings.csv", "site,label\n" + "".join(f"{row}\n" for row in ratings))
    path = save(
        "news.csv", pd.DataFrame(articles).assign(title=lambda frame: frame.index).to_csv(index=False)
    )
    corpus = read_corpus(path, site_labels=ratings, **options)
    return list(zip(values(corpus, "site"), values(corpus, "label"), strict=True))


def test_a_site_takes_no_rating_from_a_platform_or_from_a_few_of_its_links(save):
    links = {"Moon Hoax": "msn", "MSN News": "msn", "NYT": "nytimes"}
    articles = [{"source": name, "url": f"https://{host}.com/a"} for name, host in links.items()]
    articles += [
        {"source": "Digest", "url": f"https://{host}.com/b"} for host in ("nytimes", "nytimes", *"abcdef")
    ]
    found = labelled_sites(save, articles, ["msn.com,good", "nytimes.com,fine"])
    assert found == [("msnnews", "good"), ("nyt", "fine")]


def test_site_numbers_that_pandas_wrote_as_floats_keep_their_ratings(save):
    assert labelled_sites(save, {"source": [1, 10, None]}, ["1,good", "10,bad"]) == [
        ("1", "good"),
        ("10", "bad"),
    ]


def test_an_alias_of_a_section_renames_only_the_links_within_it(save):
    links = ["https://www.quill.com/a", "https://blogs.quill.com/b", "https://facebook.com/alder/1"]
    aliases = {"blogs.quill.com": "Ink", "facebook.com/alder": "alder.com", "facebook.com/elm": "elm.com"}
    ratings = ["quill.com,good", "Ink,bad", "alder.com,bad", "elm.com,good"]
    expected = [("quill.com", "good"), ("ink", "bad"), ("alder.com", "bad")]
    for sources in ({}, {"source": ""}, {"source": ["quill.com", "quill.com", ""]}):
        assert labelled_sites(save, {"url": links} | sources, ratings, site_aliases=aliases) == expected


def test_a_rating_of_a_query_labels_only_the_links_that_have_it(save):
    links = [f"https://quill.com/{rest}" for rest in ("?p=1&cat=7", "?cat=70", "news")]
    found = labelled_sites(save, {"url": links}, ["quill.com/?cat=7,satire", "quill.com/?utm_source=x,good"])
    assert [label for _, label in found] == ["satire", "good", "good"]


@pytest.mark.parametrize(
    ("link", "site"),
    [
        ("https://open.substack.com/pub/ann/p/x", "ann.substack.com"),
        ("https://ann.ghost.io/x", "ann.ghost.io"),
        ("/news/story", None),
        ("not available", None),
    ],
)
def test_a_link_makes_no_false_site(save, link, site):
    corpus = read_corpus(save("news.csv", f"title,url,label\na,{link},x\nb,https://quill.com/1,y\n"))
    assert values(corpus, "site") == [site, "quill.com"]


def test_outlets_can_be_joined_by_the_domains_of_named_sites(save):
    rows = "title,source,url,label\na,Fox 8,fox8.com,x\nb,WGN,wgntv.com,y\nc,Elm,elm.com,y\n"
    corpus = read_corpus(
        save("news.csv", rows), outlets={"fox8.com": "Nexstar", "wgntv.com": "Nexstar", "Elm": "Oak"}
    )
    assert corpus.outlets["fox8"] == corpus.outlets["wgn"] != corpus.outlets["elm"]
    assert "joined to no other site: Elm" in corpus.summary()


@pytest.mark.parametrize("first", ["2019", "2019/newsdata"])
def test_each_year_of_nela_has_the_labels_beside_its_own_path(save, tmp_path, first):
    for year, labels in {2019: "aggregated_label\nalder,2", 2020: "label\nelm,1"}.items():
        site = labels.split()[1].split(",")[0]
        article = {"source": site, "title": site, "content": "Text", "published_utc": 1_600_000_000}
        save(f"{year}/newsdata/{site}.json", json.dumps([article]))
        save(f"{year}/labels.csv", f"source,{labels}\n")
    corpus = read_corpus([tmp_path / first, tmp_path / "2020/newsdata"])
    assert values(corpus, "label") == ["unreliable", "unreliable"]
