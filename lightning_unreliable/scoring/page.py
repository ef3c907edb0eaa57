"""A comparison in the terminal and as a report."""

import textwrap
from collections.abc import Sequence

from lightning_unreliable.analysis import ROUGH_BELOW_SITES, classes_of, confusion
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.report.sections import Bar, Bars, Block, Report, Section
from lightning_unreliable.report.tables import TERMINAL_WIDTH, Table, Value, value
from lightning_unreliable.scoring.comparison import COMPARED, Comparison
from lightning_unreliable.scoring.sites import relabelling_table, site_table
from lightning_unreliable.terminal import printable, some

# metric: (its name, a shorter one for the head of a column, its meaning)
WORDS = {
    "balanced_accuracy": (
        "balanced accuracy",
        "balanced",
        "the accuracy on each class's articles, averaged over the classes. To answer always with the largest class "
        "earns no more than guessing.",
    ),
    "accuracy": ("accuracy", "accuracy", "the share of all articles that are predicted rightly."),
    "site_mean_accuracy": (
        "site-mean accuracy",
        "site mean",
        "like balanced accuracy, but each site of a class counts alike, so that no large site decides it.",
    ),
    "macro_f1": ("macro-F1", "macro-F1", "the F1 score of each class, averaged over the classes."),
    "mcc": ("MCC", "MCC", "the Matthews correlation of predictions and labels. Guessing gives 0."),
    "site_accuracy": (
        "site vote",
        "site vote",
        "the share of sites whose label is the class predicted for most of their articles.",
    ),
    "worst_sites_accuracy": (
        "worst fifth of sites",
        "worst fifth",
        f"the mean accuracy on the least accurate fifth of the sites that have {ENOUGH_ARTICLES} articles or more.",
    ),
}
INTERVALS = (
    "The articles of one outlet, which is one publisher with all of its sites, tend to be right or wrong together. "
    "So an interval treats the outlets as the sample: it says how far the score could move on other outlets like "
    f"these. Under {ROUGH_BELOW_SITES} outlets it is marked as rough. A difference is paired: both systems are "
    "scored on the same articles, so an outlet that is hard for both cancels. It is in bold if its interval "
    "leaves out zero."
)


def comparison_text(comparison: Comparison) -> str:
    """The tables, and what a reader must know about them."""
    tables = [table for table in score_tables(comparison) if table]
    lines = [*dict.fromkeys(table.caption for table in tables if table.caption), *_notes(comparison)]
    if candidates := [str(row[0]) for row in relabelling_table(comparison).rows]:
        lines.append(f"Sites whose label the predictions contradict (see the report): {some(candidates, 5)}.")
    wrapped = [
        textwrap.fill(line, TERMINAL_WIDTH, break_on_hyphens=False, break_long_words=False) for line in lines
    ]
    return printable("\n\n".join([*(table.text() for table in tables), "\n".join(wrapped)]))


def comparison_report(
    comparison: Comparison,
    kind: str,
    name: str,
    facts: Sequence[str] = (),
    notes: Sequence[str] = (),
    method: Sequence[Block] = (),
) -> Report:
    """`facts` follow the counts under the name, `notes` follow the headline, and `method` opens the last section."""
    metric = _main_metric(comparison)
    ranked = sorted(comparison.systems, key=lambda own: -comparison.scored[own].metrics.get(metric, -1))
    lead = next((own for own in ranked if own != comparison.reference), ranked[0])
    counts = comparison.scored[lead].metrics
    sizes = [
        f"{counts[noun]:,} {noun[: -1 if counts[noun] == 1 else None]}" for noun in ("articles", "sites")
    ]
    meanings = [[WORDS[own][0], WORDS[own][2]] for own in _metrics(comparison)]
    sections = [
        Section("scores", "Scores", [_bars(comparison), *score_tables(comparison), _class_table(comparison)]),
        Section("relabelling", "Candidates for relabelling", [relabelling_table(comparison)]),
        Section("sites", "Sites", [site_table(comparison)]),
        Section(
            "method",
            "Method",
            [
                *method,
                Table("metrics", "What the scores mean.", "", ["score", "meaning"], meanings, 2),
                INTERVALS,
            ],
        ),
    ]
    headline, *details = _headline(comparison, lead, metric)
    return Report(kind, name, [*sizes, *facts], headline, [*details, *_notes(comparison), *notes], sections)


