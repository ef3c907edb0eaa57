"""How clear a score must be for a verdict, learned from outlets that the model was not trained on."""

from typing import TypedDict

import numpy as np
import pyarrow as pa
from scipy import special
from scipy.optimize import minimize_scalar

from lightning_unreliable.analysis.intervals import CONFIDENCE
from lightning_unreliable.analysis.predictions import (
    class_codes,
    outlet_codes,
    probabilities_of,
    sums_by,
    with_outlets,
)
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES, site_votes
from lightning_unreliable.verdicts.familiarity import Familiarity, fit_familiarity
from lightning_unreliable.verdicts.screening import Texts, screen

# The most that may be wrong of the held-out verdicts, and of the verdicts on new sites, in expectation.
WRONG_HELD_OUT, WRONG_PROMISED = 0.05, 0.10
ENOUGH_OUTLETS = round(1 / WRONG_PROMISED) - 1
# A few sites that are all judged rightly would otherwise drive the temperature to zero.
TEMPERATURES = 0.25, 20.0
# A site's variance is estimated as if it had this many more articles, with the spread of the held-out sites.
PRIOR_ARTICLES = 4
UNIFORM_VARIANCE = 1 / 12
"""That of probabilities that are spread evenly from 0 to 1. It is assumed where no better is known."""


class Rule(TypedDict):
    """When a site, or an article, gets a verdict, and how that went on the held-out ones."""

    least_lead: float | None
    """Of the likeliest class over the next. None if no lead was safe."""
    outlets: int
    cases: int
    verdicts: int
    right: int


class Calibration(TypedDict):
    """What held-out outlets say about a model. It is plain data, and holds no article text."""

    temperature: float
    """The logits are divided by this."""
    variance: float
    """Of a calibrated probability, between the articles of one site."""
    sites: Rule
    articles: Rule
    familiarity: Familiarity | None
    """None with too few outlets for any verdict."""


def calibrate(held_out: pa.Table, texts: Texts, familiar: pa.Table, bodies: bool = True) -> Calibration:
    """Learn when a model's predictions deserve a verdict. The held-out sites are screened as new ones will be.

    Args:
        held_out: A predictions table of sites that the model was not trained on. Each row has a label and a site.
        texts: Its articles.
        familiar: The id, title, body and outlet of the articles that the verdicts are meant for.
        bodies: Whether the model reads bodies.
    """
    held_out = with_outlets(held_out)
    names, outlet = outlet_codes(held_out)
    familiarity = fit_familiarity(familiar, bodies) if len(names) >= ENOUGH_OUTLETS else None
    found = screen(texts, familiarity)
    gold, outlet = class_codes(held_out, "label")[~found.junk], outlet[~found.junk]
    probabilities = probabilities_of(held_out)
    temperature = _fit_temperature(probabilities[~found.junk], gold, outlet)
    probabilities = calibrated(probabilities, temperature)
    of_articles = probabilities[~found.junk]
    by_article = fit_rule(leads(of_articles), of_articles.argmax(axis=1), gold, outlet)

    votes, (stories, site) = site_votes(held_out), found.evidence(probabilities)
    freedom = len(site) - len(np.unique(site))
    squares = _moments(stories, site, len(votes))[1]
    variance = float(squares.mean(axis=1).sum() / freedom) if freedom else UNIFORM_VARIANCE
    large = found.sizes >= ENOUGH_ARTICLES
    means, low, high = (values[large] for values in site_means(stories, site, variance, len(votes)))
    votes = votes.filter(large)
    by_site = fit_rule(
        leads(means, low, high), means.argmax(axis=1), class_codes(votes, "label"), outlet_codes(votes)[1]
    )
    return Calibration(
        temperature=temperature,
        variance=variance,
        sites=by_site,
        articles=by_article,
        familiarity=familiarity,
    )


