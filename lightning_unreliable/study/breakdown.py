"""Where models fail: by month, by word and by site size. For a study's models, or for a single run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from lightning_unreliable.analysis import ROUGH_BELOW_SITES
from lightning_unreliable.analysis.months import accuracy_by_month
from lightning_unreliable.analysis.site_size import TOLERANCE, accuracy_by_site_size, vote_curve
from lightning_unreliable.report import figures
from lightning_unreliable.report.sections import Block, Folded, Panels, Section
from lightning_unreliable.report.tables import Table, Value
from lightning_unreliable.study.words import OUTCOMES, outcome_words

PMI = "PMI is the pointwise mutual information of a word with that outcome. Accuracy is in percent."
LEAST_IN_MONTH = 10
LISTED_WORDS = 15


class Run(NamedTuple):
    name: str
    """Names its files."""
    words: str
    seeds: Mapping[int, pa.Table]
    """The predictions of each seed."""


def month_blocks(runs: Sequence[Run], where: str, name: str = "months") -> list[Block]:
    """The paper's Figure 1. `where` names the articles, and `name` the files."""
    pictures = []
    rows: list[list[str | Value]] = []
    for key, model, seeds in runs:
        lines = {}
        for seed, predictions in seeds.items():
            months = accuracy_by_month(predictions).set_index("month")
            for month, own in months.iterrows():
                numbers = (
                    f"{own['articles']:,.0f}",
                    _percent(own["accuracy"]),
                    _percent(own["majority_baseline"]),
                )
                rows.append([model, str(month)[:7], *map(Value, (str(seed), *numbers))])
            if len(months := months[months["articles"] >= LEAST_IN_MONTH]):
                lines[seed] = months["accuracy"].asfreq("MS")
        if lines:
            pictures.append(figures.month_lines(f"{name}-{key}", model, lines))
    caption = (
        f"A line is one seed. Months with under {LEAST_IN_MONTH} articles are left out. "
        "The mix of classes and sites changes from month to month, so a dip need not be the work of time."
    )
    heading = ["model", "month", "seed", "articles", "accuracy", "majority baseline"]
    return [
        Panels(f"Accuracy by month, on {where}.", caption, pictures),
        "" if pictures else f"No month has {LEAST_IN_MONTH} dated articles in {where}.",
        Folded(
            "The numbers by month",
            [Table(name, f"Accuracy by month, on {where}.", "Percent.", heading, rows, 2)],
        ),
    ]


def word_section(runs: Sequence[Run], titles: pa.Table, where: str) -> Section:
    """The paper's Figure 2."""
    pictures, lists = [], []
    for key, model, seeds in runs:
        words, tables = outcome_words(seeds, titles), []
        for outcome in OUTCOMES:
            own, name = words[words["outcome"] == outcome], f"words-{key}-{outcome}"
            pictures.append(figures.word_cloud(name, model, outcome, list(own["word"]), list(own["pmi"])))
            rows = [
                [word, *map(Value, (f"{pmi:.2f}", f"{articles:,}", _percent(accuracy), f"{sites:,}"))]
                for _, word, pmi, articles, accuracy, sites in own.head(LISTED_WORDS).itertuples(index=False)
            ]
            heading = ["word", "PMI", "articles", "accuracy", "sites"]
            tables.append(
                Table(name, f"Words of the titles that {model} gets {outcome}.", PMI, heading, rows)
            )
        lists.append(Folded(f"The ranked words of {model}", tables))
    caption = (
        f"From the titles of {where}, sized by their pointwise mutual information with "
        "the outcome. The lists say how many sites use a word: with one or two, it marks a site, not a topic."
    )
    figure = Panels("The words of right and wrong predictions.", caption, list(filter(None, pictures)))
    nothing = "" if any(lists) else "No word is common enough among both right and wrong predictions to rank."
    return Section("words", "Words", [figure, *lists, nothing] if runs else [])


def size_section(runs: Sequence[Run], where: str, unseen: bool) -> Section:
    """The paper's Figure 3. `unseen` is whether the sites are known to be new to the models."""
    pictures, bands = [], []
    for key, model, seeds in runs:
        frame = pd.concat([accuracy_by_site_size(table).assign(seed=seed) for seed, table in seeds.items()])
        if len(frame):
            sums = (
                frame.assign(hits=frame["sites"] * frame["accuracy"]).groupby("band")[["hits", "sites"]].sum()
            )
            pooled = sums["hits"] / sums["sites"]
            by_seed = frame.pivot(index="band", columns="seed", values="accuracy").reindex(pooled.index)
            pictures.append(figures.size_lines(f"site-size-{key}", model, by_seed, pooled))
            bands += [
                [model, band, Value(f"{n:,}"), Value(_percent(pooled[band]))]
                for band, n in sums["sites"].items()
            ]

    curves = {model: curve for _, model, seeds in runs if (curve := vote_curve(seeds))}
    rows: list[list[str | Value]] = []
    for model, curve in curves.items():
        needed, most = curve.needed, max(curve.accuracy)
        scores = [_percent(own) for own in (curve.accuracy[1], curve.accuracy[needed or most], curve.whole)]
        enough = Value(str(needed or f"over {most}"), "rough" if curve.sites < ROUGH_BELOW_SITES else "")
        rows.append([model, enough, *map(Value, [*scores, f"{curve.sites:,}"])])
    lines = {model: curve.accuracy for model, curve in curves.items()}
    blocks: list[Block] = [
        Table(
            "articles-needed",
            f"How many articles a {'new site' if unseen else 'site of this part'} needs.",
            f"The least sample whose vote is within {100 * TOLERANCE:.0f} points of the vote of all a site's "
            f"articles, on {where}. Accuracy in percent. More articles do not help a site that the model misjudges."
            + " These sites can have been in training, and a new site can need many more."
            * (not unseen),
            ["model", "articles needed", "vote of 1", "vote of that many", "vote of all", "sites"],
            rows,
        ),
        Panels(
            "Site accuracy against the number of articles that vote.",
            "First for random samples of the larger sites, where only the number changes. Then for each model by "
            "the sites' real sizes, where small sites can also differ in kind.",
            [figures.sample_lines("site-size-samples", lines), *pictures] if lines else pictures,
        ),
        Folded(
            "The numbers by real size",
            [
                Table(
                    "site-size",
                    "Accuracy of the site vote, by the number of articles that a site has.",
                    "Percent.",
                    ["model", "articles", "votes", "accuracy"],
                    bands,
                    2,
                )
            ],
        ),
    ]
    return Section("size", "Site size", blocks)


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"
