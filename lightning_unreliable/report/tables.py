"""A table for the terminal, for Markdown and for LaTeX. Its text stays text in each."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from lightning_unreliable.analysis import ROUGH_BELOW_SITES, Estimate
from lightning_unreliable.report import latex
from lightning_unreliable.terminal import aligned, one_line

TERMINAL_WIDTH = 100
_HEADING_WIDTH = 20

# An interval, such as [1.0, 2.5], is left as it is, unless it would be the text of a link.
_MARKDOWN = re.compile(r"(\[-?[\d.]+, -?[\d.]+\](?![(\[:]))|[\\`*_\[\]<>|&~$#!@]")


@dataclass(frozen=True)
class Value:
    """A number, with its interval beneath it or beside it."""

    text: str
    interval: str = ""
    clear: bool = False
    """Whether the interval of a difference leaves out zero."""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".strip()


def value(estimate: Estimate | None, difference: bool = False, seeds: int = 0) -> Value | str:
    """An estimate in percent. It says so if it has fewer than `seeds` seeds, or too few sites.

    >>> str(value(Estimate(0.042, 0.03, -0.0001, 0.09, seeds=3, sites=40), difference=True, seeds=5))
    '+4.2 (3.0) [0.0, 9.0], 3 of 5 seeds'
    """
    if estimate is None:
        return "-"
    text = f"{100 * estimate.mean:{'+' * difference}z.1f}"
    text += "" if estimate.sd is None else f" ({100 * estimate.sd:.1f})"
    notes = []
    if estimate.low is not None and estimate.high is not None:
        notes.append(f"[{100 * estimate.low:z.1f}, {100 * estimate.high:z.1f}]")
        notes += ["rough"] * (estimate.sites < ROUGH_BELOW_SITES)
    notes += [f"{estimate.seeds} of {seeds} seeds"] * (estimate.seeds < seeds)
    return Value(text, ", ".join(notes), difference and estimate.clear)


@dataclass(frozen=True)
class Table:
    name: str
    """Names its files."""
    title: str
    caption: str
    heading: Sequence[str]
    rows: Sequence[Sequence[str | Value]]
    labels: int = 1
    """How many columns hold words, and so align to the left."""

    def __bool__(self) -> bool:
        return bool(self.rows)

    def text(self) -> str:
        """If the table would be too wide, long headings wrap, and if need be each interval goes beneath its number."""
        wrapped = [
            textwrap.wrap(name, _HEADING_WIDTH, break_long_words=False, break_on_hyphens=False)
            for name in self.heading
        ]
        heading = list(zip_longest(*(lines[::-1] for lines in wrapped), fillvalue=""))[::-1]
        beside, beneath = [[str(cell) for cell in row] for row in self.rows], []
        for row in self.rows:
            beneath.append([cell.text if isinstance(cell, Value) else cell for cell in row])
            beneath.append([cell.interval if isinstance(cell, Value) else "" for cell in row])
        for rows in ([self.heading, *beside], [*heading, *beside], [*heading, *filter(any, beneath)]):
            lines = aligned(rows)
            if max(map(len, lines.splitlines()), default=0) <= TERMINAL_WIDTH:
                break
        return f"{self.title}\n{lines}"

    def markdown(self) -> str:
        r"""A GitHub table beneath its caption.

        >>> print(Table("t", "Sites.", "", ["site", "n"], [["a|b", Value("1")]]).markdown(), end="")
        **Sites.**
        <BLANKLINE>
        | site | n |
        |---|---:|
        | a\|b | 1 |
        """

        def line(row: Sequence[str | Value]) -> str:
            return f"| {' | '.join(as_markdown(str(cell)) for cell in row)} |"

        rule = "|" + "---|" * self.labels + "---:|" * (len(self.heading) - self.labels)
        caption = f"**{as_markdown(self.title)}** {as_markdown(self.caption)}".strip()
        return "\n".join([caption, "", line(self.heading), rule, *map(line, self.rows), ""])

    def latex(self) -> str:
        """Floats for `\\input`: one, or one for each page of a long table. They need the package booktabs."""
        rows = [
            [cell if isinstance(cell, str) else (cell.text, cell.interval) for cell in row]
            for row in self.rows
        ]
        return latex.floats(self.name, self.title, self.caption, self.heading, rows, self.labels)


def as_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: match[1] or f"\\{match[0]}", one_line(text))
