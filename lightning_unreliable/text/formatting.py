"""Habits of typing, scraping and encoding, which say where a text came from and not whether it is true."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

HTML_TAG = r"</?(?:a|b|br|div|em|h[1-6]|i|img|li|ol|p|span|strong|ul)(?: [^<>]*)?/?>"
HTML_ENTITY = r"&(?:amp|apos|gt|lt|nbsp|quot|[lr][sd]quo|[mn]dash|hellip|#\d+|#x[0-9a-fA-F]+);"
MASKS = r"@ @ @|@{5}"
WRONG_DECODING = "â€|Ã[©¡³±¼¶¤]|\N{REPLACEMENT CHARACTER}"
_SMALL_WORD = "an?|and|as|at|but|by|for|from|in|of|on|or|the|to|with"


@dataclass(frozen=True)
class Habit:
    name: str
    pattern: str
    """Arrow reads it. So does Python, if there is a replacement."""
    replacement: str | Callable[[re.Match[str]], str] | None = None
    """What to write in its place. None where that would change or guess the wording."""
    fields: tuple[str, ...] = ("title", "body")

    def holders(self, texts: pa.ChunkedArray) -> np.ndarray:
        return pc.match_substring_regex(texts, self.pattern).to_numpy()

    def occurrences(self, text: str) -> list[str]:
        return [found[0] for found in re.finditer(self.pattern, text)]

    def without(self, text: str) -> str:
        return text if self.replacement is None else re.sub(self.pattern, self.replacement, text).strip()


def _tag_as_space(tag: re.Match[str]) -> str:
    return "\n" if re.match(r"</?(?:br|div|h\d|li|p)\b", tag[0]) else ""


HABITS = (
    Habit("curly quote marks", "[\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}]", '"'),
    Habit("curly apostrophes", "[\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}]", "'"),
    Habit("backticks as quote marks", "``|''", '"'),
    Habit("angle quote marks", "[«»]", '"'),
    Habit("straight quote marks", '"'),
    Habit("straight apostrophes", "'"),
    Habit(
        "spaces in place of apostrophes", r"(?i)\b(?:(?:can|didn|doesn|don|isn|wasn|won) t|(?:it|that) s)\b"
    ),
    Habit("long dashes", "[\N{EN DASH}\N{EM DASH}]"),
    Habit("double hyphens", "--"),
    Habit("ellipses as one character", "…", "..."),
    Habit("double spaces", "  +", " "),
    Habit("tabs or non-breaking spaces", "[\t\N{NO-BREAK SPACE}]+", " "),
    Habit("invisible characters", "[\N{ZERO WIDTH SPACE}\N{SOFT HYPHEN}\N{ZERO WIDTH NO-BREAK SPACE}]", ""),
    Habit("spaces before punctuation", r"([^ \n.]) ([,.;:!?](?:[ \n]|$))", r"\1\2"),
    Habit("no space after a full stop", r"[a-z]{2}\.[A-Z][a-z]"),
    Habit("line breaks", r"\n"),
    Habit("blank lines", r"\n\s*\n"),
    Habit("Windows line ends", r"\r\n?", "\n"),
    Habit("no capital letters", r"^\P{Lu}*\p{Ll}\P{Lu}*$"),
    Habit("no punctuation", r"^[^[:punct:]]+$", fields=("body",)),
    # Five letters, so that an acronym is seldom taken for shouting. One that is, such as COVID-19, has a hyphen.
    Habit("words in capitals", r"\p{Lu}{5}(?:[ ,.:!?]|$)"),
    Habit(
        "a capital on every word",
        rf"^(?:(?:[^\p{{Ll}} ]\S*|{_SMALL_WORD}) +){{4,}}\p{{Lu}}\S*$",
        fields=("title",),
    ),
    Habit("a full stop at the end", r"\p{Ll}\.$", fields=("title",)),
    Habit("HTML tags", HTML_TAG, _tag_as_space),
    Habit("HTML entities", HTML_ENTITY, lambda entity: html.unescape(entity[0])),
    Habit("Markdown", r"\]\(https?://|\*\*\w"),
    Habit("links", r"https?://|pic\.twitter\.com/"),
    Habit("escaped characters", r"\\n|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}"),
    Habit("words masked with @", MASKS),
    Habit("wrongly decoded characters", WRONG_DECODING),
)
