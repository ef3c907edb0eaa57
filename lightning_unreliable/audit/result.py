"""A finished audit, as JSON and as text."""

import textwrap
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from lightning_unreliable import __version__
from lightning_unreliable.audit.checklist import Suggestion
from lightning_unreliable.audit.finding import Finding, counted
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.probes import Grid, Input, ProbeResult
from lightning_unreliable.probes.salience import SalientWord
from lightning_unreliable.storage import VERSION_KEY
from lightning_unreliable.terminal import aligned, printable

FORMAT_VERSION = 1

PROBE_NAMES = {
    ("logistic", "pair"): "words of title and body",
    ("logistic", "title"): "words of the title",
    ("site_lookup", None): "the site alone",
    ("date", None): "the date alone",
    ("length", None): "the length alone",
    ("majority", None): "majority class",
}


@dataclass(frozen=True, repr=False)
class Audit:
    corpus: dict[str, Any]
    options: AuditOptions
    grid: Grid
    shortcuts: Grid
    """The probes on the date alone and the length alone."""
    salient: dict[Input, dict[str, dict[str, list[SalientWord]]]]
    """By input, measure and class."""
    checks: list[Finding]
    """The outcome of every check, the gravest first."""
    flagged: pa.Table
    """A row for each article that a finding is about: check, group, id, site, label and title."""
    checklist: list[Suggestion]
    sampling: list[str]
    command: str | None
    """Writes the cleanest split that the corpus allows."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.checks if finding.reaches("info")]

    @property
    def salient_words(self) -> dict[str, list[str]]:
        """Each class's words by weight, from the titles if there are any, as in the paper's Table 3."""
        by_class = next(iter(self.salient.values()), {}).get("weight", {})
        return {label: [word.word for word in words] for label, words in by_class.items()}

    @property
    def strategies(self) -> list[str]:
        return list(dict.fromkeys(result.strategy for result in self.grid.results))

    def best(self, strategy: str) -> ProbeResult | None:
        """The logistic probe on the fullest input that the corpus has."""
        return self.grid.find("logistic", strategy, "pair") or self.grid.find("logistic", strategy, "title")

    @property
    def verdict(self) -> str:
        if not (random := self.best("random")):
            return f"No probe could run. {self.grid.refused.get('random', '')}".strip()
        site, time, lookup = self.best("site"), self.best("time"), self.grid.find("site_lookup", "random")
        verdict = f"{random.accuracy:.0%} on a random split"
        if site:
            verdict += f", {site.accuracy:.0%} on unseen sites"
        elif time:
            verdict += f", {time.accuracy:.0%} on later days"
        if lookup:
            verdict += f"; knowing only the site gives {lookup.accuracy:.0%}"
        return f"{verdict}." if site else f"{verdict}. Accuracy on unseen sites could not be measured."

    def probe_table(self) -> dict[str, dict[str, ProbeResult]]:
        """The results by the probe's name and by strategy."""
        results = [*self.grid.results, *self.shortcuts.results]
        rows = {
            name: {result.strategy: result for result in results if (result.model, result.input) == key}
            for key, name in PROBE_NAMES.items()
        }
        return {name: row for name, row in rows.items() if row}

    def without_text(self) -> "Audit":
        """The same with no quotation from any article. Single words remain."""
        checks = [finding.without_text() for finding in self.checks]
        return replace(self, checks=checks, flagged=self.flagged.drop_columns("title"))

    def as_json(self) -> dict[str, Any]:
        return {
            VERSION_KEY: FORMAT_VERSION,
            "version": __version__,
            "verdict": self.verdict,
            "findings": [finding.as_json() for finding in self.findings],
            "passed": [finding.as_json() for finding in self.checks if finding.severity == "passed"],
            "skipped": {f.check: f.summary for f in self.checks if f.severity == "skipped"},
            "salient_words": self.salient_words,
            "probes": [result.as_json() for result in self.grid.results],
            "shortcut_probes": [result.as_json() for result in self.shortcuts.results],
            "refused_strategies": self.grid.refused,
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
        }

    def __repr__(self) -> str:
        """The verdict, the probes and the findings, for a terminal."""
        name = self.corpus["name"] + (" (synthetic)" if self.corpus["synthetic"] else "")
        lines = [textwrap.fill(f"{name}: {self.verdict}", 100)]
        if table := self.probe_table():
            rows = [
                [name, *(accuracy_cell(row.get(strategy)) for strategy in self.strategies)]
                for name, row in table.items()
            ]
            heading = f"test accuracy, % (sd), {counted(self.options.seeds, 'seed')}"
            lines += ["", aligned([[heading, *self.strategies], *rows])]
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
        if self.command:
            lines += ["", "To write a clean split:", f"  {self.command}"]
        return printable("\n".join(lines))


def _entry(outcome: str, text: str) -> str:
    return textwrap.fill(
        text, 100, initial_indent=outcome.ljust(10), subsequent_indent=" " * 10, break_on_hyphens=False
    )


def accuracy_cell(result: ProbeResult | None, metric: str = "test/accuracy") -> str:
    """A metric in percent, as mean (sd) over the seeds."""
    if not result or (mean := result.mean(metric)) is None:
        return "-"
    return f"{100 * mean:.1f}" + (f" ({100 * result.sd(metric):.1f})" if len(result.runs) > 1 else "")