def fit_rule(lead: np.ndarray, predicted: np.ndarray, gold: np.ndarray, outlet: np.ndarray) -> Rule:
    """The smallest lead from which the held-out cases were right often enough. Each outlet counts once.

    The promise is conformal: the share of wrong verdicts must stay within it even if the next outlet is wrong
    (Jin and Candès 2023). It must also hold for each class, so that a rare class cannot take all the errors.
    """
    rule = Rule(least_lead=None, outlets=len(np.unique(outlet)), cases=len(lead), verdicts=0, right=0)
    order = np.argsort(-lead, kind="stable")
    lead, is_wrong = lead[order], (predicted != gold)[order]
    weights = (np.eye(predicted.max(initial=0) + 1)[predicted] / np.bincount(outlet)[outlet, None])[order]
    given_by_class, wrong_by_class = weights.cumsum(axis=0), (weights * is_wrong[:, None]).cumsum(axis=0)
    given, wrong, rounding = given_by_class.sum(axis=1), wrong_by_class.sum(axis=1), 1e-9
    is_safe = (
        (wrong <= WRONG_HELD_OUT * given + rounding)
        & (wrong + 1 <= WRONG_PROMISED * (given + 1) + rounding)
        & (wrong_by_class <= WRONG_PROMISED * given_by_class + rounding).all(axis=1)
        & (lead > np.append(lead[1:], 0).clip(min=0))  # a limit cannot part equal leads
    )
    if not is_safe.any():
        return rule
    count = int(np.flatnonzero(is_safe)[-1]) + 1
    return rule | {
        "least_lead": float(lead[count - 1]),
        "verdicts": count,
        "right": int((~is_wrong[:count]).sum()),
    }


def calibrated(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return special.softmax(np.log(probabilities.clip(min=1e-300)) / temperature, axis=1)


def site_means(
    probabilities: np.ndarray, site: np.ndarray, variance: float, sites: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each site's mean probabilities, with the ends of Student's 95% interval. A site without rows gets NaN."""
    sizes = np.bincount(site, minlength=sites)[:, None].clip(min=1)
    means, squares = _moments(probabilities, site, sites)
    freedom = sizes - 1 + PRIOR_ARTICLES
    error = np.sqrt((squares + PRIOR_ARTICLES * variance) / freedom / sizes)
    margin = special.stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
    return means, (means - margin).clip(min=0), (means + margin).clip(max=1)


def leads(means: np.ndarray, low: np.ndarray | None = None, high: np.ndarray | None = None) -> np.ndarray:
    """How far each row's likeliest class is ahead of the next: at the least, if there are intervals.

    >>> leads(np.array([[0.125, 0.625, 0.25]])).tolist()
    [0.375]
    """
    low, high = (means if ends is None else ends for ends in (low, high))
    is_best = np.arange(means.shape[1]) == means.argmax(axis=1)[:, None]
    return low[is_best] - np.where(is_best, -np.inf, high).max(axis=1)


def _fit_temperature(probabilities: np.ndarray, gold: np.ndarray, outlet: np.ndarray) -> float:
    sizes = np.bincount(outlet)
    if (sizes >= ENOUGH_ARTICLES).sum() < 2:
        return 1.0
    # An outlet of one or two articles says too little to count as a whole one.
    weights = 1 / sizes.clip(min=ENOUGH_ARTICLES)[outlet]

    def loss(log_temperature: float) -> float:
        of_gold = calibrated(probabilities, np.exp(log_temperature))[np.arange(len(gold)), gold]
        return -weights @ np.log(of_gold.clip(min=1e-300))

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES)).x))


def _moments(values: np.ndarray, site: np.ndarray, sites: int) -> tuple[np.ndarray, np.ndarray]:
    """Each site's mean of each column, and its sum of squares around that."""
    with np.errstate(invalid="ignore"):
        means = sums_by(site, values, sites) / np.bincount(site, minlength=sites)[:, None]
    return means, sums_by(site, np.square(values - means[site]), sites)
