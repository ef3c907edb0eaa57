"""Each site's vote, the majority of its articles' predictions (section 4.1), and the metrics over sites."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis.intervals import Measure, jackknife
from lightning_unreliable.analysis.metrics import correct, named
from lightning_unreliable.analysis.predictions import (
    NONE,
    as_lists,
    class_codes,
    classes_of,
    cross_count,
    labelled,
    outlet_codes,
    probabilities_of,
    site_codes,
    sums_by,
    with_outlets,
)

ENOUGH_ARTICLES = 5
WORST_SHARE = 0.2


def site_votes(predictions: pa.Table) -> pa.Table:
    """A row for each site, in the order of their names. Articles without a site do not vote.

    The columns are site, outlet, articles, label (the most common one), prediction (the vote), probabilities (the
    mean), vote_share (of the prediction), accuracy (of the articles) and mixed (whether their labels differ).
    Label, accuracy and mixed are null for a site without labels.
    """
    predictions = with_outlets(predictions)
    if predictions["site"].null_count:
        predictions = predictions.filter(predictions["site"].is_valid())
    classes = pa.array(classes_of(predictions), pa.string())
    names, site = site_codes(predictions["site"])
    shape = len(names), len(classes)
    votes = cross_count(site, class_codes(predictions, "prediction"), shape)
    sizes = votes.sum(axis=1)
    means = sums_by(site, probabilities_of(predictions), len(names)) / sizes[:, None]

    gold = class_codes(predictions, "label")
    labels = cross_count(site[gold != NONE], gold[gold != NONE], shape)
    known = labels.sum(axis=1)
    hits = np.bincount(site, correct(predictions), len(names))
    columns = {
        "site": names,
        "outlet": predictions["outlet"].take(pc.index_in(names, predictions["site"])),
        "articles": sizes,
        "label": classes.take(pa.array(labels.argmax(axis=1), mask=known == 0)),
        "prediction": classes.take(majority(votes, means)),
        "probabilities": as_lists(means),
        "vote_share": votes.max(axis=1) / sizes,
        "accuracy": pa.array(hits / known.clip(min=1), mask=known == 0),
        "mixed": pa.array(labels.max(axis=1) < known, mask=known == 0),
    }
    return pa.table(columns, metadata=predictions.schema.metadata)


def majority(votes: np.ndarray, mean_probabilities: np.ndarray) -> np.ndarray:
    """The class with the most votes in each row. A tie goes to the higher mean probability."""
    # Rounded, so that the order of the sums cannot settle a tie.
    leading = votes == votes.max(axis=1, keepdims=True)
    return np.where(leading, mean_probabilities.round(12), -1).argmax(axis=1)


def site_metrics(votes: pa.Table) -> dict[str, float]:
    """Score the votes of the sites that have a label. A metric that is undefined is absent."""
    return named(site_measures(votes)) | site_counts(votes)


def site_counts(votes: pa.Table) -> dict[str, float]:
    votes = labelled(votes)
    if not len(votes):
        return {"sites": 0}
    counts = {"outlets": len(outlet_codes(votes)[0]), "mixed_sites": pc.sum(votes["mixed"]).as_py()}
    for suffix, voters in _voters(votes).items():
        counts[f"sites{suffix}"] = len(voters)
        if len(voters):
            commonest = np.bincount(class_codes(voters, "label")).max()
            counts[f"site_majority_baseline{suffix}"] = int(commonest) / len(voters)
    return counts


def site_measures(votes: pa.Table) -> dict[str, Measure]:
    """Each metric over the labelled sites, as a mean of one score for each."""
    votes, measures = labelled(votes), {}
    for suffix, voters in _voters(votes).items():
        if len(voters):
            measures[f"site_accuracy{suffix}"] = _mean(voters, correct(voters))
    if len(votes):
        by_mean = probabilities_of(votes).argmax(axis=1) == class_codes(votes, "label")
        measures["site_accuracy_by_mean"] = _mean(votes, by_mean)
    # A site of one or two articles is often all wrong by chance, and would always be among the worst.
    large = votes.filter(pc.field("articles") >= ENOUGH_ARTICLES)
    if len(large) * WORST_SHARE >= 1:
        # The mean of the lowest fifth, as a mean over all (Rockafellar and Uryasev).
        accuracy = large["accuracy"].to_numpy()
        edge = np.quantile(accuracy, WORST_SHARE, method="inverted_cdf")
        measures["worst_sites_accuracy"] = _mean(large, edge + (accuracy - edge).clip(max=0) / WORST_SHARE)
    return measures


def _voters(votes: pa.Table) -> dict[str, pa.Table]:
    return {"": votes, f"_{ENOUGH_ARTICLES}plus": votes.filter(pc.field("articles") >= ENOUGH_ARTICLES)}


def _mean(votes: pa.Table, score: np.ndarray) -> Measure:
    names, outlet = outlet_codes(votes)
    _, pull, weight = jackknife(outlet, np.zeros_like(outlet), np.ones(len(score)), score)
    is_vote = score.dtype == bool
    return Measure(float(score.mean().clip(0, 1)), names, pull, weight, len(names), is_vote=is_vote)
