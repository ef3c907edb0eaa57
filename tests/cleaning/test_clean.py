import json
import random
import shlex
import subprocess
import sys

import datasets
import pandas as pd
import pytest

from lightning_unreliable import InputError, audit_corpus, clean_corpus, read_corpus
from lightning_unreliable.audit import AuditOptions
from lightning_unreliable.cleaning import CleanOptions
from lightning_unreliable.cli import main
from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.splits import SplitOptions, split_corpus

FOOTER = " Support our journalism: become a member today and get the weekly letter."
MENDED = {"error_pages", "repeated_titles", "repeated_bodies", "copies", "conflicting_labels"}
MENDED |= {"boilerplate", "self_naming", "class_phrases", "class_formatting"}


def plain(articles=500):
    frame = generate(articles=articles, sites=12, style=0, syndicated=0).to_pandas()
    return frame[["id", "title", "body", "site", "url", "date", "label"]].drop_duplicates("title")


def faulty():
    """The corpus, the step that must remove each id, and the text that each article must end with."""
    frame = plain()
    wanted, largest = frame.set_index("id").body.copy(), frame.site.value_counts().index
    frame.loc[frame.site == largest[7], "body"] += FOOTER
    named = frame.site == largest[1]
    frame.loc[named, "body"] = frame.body.str.replace(" on ", f" ({largest[1].lower()}) on ", n=1)
    frame.loc[frame.label == "reliable", "body"] = "OSLO (Pinewire) - " + frame.body
    frame.loc[frame.label == "unreliable", "title"] = frame.title.str.replace(", ", " , ")

    rows = random.Random(0).sample(list(frame.index[frame.site != largest[2]]), 50)
    wrong = frame.index[frame.site == largest[2]][:6]
    frame.loc[wrong, "body"] = "Today in the Lantern. " * 90
    frame.loc[rows[:10], ["title", "body"]] = "Robot Check", "Type the characters you see."
    frame.loc[rows[10:20], "body"] = "Please enable cookies. Ray " + frame.id
    frame.loc[rows[20:30], "body"] = ""
    copies = frame.loc[rows[30:40]].assign(
        id=lambda own: "z" + own.id, title="Again", body=lambda own: own.body + " Ends"
    )
    copies["title"] += " " + copies.id
    torn = frame.loc[rows[40:]].assign(id=lambda own: "z" + own.id)
    torn["label"] = torn.label.map({"reliable": "unreliable", "unreliable": "reliable"})
    removed = dict.fromkeys(frame.id[[*wrong, *rows[:20]]], "junk") | dict.fromkeys(
        frame.id[rows[20:30]], "empty"
    )
    removed |= dict.fromkeys(copies.id, "copies")
    removed |= dict.fromkeys([*torn.id, *frame.id[rows[40:]]], "conflicting_labels")
    return pd.concat([frame, copies, torn], ignore_index=True), removed, wanted


def tables(folder):
    return [pd.read_parquet(folder / f"{name}.parquet") for name in ("articles", "changes")]


