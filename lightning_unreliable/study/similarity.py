"""Whether the most accurate sites are those that resemble training sites of their label (Table 8)."""

import math

import pandas as pd
import pyarrow as pa
from scipy import stats

from lightning_unreliable.analysis import read_predictions
from lightning_unreliable.analysis.intervals import CONFIDENCE
from lightning_unreliable.report.tables import Table, Value
from lightning_unreliable.results import SITES
from lightning_unreliable.study.plan import FROZEN
from lightning_unreliable.study.results import Results

HEADING = ["model", "distance", "most accurate sites", "least accurate sites", "rank correlation", "sites"]
CAPTION = (
    "A site's similarity score is its least distance to a training site of another label, divided by its least "
    "distance to one of its own label. Shown are the mean (median) of each group, averaged over the runs, and "
    "Spearman's correlation of the score with accuracy over all sites that are large enough to measure."
)


def similarity_tables(results: Results) -> list[Table | str]:
    """With each model's own vectors, as in the paper; and with those of a frozen encoder, for the other models."""
    models = results.plan.models
    own = [row for model in models for row in _rows(results, model, vectors=model)]
    tables: list[Table | str] = [
        Table(
            "similarity",
            "Site similarity and accuracy, on each model's own vectors.",
            CAPTION,
            HEADING,
            own,
            2,
        )
    ]
    if frozen := next((model for model, facts in models.items() if facts["kind"] == FROZEN), None):
        rows = [
            row for model in results.plan.learners if model != frozen for row in _rows(results, model, frozen)
        ]
        title = f"Site similarity on the vectors of {results.plan.words[frozen]}, which no label has shaped."
        tables.append(
            Table(
                "similarity-frozen",
                title,
                f"{CAPTION} Only the accuracy is the model's own.",
                HEADING,
                rows,
                2,
            )
        )
    if not any(tables) and any("group_size" in facts for facts in models.values()):
        tables.append(
            "No site was measured. Distances need sites with distances.min_articles articles in a part."
        )
    return tables


def _rows(results: Results, model: str, vectors: str) -> list[list[str | Value]]:
    plan = results.plan
    folders = {
        (cell.model, cell.draw): plan.run_folder(cell) / plan.part
        for cell in results.manifests
        if cell.strategy == plan.focus
    }
    seeds = [
        pd.read_parquet(path).merge(read_predictions(folder / SITES).select(["site", "accuracy"]).to_pandas())
        for (name, draw), folder in folders.items()
        if name == model and (folder / SITES).exists() and (vectors, draw) in folders
        if (path := folders[vectors, draw] / "similarity.parquet").exists()
    ]
    if not any(map(len, seeds)):
        return []
    from lightning_unreliable.distances import DistanceOptions, similarity_summary  # imports torch

    options = DistanceOptions(group_size=plan.models[vectors]["group_size"])

    def summary(sites: pd.DataFrame) -> dict[str, float]:
        accuracy = dict(zip(sites["site"], sites["accuracy"], strict=True))
        return similarity_summary(pa.Table.from_pandas(sites), accuracy, options)

    groups = pd.DataFrame([summary(sites) for sites in seeds if len(sites)]).mean()
    pooled = pd.concat(seeds).drop(columns="label").groupby("site", as_index=False).mean()
    correlations, rows = summary(pooled), []
    for distance in pooled.columns.drop(["site", "accuracy"]):
        key, sites = f"similarity_{distance}", int(pooled[distance].count())
        ends = [
            Value(f"{groups[f'{key}_{end}_mean']:.2f} ({groups[f'{key}_{end}_median']:.2f})")
            if f"{key}_{end}_mean" in groups
            else "-"
            for end in ("top", "bottom")
        ]
        rows.append(
            [
                plan.words[model],
                distance,
                *ends,
                _correlation(correlations.get(f"{key}_correlation"), sites),
                Value(str(sites)),
            ]
        )
    return rows


def _correlation(rho: float | None, sites: int) -> Value | str:
    """Spearman's correlation, with the interval of Bonett and Wright.

    >>> str(_correlation(0.5, 28))
    '0.50 [0.13, 0.75]'
    """
    if rho is None:
        return "-"
    if sites <= 3 or abs(rho) > 0.9999:
        return Value(f"{rho:.2f}")
    reach = stats.norm.ppf((1 + CONFIDENCE) / 2) * math.sqrt((1 + rho**2 / 2) / (sites - 3))
    low, high = (math.tanh(math.atanh(rho) + sign * reach) for sign in (-1, 1))
    return Value(f"{rho:z.2f}", f"[{low:z.2f}, {high:z.2f}]", clear=low > 0 or high < 0)