def score_tables(comparison: Comparison) -> list[Table]:
    """One table with a column for each system and one for their difference; from three systems on, a row each."""
    metrics, main = _metrics(comparison), _main_metric(comparison)
    scores = {name: [value(comparison.estimate(name, own)) for own in metrics] for name in comparison.systems}
    differences = [
        [value(pair.estimates.get(own), difference=True) for own in metrics] for pair in comparison.pairs
    ]
    others: dict[str, list[Value | str]] = {}
    if comparison.seen:
        others["on seen sites"] = [value(comparison.estimate(name, main, seen=True)) for name in scores]
        others["seen minus unseen"] = [value(comparison.gap(name, main), difference=True) for name in scores]
    counts = {
        noun: [Value(f"{own.metrics[noun]:,}") for own in comparison.scored.values()]
        for noun in ("articles", "sites")
    }
    unit = "outlets" if any(own.metrics["sites"] for own in comparison.scored.values()) else "articles"
    caption = f"Percent, with 95% intervals over {unit}."
    if comparison.seen:
        caption += f" Seen sites are those that a system was trained on; their score is the {WORDS[main][0]}."
    title = "Scores on unseen sites." if _all_unseen(comparison) else "Scores."
    rows: list[list[Value | str]]
    if len(scores) <= 2:
        rows = [
            [WORDS[own][0], *cells]
            for own, *cells in zip(metrics, *scores.values(), *differences, strict=True)
        ]
        blank = [""] * len(differences)
        rows[1:1] = [[f"  {heading}", *cells, *blank] for heading, cells in others.items()]
        rows += [[heading, *cells, *blank] for heading, cells in counts.items()]
        caption += "".join(
            f" The difference is {pair.system} minus {pair.reference}." for pair in comparison.pairs
        )
        return [Table("scores", title, caption, ["", *scores, *["difference"] * len(differences)], rows)]
    heading = [WORDS[own][1] for own in metrics]
    rows = [[name, *cells] for name, cells in scores.items()]
    tables = [Table("scores", title, caption, ["system", *heading], rows)]
    if others or len({str(size) for size in counts["articles"]}) > 1:
        rows = [list(row) for row in zip(scores, *counts.values(), *others.values(), strict=True)]
        tables.append(Table("scored", "What each was scored on.", "", ["system", *counts, *others], rows))
    caption = (
        f"Differences are paired, in points. Their intervals are widened so that those of all {len(differences)} "
        "pairs of systems hold together 95% of the time (Bonferroni)."
    )
    for number, reference in enumerate(dict.fromkeys(pair.reference for pair in comparison.pairs), 1):
        pairs = zip(comparison.pairs, differences, strict=True)
        rows = [[pair.system, *cells] for pair, cells in pairs if pair.reference == reference]
        title = f"Difference from {reference}."
        tables.append(Table(f"differences-{number}", title, caption, ["system", *heading], rows))
    return tables


def _metrics(comparison: Comparison) -> list[str]:
    return [own for own in COMPARED if any(own in scores.tally for scores in comparison.scored.values())]


def _main_metric(comparison: Comparison) -> str:
    """Balanced accuracy, unless the articles are all of one class."""
    return _metrics(comparison)[0]


def _all_unseen(comparison: Comparison) -> bool:
    return all(_unseen(comparison, name) for name in comparison.systems)


def _unseen(comparison: Comparison, name: str) -> bool:
    """Whether it is known that the system was scored on no outlet of its training."""
    metrics, folded = (
        comparison.scored[name].metrics,
        "fold" in comparison.systems[name].predictions.column_names,
    )
    return metrics.get("outlets_in_training", 0 if folded and metrics["sites"] else None) == 0


