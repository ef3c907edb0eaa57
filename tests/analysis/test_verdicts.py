import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from lightning_unreliable.analysis import predictions_table
from lightning_unreliable.analysis.verdicts import fit_calibration, mean_vote_metrics, site_verdicts


def predictions(chances, sites, labels=None):
    """`chances` are of the class b."""
    articles = {"id": list(map(str, range(len(sites)))), "site": list(map(str, sites))}
    if labels is not None:
        articles["label"] = ["ab"[int(label)] for label in labels]
    return predictions_table(pa.table(articles), np.column_stack([1 - np.array(chances), chances]), "ab")


@pytest.mark.parametrize("temperature", [0.5, 3.0])
def test_calibration_finds_the_planted_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 6000)
    table = predictions(expit(temperature * logits), np.arange(6000) % 30, rng.random(6000) < expit(logits))
    assert fit_calibration(table)["temperature"] == pytest.approx(temperature, rel=0.1)


def test_one_site_is_too_few_to_calibrate_on():
    assert fit_calibration(predictions([0.9] * 20, [0] * 19 + [1], [1] * 20)) is None


def test_a_small_or_divided_site_gets_no_verdict():
    chances = [0.95] * 30 + [0.99] * 4 + [0.9, 0.15] * 10
    table = site_verdicts(predictions(chances, ["clear"] * 30 + ["small"] * 4 + ["divided"] * 20))
    verdicts = {row["site"]: row["verdict"] for row in table.to_pylist()}
    assert verdicts == {"clear": "b", "small": None, "divided": None}


@pytest.mark.parametrize("size", [3, 10, 40])
def test_the_intervals_hold_a_sites_true_mean(size):
    rng = np.random.default_rng(0)
    means, site = rng.uniform(0.15, 0.85, 1000), np.arange(1000).repeat(size)
    table = predictions(rng.beta(4 * means[site], 4 * (1 - means[site])), site)
    verdicts = site_verdicts(table, {"temperature": 1, "variance": 0.04, "verdicts": 0, "right": 0})
    held = [
        row["calibrated_low"][1] <= means[int(row["site"])] <= row["calibrated_high"][1]
        for row in verdicts.to_pylist()
    ]
    assert 0.93 <= np.mean(held) <= 0.99


def test_the_mean_probability_can_overrule_the_majority():
    votes = site_verdicts(predictions([0.45, 0.45, 0.99], [0, 0, 0], [1, 1, 1]))
    assert votes["prediction"].to_pylist() == ["a"]
    assert mean_vote_metrics(votes) == {"site_accuracy_by_mean": 1}
