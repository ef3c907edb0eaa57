"""Whether a model does best on the sites that resemble its training sites of the same label (Table 8)."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from scipy.stats import spearmanr

from lightning_unreliable.distances.formulas import DISTANCES
from lightning_unreliable.distances.options import DistanceOptions


def similarity_scores(
    distances: pa.Table,
    site_labels: Mapping[str, str | None],
    train_site_labels: Mapping[str, str | None],
    options: DistanceOptions | None = None,
) -> pa.Table:
    """The least distance to a training site of another label over the least to one of the same label.

    There is a row for each evaluation site that has both kinds, with its site, label and a score for each
    distance. A site is not compared with itself, and a score that would divide by zero is null.
    """
    options = options or DistanceOptions()
    metrics = [name for name in distances.column_names if name in DISTANCES]
    pairs = distances.to_pandas()
    if "mmd" in metrics:
        pairs["mmd"] = pairs["mmd"].clip(lower=options.mmd_floor)
    label, train_label = pairs["site"].map(site_labels.get), pairs["train_site"].map(train_site_labels.get)
    known = label.notna() & train_label.notna() & (pairs["site"] != pairs["train_site"])
    same, other = (
        pairs[known & kind].groupby("site")[metrics].min()
        for kind in (label == train_label, label != train_label)
    )
    same, other = same.align(other, join="inner")
    scores = (other / same.where(same > 0)).sort_index()
    columns = {
        "site": pa.array(list(scores.index), pa.string()),
        "label": pa.array([site_labels[site] for site in scores.index], pa.string()),
    }
    columns |= {name: pa.array(scores[name], pa.float64()) for name in metrics}
    return pa.table(columns, metadata=distances.schema.metadata)


def similarity_summary(
    scores: pa.Table, site_accuracy: Mapping[str, float | None], options: DistanceOptions | None = None
) -> dict[str, float]:
    """Summarise the scores of the sites that have an accuracy. What is undefined is absent.

    For each distance, such as mmd, there are similarity_mmd_mean and _median over all sites, the same for the
    most and least accurate (similarity_mmd_top_mean, similarity_mmd_bottom_median), and the rank correlation
    with accuracy, similarity_mmd_correlation. The two groups share no site.
    """
    options = options or DistanceOptions()
    sites = scores.to_pandas()
    sites["accuracy"] = sites["site"].map(site_accuracy.get).astype(float)
    ranked = sites.dropna(subset="accuracy").sort_values(["accuracy", "site"])
    size = min(options.group_size, len(ranked) // 2) if ranked["accuracy"].nunique() > 1 else 0
    summary: dict[str, float] = {"similarity_sites": len(ranked), "similarity_group_size": size}
    for name in (name for name in scores.column_names if name in DISTANCES):
        for group, members in (("", ranked), ("_top", ranked.tail(size)), ("_bottom", ranked.head(size))):
            if len(values := members[name].dropna()):
                summary[f"similarity_{name}{group}_mean"] = float(np.mean(values))
                summary[f"similarity_{name}{group}_median"] = float(np.median(values))
        both = ranked[[name, "accuracy"]].dropna()
        if len(both) > 2 and both.nunique().min() > 1:
            summary[f"similarity_{name}_correlation"] = float(
                spearmanr(both[name], both["accuracy"]).statistic
            )
    return summary
