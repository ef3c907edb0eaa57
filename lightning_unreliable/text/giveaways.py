"""The marks and formatting habits that give a class away. They need labels, but no sites."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.stats import hypergeom

from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.formatting import HABITS, Habit
from lightning_unreliable.text.marks import ANY, KINDS, Kind

CLASS_SAMPLE = 500
LEAST_CLASS_ARTICLES = 30
LEAST_ARTICLES = 8
SIGNIFICANCE = 1e-4
# A sign is lopsided if it is this many times as common on one side, or more common by this share of the articles.
LEAST_TIMES = 5
PLAIN_DIFFERENCE = 0.3
LEAST_HABIT_SHARE = 0.1
MOST = 0.8
LEAST_SHARE_OF_ONE_SITE = 0.25

Editor = Callable[[str, str], tuple[str, list[tuple[str, str]]]]
"""From a field's name and text to the new text, and the reason and the old wording of each edit."""


@dataclass(frozen=True)
class Giveaway:
    """A sign in the text, and how it is spread over the classes."""

    sign: Kind | Habit
    field: str
    shares: dict[str, float]
    """For each class, the share of its sampled articles that hold the sign."""
    articles: int
    """How many sampled articles hold it."""
    sites: Counter[str]
    """The same by site."""
    key: str = ""
    example: str = ""

    @property
    def accuracy(self) -> float:
        """The balanced accuracy of guessing the class from whether an article holds the sign."""
        return (1 + self.difference) / len(self.shares)

    @property
    def difference(self) -> float:
        return max(self.shares.values()) - min(self.shares.values())

    @property
    def is_mendable(self) -> bool:
        return isinstance(self.sign, Kind) or self.sign.replacement is not None

    @property
    def is_house_style(self) -> bool:
        """Whether it marks one site more than a class: that site writes most of it, and is a small part."""
        one_site = max(self.sites.values(), default=0) >= MOST * self.articles
        return one_site and self.difference < LEAST_SHARE_OF_ONE_SITE


class ClassSample:
    """Articles of each class in which to look for giveaways.

    Args:
        articles: A table with title, body, site and label.
        rows: The rows to draw from, in a random order, with one article of each group of copies.
    """

    def __init__(self, articles: pa.Table, rows: np.ndarray) -> None:
        labels = articles["label"].take(rows).to_pandas()
        sizes = labels.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
        # A share of a handful of articles says nothing, but would often be the highest or the lowest.
        compared = sizes.index[: max(2, (sizes >= LEAST_CLASS_ARTICLES).sum())]
        chosen = rows[(labels.isin(compared) & (labels.groupby(labels).cumcount() < CLASS_SAMPLE)).to_numpy()]
        self.table = take_rows(articles.select(["title", "body", "site", "label"]), chosen)
        self.classes, self.labels = np.unique(self.table["label"].to_numpy(), return_inverse=True)
        self.sites = self.table["site"].to_numpy()

    def habits(self) -> list[Giveaway]:
        """The formatting habits that give a class away, the strongest first."""
        found = []
        for habit in HABITS:
            for field in habit.fields:
                holders = np.flatnonzero(habit.holders(self.table[field]))
                if spread := self.spread(holders, LEAST_HABIT_SHARE):
                    found.append(Giveaway(habit, field, *spread))
        return sorted(found, key=lambda own: -own.accuracy)

    def marks(self) -> list[Giveaway]:
        """The datelines, credits, tags and stock sentences that give a class away, the strongest first."""
        texts = {field: self.table[field].to_pylist() for field in ("title", "body")}
        spans = {kind: defaultdict[str, dict[int, tuple[int, int]]](dict) for kind in KINDS}
        for row in range(len(self.table)):
            for kind in KINDS:
                for key, start, end in kind.pieces(texts[kind.field][row]):
                    spans[kind][key][row] = start, end

        found, taken = [], defaultdict[tuple[str, int], list[tuple[int, int]]](list)
        for kind in KINDS:
            own = texts[kind.field]
            common = [item for item in spans[kind].items() if item[0] and len(item[1]) >= LEAST_ARTICLES]
            for key, places in sorted(common, key=_most_telling):
                new = {
                    row: span for row, span in places.items() if not _overlaps(span, taken[kind.field, row])
                }
                if len(places) - len(new) >= MOST * len(places):
                    continue
                # "Any dateline" must give a class away by those that no named agency accounts for.
                places = new if key == ANY else places
                spread = self.spread(np.array(list(places)), kind.least_share)
                if not spread or (kind.by_place and not _keeps_its_place(key, places, own)):
                    continue
                for row, span in places.items():
                    taken[kind.field, row].append(span)
                forms = Counter(own[row][start:end].strip() for row, (start, end) in places.items())
                found.append(Giveaway(kind, kind.field, *spread, key, forms.most_common(1)[0][0]))
        return sorted(found, key=lambda own: -own.accuracy)

    def spread(self, holders: np.ndarray, least: float) -> tuple[dict[str, float], int, Counter[str]] | None:
        """The classes' shares, the articles and the sites of a sign, if it sets a class apart from the rest."""
        if len(holders) < LEAST_ARTICLES or len(self.classes) < 2:
            return None
        sizes = np.bincount(self.labels)
        counts = np.bincount(self.labels[holders], minlength=len(sizes))
        inside, outside = counts / sizes, (len(holders) - counts) / (sizes.sum() - sizes)
        high, low = np.maximum(inside, outside), np.minimum(inside, outside)
        lopsided = (high - low >= least) & ((high >= LEAST_TIMES * low) | (high - low >= PLAIN_DIFFERENCE))
        if not lopsided.any():
            return None
        # Fisher's exact test, on the side where the sign is common.
        draw = sizes.sum(), len(holders), sizes
        chance = np.where(inside > outside, hypergeom.sf(counts - 1, *draw), hypergeom.cdf(counts, *draw))
        if not (lopsided & (chance < SIGNIFICANCE)).any():
            return None
        shares = dict(zip(self.classes.tolist(), inside.tolist(), strict=True))
        return shares, len(holders), Counter(filter(None, self.sites[holders]))


