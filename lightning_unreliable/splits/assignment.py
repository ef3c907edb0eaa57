"""Where each article goes, and the steps that the strategies share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits.articles import NONE, PARTS, SEEN, TEST, TRAIN, VAL, Articles
from lightning_unreliable.splits.options import flag
from lightning_unreliable.terminal import counted

MIN_CLASS_ARTICLES = 5
COPY_OF = {TRAIN: "copy of a training article", VAL: "copy of a val article", TEST: "copy of a test article"}
_WITHOUT_SEEN = f"Do without that part with {flag('seen_size', 0)}, or raise that option if you set it."


class Assignment:
    """Every article starts in train, and `leave_out`, which counts it, is the only way out of the parts."""

    def __init__(self, articles: Articles, rng: np.random.Generator) -> None:
        self.articles = articles
        self.rng = rng
        self.label = articles.label
        self.part = np.full(len(articles), TRAIN, np.int8)
        self.parts = [TRAIN, VAL, TEST]
        self.left_out: dict[str, dict[str, int]] = {}
        self.details: dict[str, Any] = {}
        """What the strategy chose or measured, for the manifest."""

    def by_class(self, part: int) -> list[np.ndarray]:
        members = np.flatnonzero(self.part == part)
        labels = self.label[members]
        return [members[labels == label] for label in range(len(self.articles.classes))]

    def counts(self, where: np.ndarray) -> dict[str, int]:
        classes = self.articles.classes
        return dict(
            zip(classes, np.bincount(self.label[where], minlength=len(classes)).tolist(), strict=True)
        )

    def move(self, where: np.ndarray, part: int) -> None:
        """Move the articles in `where`, other than those already left out."""
        self.part[where & (self.part != NONE)] = part

    def leave_out(self, where: np.ndarray, reason: str) -> None:
        where = where & (self.part != NONE)
        for label, count in self.counts(where).items():
            if count:
                tally = self.left_out.setdefault(reason, {})
                tally[label] = tally.get(label, 0) + count
        self.part[where] = NONE

    def sample(self, part: int, sizes: Sequence[int]) -> np.ndarray:
        """A mask of articles drawn from a part, as many of each class as `sizes` says."""
        drawn = np.zeros(len(self.part), bool)
        for members, size in zip(self.by_class(part), sizes, strict=True):
            drawn[self.rng.choice(members, size, replace=False, shuffle=False)] = True
        return drawn

    def sizes(self, part: int) -> np.ndarray:
        return np.bincount(self.label[self.part == part], minlength=len(self.articles.classes))

    def finish(self, *, balance: bool, remove_copies: bool, least: int, remedy: str) -> Assignment:
        """Clean, check and balance each part.

        A part loses its copies of what remains of train and val, which the model has met. It is balanced last,
        so that cleaning does not upset their balance.
        """
        for part in self.parts:
            for earlier in (TRAIN, VAL):
                if earlier < part and remove_copies:
                    self.leave_out(self.shared(self.articles.copy_group, part, earlier), COPY_OF[earlier])
            if part == SEEN and remove_copies:
                strangers = (self.part == SEEN) & ~self.shared(self.articles.site, SEEN)
                self.leave_out(strangers, "kept back from a site that is not in train")
            self.require(part, least, _WITHOUT_SEEN if part == SEEN and remove_copies else remedy)
            if balance:
                sizes = self.sizes(part)
                self.leave_out(self.sample(part, sizes - sizes.min()), "subsampled to balance the classes")
        return self

    def shared(self, values: np.ndarray, part: int, other: int = TRAIN) -> np.ndarray:
        """A mask of the part's articles whose value also occurs in the other part."""
        shared = self.part == part
        shared[shared] = np.isin(values[shared], values[self.part == other])
        return shared

    def require(self, part: int, least: int, remedy: str) -> None:
        label, count = min(self.counts(self.part == part).items(), key=lambda item: item[1])
        if count >= least:
            return
        lost = [f"{tally[label]:,} ({reason})" for reason, tally in self.left_out.items() if label in tally]
        total = int((self.label == self.articles.classes.index(label)).sum())
        if total < len(self.parts):  # no option could give each part one
            raise InputError(
                f"{self.articles.corpus.name}: the class '{label}' has only {counted(total, 'article')}, too few to "
                f"split. If it is a misspelling or a stray value, rename it or leave it out with {option('label_map')}."
            )
        raise InputError(
            f"{self.articles.corpus.name}: the {PARTS[part]} part would hold {count} of the "
            f"{total:,} '{label}' articles, and needs {least} to mean anything. "
            + (f"Left out so far: {', '.join(lost)}. " if lost else "")
            + f"{remedy} A rare class can be merged or left out with {option('label_map')}"
            + (f", and {flag('min_class_articles', count)} accepts so few." if count else ".")
        )
