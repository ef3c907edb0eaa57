import random
import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.text.formatting import HABITS
from lightning_unreliable.text.giveaways import ClassSample, Giveaway, MarkCutter, habit_mender
from lightning_unreliable.text.marks import ANY, KINDS, datelines

PLAIN = generate(articles=300, style=0, syndicated=0).to_pandas().assign(site=None)
NAMES = ["Ash", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine", "Rowan", "Yew"]


def sample(frame):
    table = pa.Table.from_pandas(frame[["title", "body", "site", "label"]].astype({"site": "string"}))
    return ClassSample(table, np.arange(len(frame)))


def planted(field, form, share=1.0, frame=PLAIN):
    rng, frame = random.Random(0), frame.copy()
    for row in frame.index[frame.label == "reliable"]:
        if rng.random() < share:
            name = f"{rng.choice(NAMES)}wood {rng.choice(NAMES)}ford"
            frame.loc[row, field] = form.format(text=frame.loc[row, field], name=name, place=name.upper())
    return frame


@pytest.mark.parametrize("share", [0.2, 1.0])
@pytest.mark.parametrize(
    ("field", "form", "kind"),
    [
        ("body", "{place} (Pinewire) - {text}", "dateline"),
        ("body", "{name} (Pinewire){text}", "dateline"),
        ("body", "{place}, Ohio \N{EM DASH} {text}", "dateline"),
        ("body", "Pinewire exclusive: {text}", "opening tag"),
        ("body", "{text} Featured image via {name}", "credit"),
        ("body", "{text}\n\n(Reporting by {name}; Editing by {name})", "credit"),
        ("body", "{text} Foto de portada {name}.", "sign-off"),
        ("body", "{text} Please share this story.", "stock sentence"),
        ("title", "{text} [VIDEO]", "title tag"),
        ("title", "WATCH: {text}", "title tag"),
        ("title", "{text} - Alder Post", "title tag"),
    ],
)
def test_a_planted_mark_is_found_and_cutting_it_restores_the_text(field, form, kind, share):
    frame = planted(field, form, share)
    (mark,) = sample(frame).marks()
    assert (mark.sign.name, mark.field) == (kind, field)
    has = (frame[field] != PLAIN[field]).groupby(frame.label).mean()
    assert mark.accuracy == pytest.approx((has["reliable"] + 1) / 2)
    assert [MarkCutter([mark])(field, text)[0] for text in frame[field]] == PLAIN[field].tolist()


def test_a_dateline_is_found_in_text_without_capitals_or_punctuation():
    frame = planted("body", "{place} (Pinewire) - {text}")
    frame["body"] = frame.body.str.lower().str.replace(r"[^\w ]| -", "", regex=True)
    (mark,) = sample(frame).marks()
    assert (mark.key, mark.accuracy) == ("pinewire", 1.0)


@pytest.mark.parametrize("signal", [0.7, 1.0])
@pytest.mark.parametrize("sentences", [1, 2, 6])
def test_the_demos_true_signal_is_no_giveaway(signal, sentences):
    found = sample(generate(articles=600, style=0, signal=signal, sentences=sentences).to_pandas())
    assert found.marks() + found.habits() == []


def test_a_topic_word_of_one_class_is_no_giveaway():
    rng, frame = random.Random(0), PLAIN.copy()
    for row in frame.index[frame.label == "reliable"]:
        for field in ("title", "body"):
            words = frame.loc[row, field].split()
            words.insert(rng.randrange(len(words) + 1), "vaccination")
            frame.loc[row, field] = " ".join(words)
    assert sample(frame).marks() == []


def test_a_dateline_that_every_class_has_is_no_giveaway():
    assert sample(PLAIN.assign(body="OSLO (Pinewire) - " + PLAIN.body)).marks() == []


@pytest.mark.parametrize(
    "opening",
    [
        "The Food and Drug Administration (FDA) approved it.",
        "Rain fell (again) on Monday - and then it stopped.",
        "NASA said - after a delay - that it would fly.",
        "Sen. Rowan Ash (D) said so.",
    ],
)
def test_an_opening_sentence_is_no_dateline(opening):
    assert list(datelines(opening)) == []


@pytest.mark.parametrize(
    ("old", "new", "habit", "mended"),
    [
        (". ", ".  ", "double spaces", True),
        (".", " .", "spaces before punctuation", True),
        ("while", "<b>while</b>", "HTML tags", True),
        (" while", "&#32;while", "HTML entities", True),
        (" on ", "\xa0on ", "tabs or non-breaking spaces", True),
        ("while", "WHILE", "words in capitals", False),
        (". ", ".\n", "line breaks", False),
    ],
)
def test_a_planted_habit_is_found_and_mended_where_that_changes_no_wording(old, new, habit, mended):
    frame = PLAIN.copy()
    frame.loc[frame.label == "reliable", "body"] = frame.body.str.replace(old, new)
    (found,) = sample(frame).habits()
    assert (found.sign.name, found.accuracy) == (habit, 1.0)
    expected = (PLAIN if mended else frame).body.tolist()
    assert [habit_mender([found])("body", text)[0] for text in frame.body] == expected


@given(
    st.lists(st.sampled_from(["OSLO", "(AP)", " - ", "Photo: x", ". ", "\n", "word ", "İ", "(", ")"])).map(
        "".join
    )
)
def test_what_is_kept_and_what_is_cut_make_up_the_text(text):
    marks = [Giveaway(kind, kind.field, {}, 0, {}, key) for kind in KINDS for key in (ANY, "word")]
    kept, cuts = MarkCutter(marks)("body", text)
    assert sorted("".join((kept + "".join(piece for _, piece in cuts)).split())) == sorted(
        "".join(text.split())
    )


@pytest.mark.parametrize("piece", ["A ", "(", ". ", " ", "a", "\n", "<a ", "Photo: ", " - "])
def test_a_long_run_of_one_piece_takes_no_longer_than_prose(piece):
    text = piece * 20_000
    start = time.process_time()
    for kind in KINDS:
        list(kind.pieces(text))
    for habit in HABITS:
        habit.without(text)
    assert time.process_time() - start < 1


def test_one_agencys_dateline_does_not_condemn_those_that_every_class_has():
    frame = planted("body", "OSLO (Pinewire) - {text}", share=0.7)
    frame.loc[(frame.body == PLAIN.body) & (frame.index % 3 == 0), "body"] = "LIMA (Oakwire) - " + frame.body
    frame.loc[(frame.label == "unreliable") & (frame.index % 9 > 0), "body"] = PLAIN.body
    assert [mark.key for mark in sample(frame).marks()] == ["pinewire"]
