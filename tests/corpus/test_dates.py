from datetime import UTC, date, datetime, time

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable import InputError
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.dates import parse_dates


def epoch(day):
    return datetime.combine(day, time(23, 30), UTC).timestamp()


SPELLINGS = [
    "{:%Y-%m-%d}".format,
    "{:%Y/%m/%d}".format,
    "{:%Y%m%d}".format,
    "{:%Y-%m-%d}T23:30:00.5-05:00".format,
    "{:%Y-%m-%d} 00:10:00+0900".format,
    "{:%Y%m%d}1230".format,
    "{:%Y%m%d}233000".format,
    "{:%Y%m%d}T233000-0500".format,
    "{:%d/%m/%Y}".format,
    "{:%d/%m/%Y} \u00e0s 18h30".format,
    "{:%d.%m.%Y} 10:30".format,
    "{:%m/%d/%y} 1:05 PM".format,
    "{:%B %d, %Y}".format,
    "{:%b %d, %Y} at 9:00 a.m. EST".format,
    "{:%d-%b-%y}".format,
    "Published {:%B %d, %Y}".format,
    "Last updated on: {:%Y-%m-%d}".format,
    "{:%B %d, %Y} 11pm -0500".format,
    "{:%Y-%m-%d} 23:30:00 GMT+2".format,
    "{:%a %b %d %Y} 23:30:00 GMT-0500 (Eastern Standard Time)".format,
    "{:%a, %d %b %Y} 23:00:00 GMT".format,
    "{0:%a %b %d} 23:00:00 +0000 {0:%Y}".format,
    lambda day: str(epoch(day)),
    lambda day: str(int(epoch(day) * 1000)),
    lambda day: str((day - date(1899, 12, 30)).days),
]


@pytest.mark.parametrize("spell", SPELLINGS, ids=lambda spell: spell(date(2020, 1, 31)))
@given(days=st.lists(st.dates(date(1995, 1, 1), date(2024, 12, 31))))
def test_every_spelling_gives_the_day_that_was_written(spell, days):
    days = [*days, date(2020, 1, 31)]
    assert parse_dates(pa.array(map(spell, days), pa.string())).days.to_pylist() == days


def test_month_names_are_read_in_other_languages():
    written = [
        "04 de mar\u00e7o de 2020",
        "mi\u00e9rcoles, 4 de marzo de 2020 a las 23:30",
        "4. M\u00e4rz 2020 um 10:15 Uhr",
        "4 mars 2020 \u00e0 12h30",
        "4 \u043c\u0430\u0440\u0442\u0430 2020",
        "2020\u5e743\u67084\u65e5",
    ]
    days = parse_dates(
        pa.array([*written, "30 de febrero de 2020", "marzo de 2020", "hace 2000 d\u00edas"])
    ).days
    assert days.to_pylist() == [date(2020, 3, 4)] * len(written) + [None] * 3


def test_day_first_leaves_iso_dates_alone():
    assert parse_dates(pa.array(["2020-01-02", "13/01/2020"])).days[0].as_py() == date(2020, 1, 2)


def test_impossible_dates_are_null_and_counted():
    bad = ["2020-02-30", "2020-13-02", "0001-11-30", "2999-01-01", "today", "0", "31/31/2020"]
    dates = parse_dates(pa.array([*bad, "", "N/A", "10:30"]))
    assert dates.days.null_count == len(bad) + 3
    assert dates.impossible.to_pylist() == [True] * len(bad) + [False] * 3


@pytest.mark.parametrize("others", ["", "y,a,13/01/2020\nz,a,01/13/2020\n"], ids=["no sign", "both signs"])
def test_an_unknown_order_is_an_error_only_when_dates_are_needed(others, save):
    path = save("news.csv", f"title,label,date\nx,a,01/02/2020\n{others}")
    corpus = read_corpus(path)
    assert corpus.articles[0]["date"] is None
    with pytest.raises(InputError, match=r"01/02/2020 .*--data\.date_order"):
        corpus.require_dates()
    settled = read_corpus(path, date_order="day_first")
    settled.require_dates()
    assert settled.articles[0]["date"] == date(2020, 2, 1)


def test_missing_dates_name_the_option(save):
    with pytest.raises(InputError, match=r"--data\.columns\.date"):
        read_corpus(save("news.csv", "title,label,scraped_at\nx,a,2020-01-01\n")).require_dates()
