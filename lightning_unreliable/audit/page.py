"""An audit as an HTML page."""

from typing import Any

from lightning_unreliable.audit.finding import counted
from lightning_unreliable.audit.result import Audit, accuracy_cell
from lightning_unreliable.probes import ProbeResult
from lightning_unreliable.report import render

# strategy: (name, what it tests on, whether that is new to the model)
_STRATEGIES = {
    "given": ("The given split", "as it came with the corpus", "neutral"),
    "random": ("Random split", "sites and days seen in training", "leaky"),
    "time": ("Later days", "sites may be seen in training", "leaky"),
    "site": ("Unseen sites", "no site is in training", "honest"),
    "site_time": ("Unseen sites, later days", "the paper's recommendation", "honest"),
}


def audit_page(audit: Audit) -> str:
    return render(
        "audit/page.html",
        audit=audit,
        corpus=audit.corpus,
        counted=counted,
        accuracy_bars=[
            _bar(result, *words)
            for strategy, words in _STRATEGIES.items()
            if (result := audit.best(strategy))
        ],
        shortcut_bars=_shortcut_bars(audit),
        probe_rows=[
            [name, *(accuracy_cell(row.get(strategy)) for strategy in audit.strategies)]
            for name, row in audit.probe_table().items()
        ],
        vote_rows=_vote_rows(audit),
    )


def _bar(result: ProbeResult, label: str, note: str, tone: str = "neutral") -> dict[str, Any]:
    measured = {"value": result.accuracy, "points": result.values(), "chance": result.chance}
    return {"label": label, "note": note, "tone": tone, **measured}


def _shortcut_bars(audit: Audit) -> list[dict[str, Any]]:
    probes = [
        (audit.grid.find("site_lookup", "random"), "The site alone", "its usual label in training"),
        (audit.best("random_label"), "Made-up labels", "shuffled between the sites"),
        (audit.shortcuts.find("date", "random"), "The date alone", "no text is read"),
        (audit.shortcuts.find("length", "random"), "The length alone", "of title and body"),
    ]
    return [_bar(result, label, note) for result, label, note in probes if result]


def _vote_rows(audit: Audit) -> list[list[str]]:
    metrics = ("val/accuracy", "test/accuracy", "seen/accuracy", "test/site_accuracy")
    return [
        [name, *(accuracy_cell(row["site"], metric) for metric in (*metrics, "test/site_majority_baseline"))]
        for name, row in audit.probe_table().items()
        if "site" in row and row["site"].model == "logistic"
    ]
