"""A comparison's tables of sites."""

import pandas as pd

from lightning_unreliable.analysis import site_votes
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.report.tables import Table, Value
from lightning_unreliable.scoring.comparison import Comparison

MOST_SITES = 5000
MOST_CANDIDATES = 20


def site_table(comparison: Comparison) -> Table:
    """A row for each site, the least accurate first."""
    sites = comparison.sites.dropna(subset="label")
    largest = sites.groupby("site")["articles"].max().nlargest(MOST_SITES).index
    shown = sites[sites["site"].isin(largest)]
    order = shown.groupby("site").agg(accuracy=("accuracy", "mean"), articles=("articles", "max"))
    caption = (
        "The percent of its articles that are predicted rightly, the least first. Where the vote of its articles "
        "is not its label, the vote stands beside that. A site whose articles have several labels shows the "
        "most common one."
    )
    if len(shown) < len(sites):
        caption += f" These are the {MOST_SITES:,} largest sites. sites.parquet has them all."
    order = order.sort_values(["accuracy", "articles"], ascending=[True, False])
    return _table("sites", "Every site.", caption, comparison, shown, order.index)


def relabelling_table(comparison: Comparison) -> Table:
    """The sites that were not in training, and most of whose articles are predicted as another class."""
    frames = []
    for name, system in comparison.systems.items():
        sites = comparison.scored[name].sites
        held_out = sites.filter(sites["in_training"].fill_null(False).to_numpy() == 0)["site"].to_pandas()
        if "answered" in system.predictions.column_names:  # a refusal says nothing about a label
            sites = site_votes(system.predictions.filter(system.predictions["answered"]))
        frame = sites.drop_columns("probabilities").to_pandas().assign(system=name, in_training=False)
        # Where a site's articles have labels of their own, it has no one label to change.
        frames.append(frame[frame["site"].isin(held_out) & frame["mixed"].eq(False)])
    sites = pd.concat(frames)
    # A system that may be only guessing contradicts labels at random. Its skill is judged with each site alike, or
    # one large site with a wrong label could hide itself.
    chance = 1 / max(sites["label"].nunique(), 2)
    skilled = [
        name
        for name, own in comparison.scored.items()
        if own.metrics.get("site_mean_accuracy_low", 0) > chance + 1e-9  # beyond rounding
    ]
    judges = sites[
        sites["system"].isin([name for name in skilled if name != comparison.reference] or skilled)
    ]
    means = judges.groupby("site")[["accuracy", "articles"]].mean()
    means = means[(means["accuracy"] < 0.5) & (means["articles"] >= ENOUGH_ARTICLES)]
    # One more right and one more wrong article (Laplace), so that 0 of 50 comes before 0 of 5.
    order = ((means["accuracy"] * means["articles"] + 1) / (means["articles"] + 2)).nsmallest(MOST_CANDIDATES)
    caption = (
        f"Sites with at least {ENOUGH_ARTICLES} articles, most of which are predicted as another class, the clearest "
        "case first. The number is the percent that agree with the label. The label may be wrong or out of date, "
        "or the system may be wrong: read some of the site's articles before you change it."
    )
    title = "Sites whose label the predictions contradict."
    return _table(
        "relabelling", title, caption, comparison, sites[sites["site"].isin(order.index)], order.index
    )


def _table(
    name: str, title: str, caption: str, comparison: Comparison, sites: pd.DataFrame, order: pd.Index
) -> Table:
    cells, facts = {}, {}
    for row in sites.itertuples():
        notes = [f"vote: {row.prediction}"] * (row.prediction != row.label) + ["in training"] * (
            row.in_training is True
        )
        cells[row.site, row.system] = Value(f"{100 * row.accuracy:.0f}", ", ".join(notes))
        site = row.site if row.outlet == row.site else f"{row.site} (outlet {row.outlet})"
        facts[row.site] = [
            site,
            f"mostly {row.label}" if row.mixed else row.label,
            Value(f"{row.articles:,}"),
        ]
    rows = [[*facts[site], *(cells.get((site, own), "-") for own in comparison.systems)] for site in order]
    return Table(name, title, caption, ["site", "label", "articles", *comparison.systems], rows, labels=2)
