"""A finished audit, as JSON and as text."""

import textwrap
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from lightning_unreliable import __version__
from lightning_unreliable.audit.checklist import Suggestion
from lightning_unreliable.audit.finding import Finding
from lightning_unreliable.audit.growth import Growth
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.audit.scores import PROBE_NAMES, SHORTCUTS, Result, size_in_words
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.probes import Input
from lightning_unreliable.probes.salience import SalientWord
from lightning_unreliable.report.tables import Table, value
from lightning_unreliable.storage import VERSION_KEY
from lightning_unreliable.terminal import printable

FORMAT_VERSION = 1

STRATEGY_NAMES = {
    "given": "the given split",
    "random": "random split",
    "time": "later days",
    FOLDED: "unseen sites, all folds",
    "site": "unseen sites, one split",
    "site_time": "unseen sites, later days",
    "random_label": "labels shuffled by site",
}
# What a score is on, and how its size is told. The best comes first, after the random split.
_HEADLINE = {
    "random": ("a random split", "The random split has {}"),
    FOLDED: ("unseen sites", "Unseen sites are cross-validated, on {}"),
    "time": ("later days", "Later days have {}"),
    "given": ("the given split", "The given split has {}"),
}


@dataclass(frozen=True, repr=False)
class Audit:
    corpus: dict[str, Any]
    options: AuditOptions
    results: dict[tuple[str, str], Result]
    """By model (see `PROBE_NAMES`) and strategy."""
    refused: dict[str, str]
    """Why a strategy has no results, or lacks some."""
    lacks: dict[str, str]
    """For each strategy that the corpus cannot support, what it lacks. Such a score is never put forward."""
    growth: Growth | str
    """Whether more sites or more articles would help, or why that could not be measured."""
    salient: dict[Input, dict[str, dict[str, list[SalientWord]]]]
    """By input, measure and class."""
    checks: list[Finding]
    """The outcome of every check, the gravest first."""
    flagged: pa.Table
    """A row for each article that a finding is about: check, group, id, site, label and title."""
    checklist: list[Suggestion]
    sampling: list[str]
    command: str | None
    """Writes the cleanest split that the corpus supports."""
    clean_command: str | None
    """Writes the corpus without the faults that can be mended, if there are any."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.checks if finding.reaches("info")]

    @property
    def salient_words(self) -> dict[str, list[str]]:
        """Each class's words by weight, from the titles if there are any, as in the paper's Table 3."""
        by_class = next(iter(self.salient.values()), {}).get("weight", {})
        return {label: [word.word for word in words] for label, words in by_class.items()}

    def best(self, strategy: str) -> Result | None:
        """TF-IDF on the fullest input that the corpus has."""
        return self.results.get(("pair", strategy)) or self.results.get(("title", strategy))

    def supported(self, strategy: str) -> Result | None:
        return None if strategy in self.lacks else self.best(strategy)

    @property
    def headline(self) -> str:
        """The main result in a sentence or two. `notes` has the articles and sites behind it."""
        if not (scored := self._headline_results()):
            return "No accuracy could be measured."
        scores = " and ".join(
            f"{own.accuracy.mean:.0%} on {_HEADLINE[own.strategy][0]}" for own in scored.values()
        )
        words = f"{PROBE_NAMES[next(iter(scored.values())).model]} scores {scores}."
        if "random" in scored and (lookup := self.results.get(("site_lookup", "random"))):
            words += f" Knowing only the site gives {lookup.accuracy.mean:.0%}."
        return words if FOLDED in scored else f"{words} Accuracy on unseen sites cannot be measured."

    verdict = headline  # its name in audit.json

    @property
    def notes(self) -> list[str]:
        if not (scored := self._headline_results()):
            return [self.lacks["random"]]
        notes = [_HEADLINE[strategy][1].format(size_in_words(own.size())) for strategy, own in scored.items()]
        notes[0] += f", and chance is {next(iter(scored.values())).chance:.0%}"
        lacks = [self.lacks[strategy] for strategy in ("random", FOLDED) if strategy not in scored]
        return [*(f"{note}." for note in notes), *lacks]

    def _headline_results(self) -> dict[str, Result]:
        """The random split and the best of the others, as far as the corpus supports them."""
        found = {strategy: own for strategy in _HEADLINE if (own := self.supported(strategy))}
        others = [strategy for strategy in found if strategy != "random"]
        return {strategy: own for strategy, own in found.items() if strategy not in others[1:]}

    def table(self, name: str, title: str, *models: str) -> Table:
        """Some probes' accuracies under each strategy, with the size of its parts."""
        present = [model for model in models if any(model == own for own, _ in self.results)]
        rows = [
            [
                words + " *" * (strategy in self.lacks),
                *(f"{size:,}" if size else "-" for size in (best.size("train").articles, *best.size())),
                *(
                    value(own.accuracy) if (own := self.results.get((model, strategy))) else "-"
                    for model in present
                ),
            ]
            for strategy, words in STRATEGY_NAMES.items()
            if (best := self.best(strategy))
        ]
        caption = "Train and test count articles. Accuracy is in percent, with each class counting equally: "
        caption += "the mean, (the standard deviation over seeds) and [the 95% interval]."
        if any(str(row[0]).endswith("*") for row in rows):
            caption += " * The corpus cannot support this split, so its score says little."
        heading = ["split", "train", "test", "test sites", *map(PROBE_NAMES.__getitem__, present)]
        return Table(name, title, caption, heading, rows)

    @property
    def accuracy_table(self) -> Table:
        return self.table("accuracy", "Test accuracy of a bag-of-words model.", "pair", "title")

    def without_text(self) -> Audit:
        """The same with no quotation from any article. Single words remain."""
        checks = [finding.without_text() for finding in self.checks]
        return replace(self, checks=checks, flagged=self.flagged.drop_columns("title"))

    def as_json(self) -> dict[str, Any]:
        return {
            VERSION_KEY: FORMAT_VERSION,
            "version": __version__,
            "verdict": self.headline,
            "notes": self.notes,
            "findings": [finding.as_json() for finding in self.findings],
            "passed": [finding.as_json() for finding in self.checks if finding.severity == "passed"],
            "skipped": {f.check: f.summary for f in self.checks if f.severity == "skipped"},
            "salient_words": self.salient_words,
            "probes": [own.as_json() for own in self.results.values() if own.model not in SHORTCUTS],
            "shortcut_probes": [own.as_json() for own in self.results.values() if own.model in SHORTCUTS],
            "refused_strategies": self.refused,
            "unsupported_strategies": self.lacks,
            "growth": self.growth.as_json() if isinstance(self.growth, Growth) else None,
            "salience": [
                {"input": input, "by": measure, "label": label} | asdict(word)
                for input, measures in self.salient.items()
                for measure, by_class in measures.items()
                for label, words in by_class.items()
                for word in words
            ],
            "checklist": list(map(asdict, self.checklist)),
            "corpus": self.corpus,
            "options": asdict(self.options),
            "sampling": self.sampling,
            "command": self.command,
            "clean_command": self.clean_command,
        }

    def __repr__(self) -> str:
        """The headline, the probes and the findings, for a terminal."""
        name = self.corpus["name"] + (" (synthetic)" if self.corpus["synthetic"] else "")
        lines = [textwrap.fill(" ".join([f"{name}:", self.headline, *self.notes]), 100)]
        if table := self.accuracy_table:
            lines += ["", table.text(), textwrap.fill(table.caption, 100)]
        lines.append("")
        lines += [
            _entry(finding.severity, f"{finding.title}. {finding.message}") for finding in self.findings
        ]
        skipped = defaultdict(list)
        for finding in self.checks:
            if finding.severity == "skipped":
                skipped[finding.summary].append(finding.check)
        lines += [_entry("skipped", f"{', '.join(checks)}: {reason}") for reason, checks in skipped.items()]
        if passed := [finding.check for finding in self.checks if finding.severity == "passed"]:
            lines.append(_entry("passed", ", ".join(passed)))
        if isinstance(self.growth, Growth):
            lines += ["", textwrap.fill(str(self.growth), 100)]
        if self.clean_command:
            lines += ["", "To write a cleaned corpus:", f"  {self.clean_command}"]
        if self.command not in (None, self.clean_command):
            lines += ["", "To write the cleanest split that the corpus supports:", f"  {self.command}"]
        return printable("\n".join(lines))


def _entry(outcome: str, text: str) -> str:
    return textwrap.fill(
        text, 100, initial_indent=outcome.ljust(10), subsequent_indent=" " * 10, break_on_hyphens=False
    )
