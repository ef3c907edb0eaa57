"""Verdicts on sites from calibrated probabilities, with an interval, and none where that is too wide."""

import json
from typing import TypedDict

import numpy as np
import pyarrow as pa
from scipy import special
from scipy.optimize import minimize_scalar

from lightning_unreliable.analysis.intervals import CONFIDENCE
from lightning_unreliable.analysis.predictions import (
    as_lists,
    class_codes,
    classes_of,
    labelled,
    probabilities_of,
    site_codes,
)
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES, site_votes

# A few sites that are all judged rightly would otherwise drive the temperature to zero.
TEMPERATURES = 0.25, 20.0
# A site's variance is estimated as if it had this many more articles, with the spread of the val sites.
PRIOR_ARTICLES = 4


class Calibration(TypedDict):
    """What validation sites that were not in training say about a model."""

    temperature: float
    """The logits are divided by this."""
    variance: float
    """Of a calibrated probability, between the articles of one site."""
    verdicts: int
    """How many of those sites got a verdict."""
    right: int


def fit_calibration(predictions: pa.Table) -> Calibration | None:
    """Fit on predictions for unseen sites, of which each counts alike. None if too few have enough articles."""
    predictions = labelled(predictions.filter(predictions["site"].is_valid()))
    site = site_codes(predictions["site"])[1]
    sizes = np.bincount(site)
    if (sizes >= ENOUGH_ARTICLES).sum() < 2:
        return None
    gold, probabilities = class_codes(predictions, "label"), probabilities_of(predictions)
    # A site of one or two articles says too little to count as a whole one.
    weights = 1 / sizes.clip(min=ENOUGH_ARTICLES)[site]

    def loss(log_temperature: float) -> float:
        return -weights @ _calibrated_logs(probabilities, np.exp(log_temperature))[np.arange(len(gold)), gold]

    temperature = float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES)).x))
    squares = _moments(np.exp(_calibrated_logs(probabilities, temperature)), site)[1]
    variance = float(squares.mean(axis=1).sum() / (sizes - 1).sum())
    calibration = Calibration(temperature=temperature, variance=variance, verdicts=0, right=0)
    judged = site_verdicts(predictions, calibration).select(["verdict", "label"]).drop_null().to_pylist()
    return calibration | {
        "verdicts": len(judged),
        "right": sum(row["verdict"] == row["label"] for row in judged),
    }


def site_verdicts(predictions: pa.Table, calibration: Calibration | None = None) -> pa.Table:
    """`site_votes`, and for each site and class the mean calibrated probability, with its 95% interval.

    The added columns are calibrated, calibrated_low, calibrated_high and verdict. The verdict is the likeliest
    class, or null if the site has under 5 articles or that class's interval overlaps another's. The interval is
    for the mean over all that the site publishes: it does not cover a model that is wrong about the whole site.
    """
    votes = site_votes(predictions)
    predictions = predictions.filter(predictions["site"].is_valid())
    site, sizes = site_codes(predictions["site"])[1], votes["articles"].to_numpy()[:, None]
    # Without calibration, assume the spread of probabilities that are uniform between 0 and 1.
    temperature, variance = (
        (calibration["temperature"], calibration["variance"]) if calibration else (1, 1 / 12)
    )
    means, squares = _moments(np.exp(_calibrated_logs(probabilities_of(predictions), temperature)), site)
    freedom = sizes - 1 + PRIOR_ARTICLES
    error = np.sqrt((squares + PRIOR_ARTICLES * variance) / freedom / sizes)
    margin = special.stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
    low, high, best = (means - margin).clip(min=0), (means + margin).clip(max=1), means.argmax(axis=1)
    contenders = (high >= np.take_along_axis(low, best[:, None], axis=1)).sum(axis=1)
    unsure = (contenders > 1) | (sizes[:, 0] < ENOUGH_ARTICLES)
    for name, values in (("calibrated", means), ("calibrated_low", low), ("calibrated_high", high)):
        votes = votes.append_column(name, as_lists(values))
    votes = votes.append_column("verdict", pa.array(classes_of(votes)).take(pa.array(best, mask=unsure)))
    return votes.replace_schema_metadata(votes.schema.metadata | {b"calibration": json.dumps(calibration)})


def calibration_of(verdicts: pa.Table) -> Calibration | None:
    return json.loads(verdicts.schema.metadata.get(b"calibration", "null"))


def mean_vote_metrics(votes: pa.Table) -> dict[str, float]:
    """The accuracy of judging a site by its mean probability, to set beside that of the majority vote."""
    if not len(votes := labelled(votes)):
        return {}
    right = probabilities_of(votes).argmax(axis=1) == class_codes(votes, "label")
    return {"site_accuracy_by_mean": float(right.mean())}


def _calibrated_logs(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return special.log_softmax(np.log(probabilities.clip(min=1e-300)) / temperature, axis=1)


def _moments(values: np.ndarray, site: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each site's mean of each column, and its sum of squares around that."""
    sizes = np.bincount(site)[:, None]
    means = np.column_stack([np.bincount(site, column) for column in values.T]) / sizes
    return means, np.column_stack([np.bincount(site, column) for column in np.square(values - means[site]).T])
