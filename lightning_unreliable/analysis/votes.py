"""A verdict for each site, from the majority of its articles' predictions (section 4.1)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import binomtest

from lightning_unreliable.analysis.intervals import CONFIDENCE
from lightning_unreliable.analysis.metrics import correct
from lightning_unreliable.analysis.predictions import (
    NONE,
    as_lists,
    class_codes,
    classes_of,
    cross_count,
    labelled,
    probabilities_of,
    site_codes,
)

ENOUGH_ARTICLES = 5


def site_votes(predictions: pa.Table) -> pa.Table:
    """A row for each site, in the order of their names. Articles without a site do not vote.

    The columns are site, articles, label (the most common one), prediction, probabilities (the mean),
    vote_share (of the prediction), accuracy (of the articles) and mixed (whether their labels differ).
    Label, accuracy and mixed are null for a site without labels.
    """
    predictions = predictions.filter(predictions["site"].is_valid())
    classes = pa.array(classes_of(predictions), pa.string())
    names, site = site_codes(predictions["site"])
    shape = len(names), len(classes)
    votes = cross_count(site, class_codes(predictions, "prediction"), shape)
    sizes = votes.sum(axis=1)
    means = np.zeros(shape)
    np.add.at(means, site, probabilities_of(predictions))
    means /= sizes[:, None]
    # Rounded, so that the order of the sums cannot settle a tie.
    verdict = np.where(votes == votes.max(axis=1, keepdims=True), means.round(12), -1).argmax(axis=1)

    gold = class_codes(predictions, "label")
    labels = cross_count(site[gold != NONE], gold[gold != NONE], shape)
    known = labels.sum(axis=1)
    hits = np.bincount(site, correct(predictions), len(names))
    columns = {
        "site": names,
        "articles": sizes,
        "label": classes.take(pa.array(labels.argmax(axis=1), mask=known == 0)),
        "prediction": classes.take(verdict),
        "probabilities": as_lists(means),
        "vote_share": votes.max(axis=1) / sizes,
        "accuracy": pa.array(hits / known.clip(min=1), mask=known == 0),
        "mixed": pa.array(labels.max(axis=1) < known, mask=known == 0),
    }
    return pa.table(columns, metadata=predictions.schema.metadata)


def site_metrics(votes: pa.Table) -> dict[str, float]:
    """Score the votes of the sites that have a label. A metric that is undefined is absent."""
    votes = labelled(votes)
    if not len(votes):
        return {"sites": 0}
    metrics: dict[str, float] = {"sites": len(votes), "mixed_sites": pc.sum(votes["mixed"]).as_py()}
    large = votes.filter(pc.field("articles") >= ENOUGH_ARTICLES)
    for suffix, voters in (("", votes), (f"_{ENOUGH_ARTICLES}plus", large)):
        metrics[f"sites{suffix}"] = sites = len(voters)
        if sites:
            right = int(correct(voters).sum())
            # Each site is one trial. Resampling them would claim certainty whenever all are right.
            low, high = binomtest(right, sites).proportion_ci(CONFIDENCE, "wilson")
            name = f"site_accuracy{suffix}"
            metrics |= {name: right / sites, f"{name}_low": float(low), f"{name}_high": float(high)}
            commonest = np.bincount(class_codes(voters, "label")).max()
            metrics[f"site_majority_baseline{suffix}"] = int(commonest) / sites
    return metrics
