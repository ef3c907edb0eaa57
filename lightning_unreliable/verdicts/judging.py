"""A verdict for each article and each site, or the reason why there is none."""

from typing import Any

import numpy as np
import pyarrow as pa

from lightning_unreliable.analysis.predictions import as_lists, classes_of, probabilities_of
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.verdicts.calibration import (
    ENOUGH_OUTLETS,
    UNIFORM_VARIANCE,
    Calibration,
    Rule,
    calibrated,
    leads,
    site_means,
)
from lightning_unreliable.verdicts.screening import Texts, screen

NOT_CALIBRATED = "not calibrated"
TOO_FEW_SITES = "too few held-out sites"
UNLIKE = "unlike the training articles"
TOO_FEW_ARTICLES = "too few articles"
UNDECIDED = "undecided"
NOT_AN_ARTICLE = "not an article"
MEANINGLESS = {UNLIKE, NOT_AN_ARTICLE}
"""With these reasons the model's prediction means nothing, and is never printed."""


def judge(
    predictions: pa.Table, sites: pa.Table, texts: Texts, calibration: Calibration | None
) -> tuple[pa.Table, pa.Table]:
    """Add `verdict` and `reason`, of which one is null, to a predictions table and to its site table.

    The sites also get `usable_articles`, the number that count as evidence, and `calibrated`, the mean probabilities
    of those, with `calibrated_low` and `calibrated_high`.
    """
    temperature, variance = (
        (calibration["temperature"], calibration["variance"]) if calibration else (1, UNIFORM_VARIANCE)
    )
    probabilities = calibrated(probabilities_of(predictions), temperature)
    found = screen(texts, calibration["familiarity"] if calibration else None)
    means, low, high = site_means(*found.evidence(probabilities), variance, len(sites))
    sites = sites.append_column("usable_articles", pa.array(found.sizes))
    for name, values in (("calibrated", means), ("calibrated_low", low), ("calibrated_high", high)):
        sites = sites.append_column(name, as_lists(values))

    article_reasons = _reasons(
        calibration and calibration["articles"], leads(probabilities), found.unlike_articles, junk=found.junk
    )
    site_reasons = _reasons(
        calibration and calibration["sites"],
        leads(means, low, high),
        found.unlike_sites,
        small=found.sizes < ENOUGH_ARTICLES,
    )
    return (
        _with_verdicts(predictions, probabilities, article_reasons),
        _with_verdicts(sites, means, site_reasons),
    )


def _reasons(
    rule: Rule | None,
    lead: np.ndarray,
    unlike: np.ndarray,
    junk: np.ndarray | bool = False,
    small: np.ndarray | bool = False,
) -> np.ndarray:
    """The first reason that applies to each row, or "" for none."""
    if rule is None:
        return np.full(len(lead), NOT_CALIBRATED)
    applies: dict[str, Any] = {
        NOT_AN_ARTICLE: junk,
        UNLIKE: unlike,
        TOO_FEW_SITES: rule["outlets"] < ENOUGH_OUTLETS,
        TOO_FEW_ARTICLES: small,
        UNDECIDED: lead < (rule["least_lead"] or np.inf),
    }
    return np.select(list(applies.values()), np.array(list(applies)), "")


def _with_verdicts(table: pa.Table, probabilities: np.ndarray, reasons: np.ndarray) -> pa.Table:
    likeliest = pa.array(probabilities.argmax(axis=1), mask=reasons != "")
    table = table.append_column("verdict", pa.array(classes_of(table), pa.string()).take(likeliest))
    return table.append_column("reason", pa.array(reasons, pa.string(), mask=reasons == ""))
