"""A comparison's tables of scores."""

from lightning_unreliable.analysis import classes_of, confusion
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.report.tables import Table, Value, value
from lightning_unreliable.scoring.comparison import Comparison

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


def score_tables(comparison: Comparison) -> list[Table]:
    """One table with a column for each system and one for their difference; from three systems on, a row each."""
    metrics, main = comparison.shown, comparison.shown[0]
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
    title = "Scores on unseen sites." if all(map(comparison.is_unseen, scores)) else "Scores."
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


def class_table(comparison: Comparison) -> Table:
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