def _most_telling(item: tuple[str, dict[int, tuple[int, int]]]) -> tuple[bool, int, int, str]:
    """A named agency comes before "any dateline", then the commonest, then the longest."""
    key, places = item
    return key == ANY, -len(places), sum(start - end for start, end in places.values()), key


def _keeps_its_place(key: str, places: dict[int, tuple[int, int]], texts: list[str]) -> bool:
    """Whether most of the uses of some words are at `places`. Those of a topic are all over the text."""
    pattern = re.compile(rf"(?<!\w){re.escape(key)}(?!\w)")
    uses = sum(len(pattern.findall(lower)) for lower in map(str.lower, texts) if key in lower)
    return len(places) >= 0.7 * uses


def _overlaps(span: tuple[int, int], others: list[tuple[int, int]]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)


class MarkCutter:
    """Cuts marks out of articles, whatever their class."""

    def __init__(self, marks: Sequence[Giveaway]) -> None:
        self.keys = defaultdict[Kind, set[str]](set)
        for mark in marks:
            if isinstance(mark.sign, Kind):
                self.keys[mark.sign].add(mark.key)

    def __call__(self, field: str, text: str) -> tuple[str, list[tuple[str, str]]]:
        """The text without the marks, and the kind and the wording of each one that was cut."""
        kept, cuts, done = [], [], 0
        for start, end, name in sorted(self._spans(field, text), key=lambda span: (span[0], -span[1])):
            if end > done:
                piece = text[max(start, done) : end]
                # The line break after a cut sentence still parts the paragraphs around it.
                before = text[done:start]
                if "\n" in piece and before.rstrip(" ")[-1:] not in ("", "\n"):
                    before = before.rstrip(" ") + piece[len(piece.rstrip()) :]
                kept.append(before)
                cuts.append((name, piece.strip()))
                done = end
        return ("".join([*kept, text[done:]]).strip() if cuts else text), cuts

    def _spans(self, field: str, text: str) -> Iterator[tuple[int, int, str]]:
        lower = text.lower()
        for kind, keys in self.keys.items():
            # Looking for the words is far quicker than cutting a text into pieces.
            if kind.field == field and (ANY in keys or any(key in lower for key in keys)):
                yield from ((start, end, kind.name) for key, start, end in kind.pieces(text) if key in keys)


def habit_mender(habits: Sequence[Giveaway]) -> Editor:
    """Rewrites the habits that have a replacement, in the articles of every class."""

    def mend(field: str, text: str) -> tuple[str, list[tuple[str, str]]]:
        edits = []
        for own in habits:
            if (
                isinstance(own.sign, Habit)
                and own.field == field
                and (mended := own.sign.without(text)) != text
            ):
                edits.append((own.sign.name, " ".join(dict.fromkeys(own.sign.occurrences(text)))))
                text = mended
        return text, edits

    return mend
