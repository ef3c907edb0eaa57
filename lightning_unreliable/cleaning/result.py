"""A finished cleaning, for the terminal and as a dataset card."""

import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from lightning_unreliable import __version__
from lightning_unreliable.audit import Audit, Finding
from lightning_unreliable.audit.scores import PROBE_NAMES, size_in_words
from lightning_unreliable.cleaning.options import CleanOptions
from lightning_unreliable.cleaning.rounds import REMOVED
from lightning_unreliable.corpus.layouts.saved import CLEANED
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.report.tables import Table, Value, as_markdown, value
from lightning_unreliable.terminal import printable

CHANGED, CARD = "changes.parquet", "README.md"


@dataclass(frozen=True, repr=False)
class Cleaned:
    folder: Path
    options: CleanOptions
    command: str
    before: Audit
    after: Audit
    """Both are brief: they have every check but one, and only the random split and the folds."""
    changes: pa.Table
    """A row for each removal and each edit, as in changes.parquet."""
    no_folds: str | None
    """Why the corpus has no folds, if it has none."""

    @property
    def limits(self) -> list[Finding]:
        """What the audit still finds."""
        return self.after.findings

    @property
    def summary(self) -> str:
        before, after = self.before.corpus["articles"], self.after.corpus["articles"]
        frame = self.changes.select(["id", "action"]).to_pandas()
        edited = set(frame.id) - set(frame.id[frame.action == REMOVED])
        return f"{after:,} of its {before:,} articles are kept, and {len(edited):,} of those were edited."

    def _steps(self) -> Table:
        frame = self.changes.select(["id", "action", "step", "reason"]).to_pandas()
        counts = frame.groupby(["action", "step", "reason"]).id.nunique().reset_index()
        counts = counts.sort_values(["action", "id"], ascending=False, kind="stable")
        rows = [[*words, f"{size:,}"] for *words, size in counts.to_numpy()]
        return Table(
            "steps", "What was changed.", "", ["action", "step", "reason", "articles"], rows, labels=3
        )

    def _figures(self) -> Table:
        corpora = self.before.corpus, self.after.corpus
        rows: list[list[str | Value]] = [
            [name, *(f"{own[name]:,}" for own in corpora)] for name in ("articles", "sites")
        ]
        for label in corpora[0]["classes"]:
            rows.append(
                [f"articles of {label}", *(f"{own['classes'][label]['articles']:,}" for own in corpora)]
            )
        caption = ""
        for strategy, words in (("random", "on a random split"), (FOLDED, "on unseen sites")):
            results = [audit.supported(strategy) for audit in (self.before, self.after)]
            if shown := next(filter(None, results), None):
                rows.append([f"accuracy {words}", *(value(own.accuracy if own else None) for own in results)])
                rows.append(["measured on", *(size_in_words(own.size()) if own else "-" for own in results)])
                caption = (
                    f"Accuracy is that of {PROBE_NAMES[shown.model]}, in percent, with each class counting equally. "
                    "In brackets are the standard deviation over seeds and the 95% interval."
                )
        if caption and corpora[0]["articles"] > self.options.probe_articles:
            caption += (
                f" It is measured on a random sample of up to {self.options.probe_articles:,} articles."
            )
        return Table("figures", "Before and after.", caption, ["", "before", "after"], rows)

    def _findings(self) -> Table:
        after = {finding.check: finding.severity for finding in self.after.checks}
        rows = [[finding.title, finding.severity, after[finding.check]] for finding in self.before.findings]
        return Table("findings", "The audit's findings.", "", ["check", "before", "after"], rows, labels=3)

    def __repr__(self) -> str:
        figures = self._figures()
        pieces = [f"{self.before.corpus['name']}: {self.summary}"]
        pieces += [table.text() for table in (self._steps(), self._findings()) if table]
        pieces += [f"{figures.text()}\n{textwrap.fill(figures.caption, 100)}".strip()]
        pieces += [textwrap.fill(f"No folds were written. {self.no_folds}", 100)] * bool(self.no_folds)
        return printable("\n\n".join(pieces))

    def card(self) -> str:
        """README.md, which also tells `datasets.load_dataset` what to open. It quotes no article."""
        corpus, options = self.before.corpus, self.options
        configs: list[dict[str, Any]] = [{"config_name": "default", "data_files": CLEANED, "default": True}]
        configs += [{"config_name": "changes", "data_files": CHANGED}] * bool(len(self.changes))
        about = {
            "task_categories": ["text-classification"],
            "tags": ["lightning-unreliable"],
            "configs": configs,
        }
        left_out = [
            f"Reading had left out {sum(sizes.values()):,} more rows: {as_markdown(reason)}."
            for reason, sizes in corpus["left_out"].items()
        ]
        off = [
            f"`{name}`"
            for name, on in asdict(options).items()
            if on is False and name not in ("text", "keep_titles")
        ]
        limits = [
            f"- **{as_markdown(own.title)}** ({own.severity}). {as_markdown(own.summary)}"
            for own in self.limits
        ]
        if lack := self.after.lacks.get(FOLDED):
            limits.insert(0, f"- **Accuracy on unseen sites cannot be measured.** {as_markdown(lack)}")
        pieces = [
            f"---\n{yaml.safe_dump(about, sort_keys=False)}---",
            f"# {as_markdown(corpus['name'])}, cleaned",
            " ".join(
                [
                    f"A cleaned version of the {'synthetic ' * corpus['synthetic']}corpus "
                    f"{as_markdown(corpus['name'])}. {self.summary}",
                    *left_out,
                    "The labels, the licence and the credit are those of the original.",
                ]
            ),
            self._figures().markdown(),
            "## Use",
            *self._usage(),
            "## How it was made",
            f"With lightning-unreliable {__version__}, from a corpus with the fingerprint `{corpus['fingerprint']}`:",
            textwrap.indent(printable(self.command).replace("\n", "\\n"), "    "),
            f"These steps were turned off: {', '.join(off)}." * bool(off),
            self._steps().markdown() if len(self.changes) else "Nothing needed changing.",
            self._findings().markdown() if self.before.findings else "",
            "## Limits",
            "An audit of the cleaned corpus still finds these." if limits else "An audit finds nothing more.",
            "\n".join(limits),
        ]
        return "\n\n".join(piece.strip("\n") for piece in pieces if piece) + "\n"

    def _usage(self) -> list[str]:
        columns = (
            f"`{CLEANED}` has the cleaned `title` and `body`, and the original's other columns."
            if self.options.text
            else f"`{CLEANED}` has no text. With the original corpus at hand, run the command below without "
            "`--text false` to get the cleaned text."
        )
        code = 'articles = datasets.load_dataset("THIS_FOLDER", split="train")'
        if self.no_folds:
            folds = f"There are no folds. {as_markdown(self.no_folds)}"
        else:
            code += (
                '\ntest = articles.filter(lambda article: article["fold"] == 0)'
                '\ntrain = articles.filter(lambda article: article["fold"] not in (0, None))'
            )
            folds = (
                f"`fold` runs from 0 to {self.options.folds - 1}, and no outlet is in two folds. Test on each fold "
                "in turn, and train on the others. An article without a site has no fold."
            )
        return [
            f"```python\nimport datasets\n\n{code}\n```",
            f"{columns} `source_file` and `source_row` (from 1) say where each article came from. `{CHANGED}` lists "
            "every removal and edit with its reason.",
            folds,
        ]
