"""A column of dates, however they were written."""

import re
import zlib
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.cells import Column, whole

EARLIEST = date(1800, 1, 1)
# Loading all of dateparser's languages would take ten times as long as these.
LANGUAGES = (
    "en es pt fr de it nl ca sv da nb fi pl cs sk hu ro bg ru uk el tr ar he ur hi bn id ms vi tl sw zh ja ko"
)
# A failure tries every language, so after this many in a row a column is taken to hold no more dates.
MOST_FAILURES = 100

# An article's day is the one written beside it, so the time and its zone are dropped, not converted.
_TIME = (
    r"(?i)(?:^|T|\s|\s(?:at|[aà]s?|a las?|um|alle|om)\s)"
    r"\d{1,2}(?:[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\b\.?)?|\s?[ap]\.?m\b\.?)"
    r"(?:\s?(?:Z|UTC|[A-Z]{1,3}T)\b)?(?:\s?[+-]\d\d?:?(?:\d\d)?)?(?:\s\([^)\d]*\)$)?"
)
_INTRODUCTION = r"^\s*(?:first\s|last\s)?(?:published|posted|updated)(?:\son)?:?"
# 202003041230 and 20200304T123000Z. As milliseconds, the first would be a day in 1976.
_COMPACT = (
    r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))T?[0-2]\d(?:[0-5]\d){1,2}(?:Z|[+-][\d:]+)?$"
)
_NUMBER = r"^\d{5,19}(?:\.\d*)?$"
_TWO_ORDERS = re.compile(r"(?<![\d./-])(\d{1,2})[./ -] ?(\d{1,2})[./ -] ?(\d{4}|\d\d)(?!\d)")
# A year and a word, but no date in digits, whose order the other rules decide.
_WORDED = re.compile(r"(?=.*(?<!\d)\d{4}(?!\d))(?=.*[^\W\d])(?!.*\d[-/.]\d)")
# Numbers, told apart by size: (least, most, units a day, the day of zero counted from 1970-01-01).
_COUNTS = [
    (2e4, 8e4, 1, -25_569),  # a spreadsheet's serial day
    *((1e8 * scale, 1e10 * scale, 86_400 * scale, 0) for scale in (1, 1e3, 1e6, 1e9)),  # epoch s, ms, us, ns
]


@dataclass(frozen=True)
class Dates:
    days: pa.Array
    """A date for each value, or null."""
    impossible: pa.Array
    """Whether a value was written, but is no date on which an article could have appeared."""
    order: str | None
    """The order of day and month, where it mattered and is known."""
    ambiguous: str | None
    """An example of the values that are null because that order is not known."""


def parse_dates(column: Column, order: str | None = None) -> Dates:
    """Read a column of text. `order` is day_first or month_first; by default the column as a whole decides.

    >>> parse_dates(pa.array(["01/02/2020", "13/02/2020", "2020-02-30"])).days.to_pylist()
    [datetime.date(2020, 2, 1), datetime.date(2020, 2, 13), None]
    """
    # With the time of day gone, a million dates are a few thousand distinct ones.
    text = pc.replace_substring_regex(whole(column), _COMPACT, r"\1")
    encoded = _spell_numbers(
        pc.replace_substring_regex(text, f"{_TIME}|{_INTRODUCTION}", " ")
    ).dictionary_encode()
    values = [value.strip(" ,") for value in encoded.dictionary.to_pylist()]
    triples = {value: match.groups() for value in values if (match := _TWO_ORDERS.search(value))}
    pairs = {value: (int(first), int(second)) for value, (first, second, _) in triples.items()}
    shown = {
        "day_first" if a > b else "month_first"
        for a, b in pairs.values()
        if min(a, b) <= 12 < max(a, b) <= 31
    }
    order = order or (shown.pop() if len(shown) == 1 else None)
    undecided = set() if order else {value for value, (a, b) in pairs.items() if a != b and max(a, b) <= 12}

    def month_first(value: str) -> str | None:
        if value in undecided or not re.search(r"\d", value) or len(value) > 64:
            return None
        if value not in triples:
            return value
        month, day = pairs[value][:: -1 if order == "day_first" else 1]
        return f"{month}/{day}/{triples[value][2]}" if month <= 12 or not order else None

    stamps = pd.to_datetime(list(map(month_first, values)), format="mixed", errors="coerce", utc=True)
    days = stamps.tz_localize(None).to_numpy().astype("datetime64[D]")
    foreign = _in_other_languages({values[at] for at in np.flatnonzero(np.isnat(days))} - triples.keys())
    for at, value in enumerate(values):
        days[at] = foreign.get(value, days[at])
    possible = (days >= np.datetime64(EARLIEST)) & (days < np.datetime64(str(date.today().year + 2)))
    written = np.array(
        [
            value.lower() not in ("", "na", "n/a", "nan", "nat", "none", "null") and value not in undecided
            for value in values
        ],
        bool,
    )
    return Dates(
        days=pa.array(days, pa.date32(), mask=~possible).take(encoded.indices),
        impossible=pa.array(written & ~possible).take(encoded.indices),
        order=order if pairs else None,
        ambiguous=min(undecided, default=None),
    )


def _in_other_languages(values: set[str]) -> dict[str, date]:
    """The dates among `values` that have a year and the name of a month, as in 4 de marzo de 2020."""
    worded = [value for value in values if len(value) <= 64 and _WORDED.match(value)]
    if not worded:
        return {}
    from dateparser import DateDataParser

    parser = DateDataParser(
        LANGUAGES.split(), settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    )
    found, failures = {}, 0
    # In an order that mixes them, and that is the same however the rows are sorted.
    for value in sorted(worded, key=lambda value: zlib.crc32(value.encode())):
        if moment := parser.get_date_data(value).date_obj:
            found[value], failures = moment.date(), 0
        elif (failures := failures + 1) == MOST_FAILURES:
            break
    return found


def _spell_numbers(text: pa.Array) -> pa.Array:
    """Replace counts of days or seconds by their ISO date, in UTC."""
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, "0").cast(pa.float64()).to_numpy()
    ranges = [(least <= numbers) & (numbers < most) for least, most, _, _ in _COUNTS]
    days = np.select(ranges, [numbers // units + zero for _, _, units, zero in _COUNTS]).astype(np.int32)
    return pc.if_else(np.any(ranges, axis=0), pa.array(days).cast(pa.date32()).cast(pa.string()), text)
