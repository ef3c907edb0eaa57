"""Metrics over articles."""

import numpy as np
import pyarrow as pa
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef

from lightning_unreliable.analysis.intervals import SiteResamples, percentile_interval
from lightning_unreliable.analysis.predictions import (
    class_codes,
    classes_of,
    cross_count,
    labelled,
    probabilities_of,
)

CALIBRATION_BINS = 15


def confusion(predictions: pa.Table) -> np.ndarray:
    """Articles by label (rows) and prediction (columns), in the order of `classes_of`."""
    predictions, classes = labelled(predictions), len(classes_of(predictions))
    return cross_count(
        class_codes(predictions, "label"), class_codes(predictions, "prediction"), (classes, classes)
    )


def article_metrics(predictions: pa.Table, intervals: bool = True) -> dict[str, float]:
    """Score the articles that have a label. A metric that is undefined is absent."""
    predictions = labelled(predictions)
    if not len(predictions):
        return {"articles": 0}
    matrix = confusion(predictions)
    # The cells of the matrix stand for the articles, so scikit-learn's time does not grow with the part.
    gold, predicted = matrix.nonzero()
    cells = {"y_true": gold, "y_pred": predicted, "sample_weight": matrix[gold, predicted]}
    bins, excess = _calibration(predictions)
    metrics = {
        "accuracy": float(accuracy_score(**cells)),
        "macro_f1": float(f1_score(**cells, average="macro")),
        "calibration_error": float(np.abs(np.bincount(bins, excess)).sum() / len(predictions)),
    }
    if len(set(gold)) > 1:
        metrics["mcc"] = float(matthews_corrcoef(**cells))
    if intervals and (resamples := SiteResamples(predictions)):
        for name, resampled in _resampled_metrics(predictions, resamples).items():
            if name in metrics:
                metrics |= percentile_interval(name, metrics[name], resampled, resamples.freedom)
    baseline = float(matrix.sum(axis=1).max() / len(predictions))
    return metrics | {"majority_baseline": baseline, "articles": len(predictions)}


def accuracy_gap(seen: pa.Table, unseen: pa.Table) -> dict[str, float]:
    """Accuracy on seen sites less accuracy on unseen ones. Each part's sites are resampled on their own."""
    seen, unseen = labelled(seen), labelled(unseen)
    if not len(seen) or not len(unseen):
        return {}
    right_seen, right_unseen = correct(seen), correct(unseen)
    gap = float(right_seen.mean() - right_unseen.mean())
    of_seen, of_unseen = SiteResamples(seen, seed=1), SiteResamples(unseen)
    if not of_seen or not of_unseen:
        return {"gap": gap}
    means = np.array([of_seen.means(right_seen), of_unseen.means(right_unseen)])
    variances = means.var(axis=1) + 1e-12
    freedom = variances.sum() ** 2 / (variances**2 / [of_seen.freedom, of_unseen.freedom]).sum()  # Welch
    return {"gap": gap} | percentile_interval("gap", gap, means[0] - means[1], freedom)


def correct(predictions: pa.Table) -> np.ndarray:
    """Whether each prediction equals its label."""
    return class_codes(predictions, "label") == class_codes(predictions, "prediction")


def _calibration(predictions: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Each article's bin of confidence, and how far that confidence exceeds being right."""
    confidence = probabilities_of(predictions).max(axis=1)
    bins = np.clip((confidence * CALIBRATION_BINS).astype(np.int64), 0, CALIBRATION_BINS - 1)
    return bins, confidence - correct(predictions)


def _resampled_metrics(predictions: pa.Table, resamples: SiteResamples) -> dict[str, np.ndarray]:
    """scikit-learn's formulas on all resamples at once, where a call for each would take seconds."""
    classes, total = len(classes_of(predictions)), len(predictions)
    labels = class_codes(predictions, "label")
    hits = resamples.sums(labels, classes, correct(predictions))
    gold = resamples.sums(labels, classes)
    predicted = resamples.sums(class_codes(predictions, "prediction"), classes)
    bins, excess = _calibration(predictions)

    accuracy = hits.sum(axis=1) / total
    gold_spread, predicted_spread = (
        np.where((counts > 0).sum(axis=1) > 1, 1 - ((counts / total) ** 2).sum(axis=1), np.nan)
        for counts in (gold, predicted)
    )
    mcc = (accuracy - (gold * predicted).sum(axis=1) / total**2) / np.sqrt(gold_spread * predicted_spread)
    with np.errstate(invalid="ignore"):
        f1 = 2 * hits / (gold + predicted)
    return {
        "accuracy": accuracy.clip(max=1),
        "macro_f1": np.nanmean(f1, axis=1).clip(max=1),
        "mcc": np.where(np.isnan(gold_spread), np.nan, np.nan_to_num(mcc).clip(-1, 1)),
        "calibration_error": np.abs(resamples.sums(bins, CALIBRATION_BINS, excess)).sum(axis=1) / total,
    }
