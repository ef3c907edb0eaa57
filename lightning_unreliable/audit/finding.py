"""What a check reports."""

from dataclasses import dataclass, field, replace
from textwrap import shorten
from typing import Any, Literal, get_args

import pandas as pd

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Outcome = Literal["skipped", "passed"] | Severity
OUTCOMES: tuple[Outcome, ...] = ("skipped", "passed", *SEVERITIES)

MOST_EXAMPLES = 10


@dataclass(frozen=True)
class Finding:
    severity: Outcome
    summary: str
    """What was measured, in plain words and without any article text."""
    remedy: str = ""
    command: str | None = None
    numbers: dict[str, Any] = field(default_factory=dict)
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Rows of a table, the worst first. A float is a share. Article text goes under the key `text` only."""
    articles: pd.Series | None = field(default=None, repr=False, compare=False)
    """For each row of the corpus that the finding is about, its group of copies or its kind of flaw."""
    check: str = ""
    title: str = ""

    @property
    def message(self) -> str:
        quotes = [example["text"] for example in self.examples[:3] if example.get("text")]
        quoted = ", ".join(f'"{excerpt(quote, 60)}"' for quote in dict.fromkeys(quotes))
        return f"{self.summary} For example: {quoted}." if quotes else self.summary

    def reaches(self, severity: Outcome) -> bool:
        return OUTCOMES.index(self.severity) >= OUTCOMES.index(severity)

    def without_text(self) -> Finding:
        examples = [{key: value for key, value in row.items() if key != "text"} for row in self.examples]
        return replace(self, examples=examples)

    def as_json(self) -> dict[str, Any]:
        rest = {key: value for key, value in vars(self).items() if key not in ("summary", "articles")}
        return {"check": self.check, "severity": self.severity, "message": self.message} | rest


def graded(value: float, warning: float, critical: float = float("inf")) -> Severity:
    return "critical" if value >= critical else "warning" if value >= warning else "info"


def excerpt(text: str, width: int = 160) -> str:
    """The start of a text, on one line.

    >>> excerpt("Subscribe to our\\n newsletter today", 20), excerpt("x" * 30, 5)
    ('Subscribe to our…', 'xxxx…')
    """
    short = shorten(text[: 10 * width], width, placeholder="…")
    return short if short != "…" else f"{text.strip()[: width - 1]}…"
