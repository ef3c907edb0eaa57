"""A table as LaTeX that fits a page, and needs only the package booktabs."""

import re
import textwrap
from collections.abc import Sequence
from itertools import batched

from lightning_unreliable.terminal import one_line

Cell = str | tuple[str, str]
"""Words, or a number and its interval."""

# In characters and lines of small type, on a page of 16 by 24 cm.
PAGE_WIDTH, PAGE_LINES, COLUMN_GAP, HEADING_WIDTH = 96, 48, 2.6, 12

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def floats(
    name: str, title: str, caption: str, heading: Sequence[str], rows: Sequence[Sequence[Cell]], labels: int
) -> str:
    """One float for each page of the table. The first `labels` columns hold words."""
    wrapped = [textwrap.wrap(words, HEADING_WIDTH, break_long_words=False) or [""] for words in heading]
    top = [_stacked([*map(_text, lines)], "l" if at < labels else "r") for at, lines in enumerate(wrapped)]
    widths = [max(map(_width, [*lines, *cells])) for lines, *cells in zip(wrapped, *rows, strict=True)]
    has_intervals = any(isinstance(cell, tuple) and cell[1] for row in rows for cell in row)
    lines = []
    for page, own in enumerate(batched(rows, PAGE_LINES // (1 + has_intervals), strict=False)):
        words = f"{title} {'(Continued.)' if page else caption}".strip()
        lines += [r"\begin{table*}", r"\centering\small", rf"\begin{{tabular}}{{{_columns(widths, labels)}}}"]
        lines += [r"\toprule", " & ".join(top) + r" \\", r"\midrule"]
        lines += [" & ".join(map(_cell, row)) + r" \\" for row in own]
        lines += [r"\bottomrule", r"\end{tabular}", rf"\caption{{{_text(words)}}}"]
        lines += [rf"\label{{tab:{name}}}"] * (not page) + [r"\end{table*}"]
    return "\n".join([*lines, ""])


def _columns(widths: Sequence[float], labels: int) -> str:
    """Columns of words share the room that the numbers leave, and wrap if they need more."""
    room = PAGE_WIDTH - COLUMN_GAP * len(widths) - sum(widths[labels:])
    columns = ["l"] * labels + ["r"] * (len(widths) - labels)
    for done, at in enumerate(sorted(range(labels), key=widths.__getitem__)):
        share = max(room / (labels - done), HEADING_WIDTH)
        if widths[at] > share:
            columns[at] = rf"p{{{share / PAGE_WIDTH:.2f}\textwidth}}"
        room -= min(widths[at], share)
    return "".join(columns)


def _width(cell: Cell) -> float:
    return len(cell) if isinstance(cell, str) else max(len(cell[0]), 0.8 * len(cell[1]))


def _text(text: str) -> str:
    return one_line(text).translate(str.maketrans(_ESCAPES))


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _text(cell)
    number, interval = (re.sub(r"-(?=\d)", "$-$", _text(piece)) for piece in cell)
    return _stacked([number, rf"\scriptsize {interval}"], "r") if interval else number


def _stacked(lines: Sequence[str], side: str) -> str:
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"
