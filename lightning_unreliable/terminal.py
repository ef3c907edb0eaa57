"""Text for the terminal."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PROGRAM = "lightning-unreliable"

# C0 and C1 controls other than the line feed, and the marks that reorder a line.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""Spell out control characters, so that text from a corpus cannot drive the terminal.

    >>> print(printable("news\x1b[2J"))
    news\x1b[2J
    """
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def short_path(path: Path | str) -> str:
    """Relative to the working folder if it lies inside, and otherwise absolute."""
    whole = Path(path).absolute()
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)


def some(names: Iterable[object], limit: int = 8) -> str:
    """List the first few names.

    >>> some("abcd", limit=2)
    'a, b and 2 more'
    """
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun.

    >>> counted(1, "site"), counted(1200, "copy", "copies")
    ('1 site', '1,200 copies')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """A share to a tenth of a percent. One that is not zero never reads as zero.

    >>> percent(0.1234), percent(0.0001), percent(0)
    ('12.3%', 'under 0.1%', '0.0%')
    """
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table: the first column to the left, the others to the right.

    >>> print(aligned([["part", "articles"], ["train", "12"]]))
    part   articles
    train        12
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]).rstrip()
        for row in rows
    )
