"""Metrics over articles."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lightning_unreliable.analysis.intervals import Measure, Tally, difference_over_seeds, estimate, jackknife
from lightning_unreliable.analysis.predictions import (
    NONE,
    class_codes,
    classes_of,
    cross_count,
    labelled,
    outlet_codes,
    probabilities_of,
    site_codes,
)

CALIBRATION_BINS = 15
GAPS = {"gap": "accuracy", "balanced_gap": "balanced_accuracy"}


def confusion(predictions: pa.Table) -> np.ndarray:
    """Articles by label (rows) and prediction (columns), in the order of `classes_of`."""
    predictions, classes = labelled(predictions), len(classes_of(predictions))
    return cross_count(
        class_codes(predictions, "label"), class_codes(predictions, "prediction"), (classes, classes)
    )


def correct(predictions: pa.Table) -> np.ndarray:
    """Whether each prediction equals its label."""
    return class_codes(predictions, "label") == class_codes(predictions, "prediction")


def article_metrics(predictions: pa.Table, intervals: bool = True) -> dict[str, float]:
    """Score the articles that have a label. A metric that is undefined is absent."""
    return named(article_measures(predictions), intervals) | article_counts(predictions)


def accuracy_gap(seen: pa.Table, unseen: pa.Table) -> dict[str, float]:
    """Accuracy on seen sites minus that on unseen ones (`gap`), and the same for balanced accuracy."""
    return gaps(article_measures(seen), article_measures(unseen))


def gaps(seen: Tally, unseen: Tally) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name, metric in GAPS.items():
        if gap := difference_over_seeds({0: seen}, {0: unseen}, metric):
            metrics |= gap.named(name)
    return metrics


def named(tally: Tally, intervals: bool = True) -> dict[str, float]:
    """The value of each metric, with NAME_low and NAME_high where there is an interval."""
    metrics: dict[str, float] = {}
    for name, measure in tally.items():
        metrics |= estimate([measure]).named(name) if intervals else {name: measure.value}
    return metrics


def article_counts(predictions: pa.Table) -> dict[str, float]:
    sizes = np.bincount(class_codes(labelled(predictions), "label"))
    if not len(sizes):
        return {"articles": 0}
    return {"majority_baseline": float(sizes.max() / sizes.sum()), "articles": int(sizes.sum())}


def article_measures(predictions: pa.Table) -> dict[str, Measure]:
    """Each metric over the labelled articles, as a weighted mean of one score for each."""
    predictions = labelled(predictions)
    if not len(predictions):
        return {}
    label, predicted = class_codes(predictions, "label"), class_codes(predictions, "prediction")
    names, outlet = outlet_codes(predictions)
    matrix = confusion(predictions) / len(label)
    right, alike, class_share = label == predicted, np.ones(len(label)), matrix.sum(axis=1)

    def measure(
        score: np.ndarray, weight: np.ndarray = alike, value: float | None = None, lowest: float = 0.0
    ) -> Measure:
        counts = weight > 0
        outlets, pull, share = jackknife(outlet[counts], label[counts], weight[counts], score[counts])
        mean = float((weight * score).sum() / weight.sum()) if value is None else value
        trials = float(weight.sum() ** 2 / (weight @ weight))
        return Measure(mean, names.take(outlets), pull, share, trials, lowest)

    measures = {"accuracy": measure(right)}
    several_classes = np.count_nonzero(class_share) > 1
    if several_classes:
        measures["balanced_accuracy"] = measure(right, 1 / class_share[label])
    if (site := site_codes(predictions["site"])[1]).max() != NONE:
        measures["site_mean_accuracy"] = measure(right, _site_weights(site, label))
    f1, slopes = _macro_f1(matrix)
    measures["macro_f1"] = measure(slopes[label, predicted], value=f1)
    if several_classes:
        mcc, slopes = _mcc(matrix)
        measures["mcc"] = measure(slopes[label, predicted], value=mcc, lowest=-1.0)
    if several_classes and (predicted == predicted[0]).all():
        # To name one class always scores the same on any sites: there is no luck of the draw in it.
        measures = {name: replace(own, trials=np.inf) for name, own in measures.items()}
    return measures | {"calibration_error": measure(_miscalibration(predictions, right))}


def _site_weights(site: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Weights that count each class alike, and within it each site. An article without a site has none."""
    has_site, labels = site != NONE, label.max() + 1
    cells, cell, sizes = np.unique((site * labels + label)[has_site], return_inverse=True, return_counts=True)
    weights = np.zeros(len(site))
    weights[has_site] = 1 / (sizes[cell] * np.bincount(cells % labels)[label[has_site]])
    return weights


def _macro_f1(matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """From a confusion matrix of shares: the metric, and its derivative by each cell (the delta method)."""
    both = matrix.sum(axis=1) + matrix.sum(axis=0)
    classes, both = np.count_nonzero(both), np.where(both, both, 1)
    f1 = 2 * matrix.diagonal() / both
    return float(f1.sum() / classes), (np.diag(2 / both) - np.add.outer(f1 / both, f1 / both)) / classes


def _mcc(matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """Like `_macro_f1`. As in scikit-learn, MCC is 0 if only one class is ever predicted."""
    gold, predicted = matrix.sum(axis=1), matrix.sum(axis=0)
    if np.count_nonzero(predicted) < 2:
        return 0.0, np.zeros_like(matrix)
    gold_spread, predicted_spread = 1 - gold @ gold, 1 - predicted @ predicted
    scale = np.sqrt(gold_spread * predicted_spread)
    mcc = float(np.clip((matrix.trace() - gold @ predicted) / scale, -1, 1))
    slopes = (np.eye(len(matrix)) - np.add.outer(predicted, gold)) / scale
    return mcc, slopes + mcc * np.add.outer(gold / gold_spread, predicted / predicted_spread)


def _miscalibration(predictions: pa.Table, right: np.ndarray) -> np.ndarray:
    """How far each article's confidence exceeds being right, signed so that the mean is the calibration error."""
    confidence = probabilities_of(predictions).max(axis=1)
    bins = np.clip((confidence * CALIBRATION_BINS).astype(np.int64), 0, CALIBRATION_BINS - 1)
    excess = confidence - right
    return excess * np.sign(np.bincount(bins, excess))[bins]
