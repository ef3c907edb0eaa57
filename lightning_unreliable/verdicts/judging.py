"""A verdict for each article and each site, or the reason why there is none."""

from typing import Any

import numpy as np
import pyarrow as pa

from lightning_unreliable.analysis.predictions import NONE, as_lists, classes_of, probabilities_of, site_codes
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.verdicts.calibration import (
    ENOUGH_OUTLETS,
    Calibration,
    Rule,
    calibrated,
    leads,
    site_means,
)
from lightning_unreliable.verdicts.familiarity import is_unlike, similarities, site_medians

NOT_CALIBRATED = "not calibrated"
TOO_FEW_SITES = "too few held-out sites"
UNLIKE = "unlike the training articles"
TOO_FEW_ARTICLES = "too few articles"
UNDECIDED = "undecided"


def judge(
    predictions: pa.Table, sites: pa.Table, articles: pa.Table, calibration: Calibration | None
) -> tuple[pa.Table, pa.Table]:
    """Add `verdict` and `reason`, of which one is null, to a predictions table and to its site table.

    The sites also get `calibrated`, their mean probabilities, with `calibrated_low` and `calibrated_high`.
    `articles` has the title and body of each row of `predictions`.
    """
    site = site_codes(predictions["site"])[1]
    temperature, variance = (
        (calibration["temperature"], calibration["variance"]) if calibration else (1, 1 / 12)
    )
    probabilities = calibrated(probabilities_of(predictions), temperature)
    means, low, high = site_means(probabilities[site != NONE], site[site != NONE], variance)
    is_small = sites["articles"].to_numpy() < ENOUGH_ARTICLES

    unlike_articles, unlike_sites = np.zeros(len(predictions), bool), np.zeros(len(sites), bool)
    if calibration and (familiarity := calibration["familiarity"]):
        cosines = similarities(articles, familiarity)
        medians = site_medians(cosines, site)
        unlike_articles = is_unlike(cosines, familiarity["article_limits"])
        # The median of a few articles varies as much as one article does.
        unlike_sites = is_unlike(medians, familiarity["article_limits"]) | (
            ~is_small & is_unlike(medians, familiarity["site_limits"])
        )
        # Of a site that is unlike as a whole, the few articles that pass do so by chance.
        unlike_articles[site != NONE] |= unlike_sites[site[site != NONE]]

    for name, values in (("calibrated", means), ("calibrated_low", low), ("calibrated_high", high)):
        sites = sites.append_column(name, as_lists(values))
    article_reasons = _reasons(calibration and calibration["articles"], leads(probabilities), unlike_articles)
    site_reasons = _reasons(
        calibration and calibration["sites"], leads(means, low, high), unlike_sites, is_small
    )
    return _with_verdicts(predictions, probabilities, article_reasons), _with_verdicts(
        sites, means, site_reasons
    )


def _reasons(
    rule: Rule | None, lead: np.ndarray, unlike: np.ndarray, is_small: np.ndarray | bool = False
) -> np.ndarray:
    """The first reason that applies to each row, or "" for none."""
    if rule is None:
        return np.full(len(lead), NOT_CALIBRATED)
    applies: dict[str, Any] = {
        UNLIKE: unlike,
        TOO_FEW_SITES: rule["outlets"] < ENOUGH_OUTLETS,
        TOO_FEW_ARTICLES: is_small,
        UNDECIDED: lead < (rule["least_lead"] or np.inf),
    }
    return np.select(list(applies.values()), np.array(list(applies)), "")


def _with_verdicts(table: pa.Table, probabilities: np.ndarray, reasons: np.ndarray) -> pa.Table:
    likeliest = pa.array(probabilities.argmax(axis=1), mask=reasons != "")
    table = table.append_column("verdict", pa.array(classes_of(table), pa.string()).take(likeliest))
    return table.append_column("reason", pa.array(reasons, pa.string(), mask=reasons == ""))
