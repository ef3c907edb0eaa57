"""An audit as an HTML page."""

import math
from typing import Any

from lightning_unreliable.audit.growth import Growth
from lightning_unreliable.audit.result import STRATEGY_NAMES, Audit
from lightning_unreliable.audit.scores import Result, size_in_words
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.report import render
from lightning_unreliable.report.sections import Bar, Bars, Block
from lightning_unreliable.report.tables import Table, value
from lightning_unreliable.terminal import counted

_TONES = {"given": "neutral", "random": "leaky", "time": "leaky", FOLDED: "honest", "site_time": "honest"}


def audit_page(audit: Audit) -> str:
    growth = audit.growth if isinstance(audit.growth, Growth) else None
    return render(
        "audit/page.html",
        audit=audit,
        corpus=audit.corpus,
        counted=counted,
        scores=[block for block in _scores(audit) if block],
        strategy_names=STRATEGY_NAMES,
        plot=growth and _plot(growth),
    )


def _scores(audit: Audit) -> list[Block]:
    by_split = [
        _bar(result, STRATEGY_NAMES[strategy], tone)
        for strategy, tone in _TONES.items()
        if (result := audit.supported(strategy))
    ]
    blind = {
        "the site alone": audit.results.get(("site_lookup", "random")),
        "labels shuffled between sites": audit.supported("random_label"),
        "the date alone": audit.results.get(("date", "random")),
        "the length alone": audit.results.get(("length", "random")),
    }
    return [
        Bars(
            "Test accuracy by split.",
            "The line on a bar is its 95% interval, and the dashed line is chance. In orange splits, the test "
            "sites can be in training. In blue ones they are not.",
            by_split,
        ),
        Bars(
            "Accuracy without judging the article.",
            "On a random split. Whatever passes the dashed line is open to any model as a shortcut.",
            [_bar(result, label) for label, result in blind.items() if result and audit.supported("random")],
        ),
        audit.accuracy_table,
        audit.table(
            "baselines",
            "Test accuracy without reading the words.",
            "site_lookup",
            "date",
            "length",
            "majority",
        ),
        _vote_table(audit),
    ]


def _bar(result: Result, label: str, tone: Any = "neutral") -> Bar:
    score, note = result.accuracy, size_in_words(result.size())
    return Bar(label.capitalize(), note, score.mean, tone, result.chance, low=score.low, high=score.high)


def _vote_table(audit: Audit) -> Table:
    rows: list[Any] = []
    if result := audit.supported(FOLDED):
        for words, part, metric in (
            ("articles of unseen sites", "test", None),
            ("new articles of the training sites", "seen", None),
            ("unseen sites, each by the majority of its articles", "test", "site_accuracy"),
        ):
            if found := result.grid.accuracy(result.model, FOLDED, part, metric):
                rows.append(
                    [words, f"{result.mean(f'{part}/articles'):,.0f}", f"{found.sites:,}", value(found)]
                )
    caption = "The same models, in percent with the 95% interval. For articles, each class counts equally."
    return Table(
        "folds",
        "The cross-validation in detail.",
        caption,
        ["scored on", "articles", "outlets", "accuracy"],
        rows,
    )


def _plot(growth: Growth) -> dict[str, Any]:
    """The points and the ticks of the curve, as shares of the plot's width and height."""
    points = [*growth.curve, *filter(None, [growth.larger])]
    ends = [
        end
        for point in points
        for end in (point.accuracy.low, point.accuracy.mean, point.accuracy.high)
        if end is not None
    ]
    bottom, top = math.floor(10 * min(ends)), math.floor(10 * max(ends)) + 1

    def height(share: float | None) -> float:
        return (10 * (share or 0) - bottom) / (top - bottom)

    places = {point.sites: (n + 0.5) / len(growth.curve) for n, point in enumerate(growth.curve)}
    return {
        "ticks": {f"{10 * tenth}%": height(tenth / 10) for tenth in range(bottom, top + 1)},
        "points": [
            {
                "point": point,
                "x": places[point.sites] + 0.06 * (point is growth.larger),
                "larger": point is growth.larger,
            }
            | {name: height(getattr(point.accuracy, name)) for name in ("low", "mean", "high")}
            for point in points
        ],
    }
