"""Does something that should say nothing, the date or the length, predict the label?"""

from itertools import combinations

import numpy as np
import pyarrow.compute as pc
from scipy.stats import ks_2samp

from lightning_unreliable.audit.checks.site_leak import LEAST_POINTS
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import Finding, graded
from lightning_unreliable.audit.scores import WITHIN_NOISE
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import FOLDED

WARNING_POINTS = 0.10
CRITICAL_POINTS = 0.25
DIFFERENT_PERIODS = 0.25
SIGNIFICANCE = 0.001


def date_shortcut(evidence: Evidence) -> Finding:
    evidence.corpus.require_dates()
    return _shortcut(
        evidence,
        "date",
        "Collect every class over the same period. Until then a model can tell them by the topics of the "
        "day, so evaluate on later days than it trained on.",
        evidence.split_command("site_time", "time"),
        [],
    )


def length_shortcut(evidence: Evidence) -> Finding:
    table = evidence.corpus.table
    lengths = {f"median_{name}_bytes": pc.binary_length(table[name]) for name in ("title", "body")}
    medians = table.select(["label"]).to_pandas().assign(**lengths).groupby("label").median().astype(int)
    return _shortcut(
        evidence,
        "length",
        "Check that every class was scraped and cleaned the same way, or cut the texts to one length.",
        None,
        medians.reset_index().to_dict("records"),
    )


def _shortcut(evidence: Evidence, clue: str, remedy: str, command: str | None, examples: list) -> Finding:
    random, site = evidence.result("random", clue), evidence.results.get((clue, FOLDED))
    numbers = {
        "accuracy": random.accuracy.mean,
        "accuracy_sd": random.accuracy.sd or 0.0,
        "chance": random.chance,
    }
    summary = f"The {clue} alone scores {random} on a random split"
    if site and not evidence.lack(FOLDED):
        numbers["unseen_sites"] = site.accuracy.mean
        summary += f", and {site} on unseen sites"
    summary += f"; chance is {random.chance:.0%}."
    if random.is_doubtful:
        return Finding("info", f"{summary} {WITHIN_NOISE}", remedy, command, numbers, examples)
    if (excess := random.above_chance) < LEAST_POINTS:
        return Finding("passed", summary, numbers=numbers)
    return Finding(
        graded(excess, WARNING_POINTS, CRITICAL_POINTS), summary, remedy, command, numbers, examples
    )


def periods(evidence: Evidence) -> Finding:
    evidence.corpus.require_dates()
    frame = evidence.frame
    days = {
        label: np.sort(dates.to_numpy("datetime64[D]"))
        for label, dates in frame.dropna(subset="date").groupby("label").date
    }
    if len(days) < 2:
        raise InputError("Only one class has dates, so there are no periods to compare.")
    tests = {
        (one, other): ks_2samp(days[one].astype(int), days[other].astype(int), method="asymp")
        for one, other in combinations(days, 2)
    }
    (one, other), test = max(
        tests.items(), key=lambda item: (item[1].pvalue < SIGNIFICANCE, item[1].statistic)
    )
    cut = np.datetime64(int(test.statistic_location), "D")
    numbers = {"ks_distance": float(test.statistic), "p_value": float(np.nan_to_num(test.pvalue, nan=1))}
    summary = (
        f"The classes' periods differ most at {cut}: {(days[one] <= cut).mean():.0%} of {one} articles "
        f"had appeared by then, and {(days[other] <= cut).mean():.0%} of {other} ones."
    )
    if test.statistic < DIFFERENT_PERIODS or numbers["p_value"] >= SIGNIFICANCE:
        return Finding("passed", summary, numbers=numbers)
    undated = frame.date.isna().groupby(frame.label).mean()
    return Finding(
        "warning",
        summary,
        "Collect every class over the same period, or keep only the days that all of them cover.",
        evidence.split_command("site_time", "time"),
        numbers,
        [{"label": label, **_period(own), "undated": float(undated[label])} for label, own in days.items()],
    )


def _period(days: np.ndarray) -> dict[str, str | float]:
    in_a_week = np.searchsorted(days, days + np.timedelta64(7, "D")) - np.arange(len(days))
    return {
        "first_day": str(days[0]),
        "median_day": str(days[len(days) // 2]),
        "last_day": str(days[-1]),
        "busiest_week_from": str(days[in_a_week.argmax()]),
        "in_that_week": float(in_a_week.max() / len(days)),
    }