@pytest.fixture(scope="module")
def cleaned(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("clean"), faulty()[0]
    frame = frame.rename(columns={"body": "text", "label": "Label"}).assign(author="Someone", fold="mine")
    frame.to_csv(folder / "news.csv", index=False)
    written = (folder / "news.csv").read_bytes()
    done = clean_corpus(folder / "news.csv", folder / "out", label_map={"reliable": "Real"})
    assert (folder / "news.csv").read_bytes() == written
    return done


def test_exactly_the_planted_faults_are_removed_and_cut(cleaned):
    (articles, changes), (_, removed, wanted) = tables(cleaned.folder), faulty()
    assert changes[changes.action == "removed"].set_index("id").step.to_dict() == removed
    assert articles.set_index("id").body.to_dict() == wanted.drop(removed, errors="ignore").to_dict()
    assert articles.title.tolist() == plain().set_index("id").title[articles.id].tolist()
    copies = changes[changes.step == "copies"]
    assert ("z" + copies.copy_of == copies.id).all()
    assert set(changes[changes.reason == "dateline"].text) == {"OSLO (Pinewire) -"}


def test_each_article_and_change_joins_back_to_its_row_and_keeps_the_users_columns(cleaned):
    original, (articles, changes) = pd.read_csv(cleaned.folder.parent / "news.csv"), tables(cleaned.folder)
    for table in (articles, changes):
        assert set(table.source_file) == {"news.csv"}
        assert original.id[table.source_row - 1].tolist() == table.id.tolist()
    rows = original.loc[articles.source_row - 1]
    for theirs, ours in {
        "author": "author",
        "url": "url",
        "site": "original_site",
        "Label": "original_Label",
        "fold": "original_fold",
    }.items():
        assert articles[ours].tolist() == rows[theirs].tolist()


def test_the_folder_reads_back_and_opens_with_datasets_and_its_folds_are_site_folds(cleaned, tmp_path):
    articles, corpus = tables(cleaned.folder)[0], read_corpus(cleaned.folder)
    columns = ["id", "title", "body", "site", "date", "label"]
    assert corpus.table.to_pydict() == articles[columns].to_dict("list")
    assert corpus.classes == ["Real", "unreliable"]
    for fold in range(5):
        rows = split_corpus(corpus, "site_fold", 0, SplitOptions(fold=fold, val_share=0)).parts["test"]
        assert sorted(rows) == articles.index[articles.fold == fold].tolist()
    opened = datasets.load_dataset(str(cleaned.folder), cache_dir=tmp_path)
    assert list(opened) == ["train"]
    assert list(opened["train"]["id"]) == articles.id.tolist()


def test_a_full_audit_no_longer_finds_what_was_mended_and_gives_the_cards_figures(cleaned):
    assert {finding.check for finding in cleaned.before.findings} >= MENDED
    audit = audit_corpus(cleaned.folder, options=AuditOptions())
    assert {finding.check for finding in audit.findings} & (MENDED | {"empty_text"}) == set()
    card = (cleaned.folder / "README.md").read_text(encoding="utf-8")
    for strategy in ("random", "site_fold"):
        assert f"| {100 * audit.best(strategy).accuracy.mean:.1f} " in card
    assert all(finding.title in card.split("## Limits")[1] for finding in cleaned.limits)


def test_cleaning_twice_changes_nothing(cleaned, tmp_path):
    assert len(clean_corpus(cleaned.folder, tmp_path / "again").changes) == 0
    pd.testing.assert_frame_equal(tables(tmp_path / "again")[0], tables(cleaned.folder)[0])


def test_the_order_of_rows_does_not_matter(cleaned, tmp_path):
    clean_corpus(faulty()[0][::-1], tmp_path / "out")
    one, other = (
        tables(folder)[0].sort_values("id")[["id", "title", "body"]]
        for folder in (cleaned.folder, tmp_path / "out")
    )
    assert one.to_numpy().tolist() == other.to_numpy().tolist()


@pytest.mark.parametrize(
    "off",
    [
        ("junk", "copies", "boilerplate", "class_formatting"),
        ("empty", "conflicting_labels", "self_naming", "class_phrases"),
    ],
)
def test_steps_can_be_turned_off(cleaned, tmp_path, off):
    done = clean_corpus(faulty()[0], tmp_path / "out", CleanOptions(**dict.fromkeys(off, False)))
    assert set(done.changes["step"].to_pylist()) == set(cleaned.changes["step"].to_pylist()) - set(off)


def test_real_titles_can_stay_and_sites_can_be_capped(tmp_path):
    frame = plain()
    smallest = frame.index[frame.site == frame.site.value_counts().index[-1]]
    frame.loc[smallest[:5], "body"] = "We use cookies."
    frame.loc[smallest[5], "title"] = "404 Not Found"
    clean_corpus(frame, tmp_path / "out", CleanOptions(keep_titles=True, max_per_site=40))
    articles = tables(tmp_path / "out")[0]
    assert articles[articles.body == ""].title.tolist() == frame.title[smallest[:5]].tolist()
    sizes = frame.drop(smallest[5]).site.value_counts().clip(upper=40)
    assert articles.original_site.value_counts().to_dict() == sizes.to_dict()


def test_of_two_copies_the_one_in_train_stays(tmp_path):
    frame = plain(120).assign(part="test")
    frame = pd.concat([frame, frame[:20].assign(id="z" + frame.id[:20], part="train")])
    clean_corpus(frame, tmp_path / "out")
    assert tables(tmp_path / "out")[0].part.value_counts()["train"] == 20


def test_a_corpus_without_sites_is_cleaned_from_the_command_line_without_torch(tmp_path):
    frame = plain(200)
    frame.loc[frame.label == "reliable", "body"] = "(Pinewire) - " + frame.body
    for name, label in (("True", "reliable"), ("Fake", "unreliable")):
        frame[frame.label == label][["title", "body"]].to_csv(tmp_path / f"{name}.csv", index=False)
    program = (
        "import sys; from lightning_unreliable.cli import main; main(); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", program, "clean", "True.csv", "Fake.csv", "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "No folds were written" in done.stdout
    assert sorted(tables(tmp_path / "out")[0].body) == sorted(plain(200).body)


def test_without_text_no_file_holds_any_and_the_cards_command_brings_it_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = faulty()[0][::3]
    frame.assign(summary=frame.body).to_csv("it's news.csv", index=False)
    main(["clean", "it's news.csv", "--text", "false", "--folds", "3", "--out", "ids"])
    articles, changes = tables(tmp_path / "ids")
    card = (tmp_path / "ids/README.md").read_text(encoding="utf-8")
    stored = articles.to_csv() + changes.to_csv() + card + (tmp_path / "ids/manifest.json").read_text()
    assert not any(words in stored for words in ["Pinewire", "Support our", "while", *frame.title[:50]])
    assert {"id", "label", "fold", "url", "source_row"} <= set(articles)

    (command,) = (line for line in card.splitlines() if line.startswith("    lightning-unreliable"))
    main(shlex.split(command.replace("--text false", ""))[1:])
    assert tables(tmp_path / "cleaned")[0][list(articles)].equals(articles)


def test_a_users_names_stay_text_in_the_card(tmp_path):
    path, hostile = tmp_path / "a`\n# <b>.csv", "<img src=x> | [a](b) *c*"
    plain(120).replace({"reliable": hostile}).to_csv(path, index=False)
    card = clean_corpus(path, tmp_path / "out").card()
    prose = [line for line in card.splitlines() if not line.startswith("    ")]
    assert not any(markup in line for line in prose for markup in ("<b>", " <img", "[a](b)", "*c*"))
    assert json.loads((tmp_path / "out/manifest.json").read_text())["classes"][0] == hostile


@pytest.mark.parametrize(
    ("options", "named"),
    [({"max_per_site": 0}, "max_per_site"), ({"folds": 1}, "folds"), ({}, "--junk false")],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, options, named):
    frame = plain(120)
    frame.loc[frame.label == "reliable", "title"] = "Access Denied"
    with pytest.raises(InputError, match=named):
        clean_corpus(frame, tmp_path / "out", CleanOptions(**options))
    assert list(tmp_path.iterdir()) == []


def test_the_corpus_own_folder_is_never_written_to(tmp_path):
    plain(60).to_csv(tmp_path / "news.csv")
    with pytest.raises(InputError, match="never overwritten"):
        clean_corpus(tmp_path, tmp_path)
    with pytest.raises(InputError, match="inside the corpus"):
        clean_corpus(tmp_path, tmp_path / "cleaned")


def test_cutting_the_sites_names_leaves_no_word_that_marks_their_class(tmp_path):
    frame = plain()
    mentions = frame.apply(lambda row: row.body.replace(" on ", f" {row.site} on ", 1), axis=1)
    named = frame.assign(body=frame.body.where(frame.label == "reliable", mentions))
    clean_corpus(named, tmp_path / "out")
    cleaned = pd.read_parquet(tmp_path / "out/articles.parquet")
    assert "self_naming" in set(pd.read_parquet(tmp_path / "out/changes.parquet").step)
    assert set(" ".join(cleaned.body).split()) <= set(" ".join(named.body).split())