def _headline(comparison: Comparison, lead: str, metric: str) -> list[str]:
    """A sentence on the best system that is not the reference, and some that qualify it."""
    found = comparison.estimate(lead, metric)
    assert found
    where = "On unseen sites, " if _unseen(comparison, lead) else ""
    seen = comparison.estimate(lead, metric, seen=True)
    beside = f"; on the sites that it was trained on, {seen.mean:.1%}" if seen else ""
    sentences = [f"{where}{lead} scores {found.mean:.1%}{beside}."]
    interval = "" if found.low is None else f", with a 95% interval of {found.low:.1%} to {found.high:.1%}"
    sentences.append(f"That is its {WORDS[metric][0]}{interval}.")
    gains = [
        (
            own.mean if pair.system == lead else -own.mean,
            pair.reference if pair.system == lead else pair.system,
            own,
        )
        for pair in comparison.pairs
        if lead in (pair.system, pair.reference) and (own := pair.estimates.get(metric))
    ]
    if gains:
        gain, other, own = min(gains, key=lambda row: row[0])
        doubt = "" if own.clear else ", which could be chance"
        sentences.append(
            f"It is {100 * abs(gain):.1f} points {'above' if gain >= 0 else 'below'} {other}{doubt}."
        )
    return sentences


def _notes(comparison: Comparison) -> list[str]:
    """What could make a score mislead. Systems with the same note share it."""
    holders: dict[str, list[str]] = {}
    for name, system in comparison.systems.items():
        metrics, notes = comparison.scored[name].metrics, list(system.notes)
        if shared := metrics.get("outlets_in_training"):
            notes.append(
                f"{shared:,} of the {metrics['outlets']:,} outlets were in training, so this is not a score on "
                "unseen sites."
            )
        if metrics.get("mcc_high", 0) < 0:
            notes.append("It does clearly worse than guessing. Check that its classes are not swapped.")
        for note in notes:
            holders.setdefault(note, []).append(name)
    alike = len(comparison.systems)
    notes = [note if len(names) == alike else f"{some(names)}: {note}" for note, names in holders.items()]
    for pair in comparison.pairs:
        if pair.articles < max(
            comparison.scored[own].metrics["articles"] for own in (pair.system, pair.reference)
        ):
            outcome = f"Their difference is over the {pair.articles:,} that they share."
            notes.append(
                f"{pair.system} and {pair.reference} were not scored on the same articles. "
                + (outcome if pair.articles else "They share none, so they have no paired difference.")
            )
    return notes


def _bars(comparison: Comparison) -> Bars:
    metric, bars = _main_metric(comparison), []
    for name, system in comparison.systems.items():
        classes = int(confusion(system.predictions).any(axis=1).sum())
        chance = 1 / classes if metric == "balanced_accuracy" else None
        if own := comparison.estimate(name, metric):
            unseen = _unseen(comparison, name)
            note = "unseen sites" if unseen else ""
            bars.append(
                Bar(name, note, own.mean, "honest" if unseen else "neutral", chance, (), own.low, own.high)
            )
        if own := comparison.estimate(name, metric, seen=True):
            bars.append(
                Bar(name, "sites that it was trained on", own.mean, "leaky", chance, (), own.low, own.high)
            )
    caption = "The black line is the 95% interval, and the dashed line is what guessing scores."
    return Bars(f"{WORDS[metric][0].capitalize()}.", caption, bars)


def _class_table(comparison: Comparison) -> Table:
    shares: dict[str, dict[str, Value]] = {}
    for name, system in comparison.systems.items():
        matrix = confusion(system.predictions)
        for label, right, size in zip(
            classes_of(system.predictions), matrix.diagonal(), matrix.sum(axis=1), strict=True
        ):
            if size:
                shares.setdefault(label, {})[name] = Value(f"{100 * right / size:.1f}", f"of {size:,}")
    rows: list[list[Value | str]] = [
        [label, *(own.get(name, "-") for name in comparison.systems)] for label, own in shares.items()
    ]
    caption = "The percent of each label's articles that are predicted rightly."
    return Table("classes", "By class.", caption, ["label", *comparison.systems], rows)
