"""Verdicts from simulated models, on texts of two invented topics."""

import json

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer

from lightning_unreliable.analysis import predictions_table, site_votes
from lightning_unreliable.verdicts import Texts, calibrate, judge
from lightning_unreliable.verdicts.calibration import fit_rule, site_means
from lightning_unreliable.verdicts.explaining import explain_article, sentences, telling_rows
from lightning_unreliable.verdicts.familiarity import fit_familiarity, similarities
from lightning_unreliable.verdicts.printing import record_line, sites_table


def texts(count, topic="health", seed=0):
    """Each is drawn from 40 fixed phrases of the topic."""
    phrases = [" ".join(f"{topic}{3 * phrase + word}" for word in range(3)) for phrase in range(40)]
    return [" ".join(row) for row in np.random.default_rng(seed).choice(phrases, (count, 25))]


def scored(chances, sites, labels=None, bodies=None):
    """Predictions and their articles. `chances` are of the class b."""
    sites = [site if site is None else f"site{site}" for site in sites]
    columns = {"id": list(map(str, range(len(sites)))), "site": sites, "outlet": sites}
    if labels is not None:
        columns["label"] = ["ab"[int(label)] for label in labels]
    articles = pa.table(columns | {"title": [""] * len(sites), "body": bodies or texts(len(sites))})
    return predictions_table(articles, np.column_stack([1 - np.array(chances), chances]), "ab"), articles


def simulated(sites, skill=3.0, size=12, seed=0):
    """A model whose error on a site is shared by all of the site's articles."""
    rng, site = np.random.default_rng(seed), np.arange(sites).repeat(size)
    logits = (skill * (np.arange(sites) % 2 * 2 - 1) + rng.normal(size=sites))[site] + rng.normal(
        size=len(site)
    )
    return scored(expit(logits), site, site % 2)


def judged(predictions, articles, calibration):
    return judge(predictions, site_votes(predictions), Texts.of_table(articles), calibration)


def calibrated_on(predictions, articles, bodies=True):
    return calibrate(predictions, Texts.of_table(articles.slice(0, len(predictions))), articles, bodies)


@pytest.fixture(scope="module")
def calibration():
    return json.loads(json.dumps(calibrated_on(*simulated(40))))


def test_each_reason_is_told_apart(calibration):
    typical = [" ".join(texts(4, seed=row)) for row in range(20)]
    rng = np.random.default_rng(0)
    kinds = {
        "clear": ([0.99] * 20, typical),
        "small": ([0.99] * 4, typical[:4]),
        "divided": ([0.9, 0.1] * 10, typical),
        "foreign": ([0.99] * 20, texts(20, "war")),
        "shuffled": ([0.99] * 20, [" ".join(rng.permutation(text.split())) for text in typical]),
        "empty": ([0.99] * 5, ["?!", "?", "!", "!?", "."]),
    }
    chances, bodies = ([item for kind in kinds.values() for item in kind[column]] for column in (0, 1))
    names = [name for name, (own, _) in kinds.items() for _ in own]
    articles, sites = judged(*scored(chances, names, bodies=bodies), calibration)
    unlike = None, "unlike the training articles"
    assert {row["site"][4:]: (row["verdict"], row["reason"]) for row in sites.to_pylist()} == {
        "clear": ("b", None),
        "small": (None, "too few articles"),
        "divided": (None, "undecided"),
        **dict.fromkeys(["foreign", "shuffled", "empty"], unlike),
    }
    assert articles["verdict"].to_pylist()[:24] == ["b"] * 24
    assert set(articles["reason"].to_pylist()[44:]) == {unlike[1]}
    printed = sites_table(sites.append_column("in_training", pa.array([False] * 6)))
    assert [line.split()[0] for line in printed.splitlines()[1:] if "[" in line] == [
        "siteclear",
        "sitedivided",
    ]


def typical(count):
    """Distinct texts that are surely familiar."""
    return [" ".join(texts(2, seed=row)) for row in range(count)]


def site_of(chances, bodies, calibration, titles=None):
    predictions, articles = scored(chances, [0] * len(bodies), bodies=bodies)
    titles = titles or [" ".join(body.split()[:6]) for body in bodies]
    articles = articles.drop_columns("title").append_column("title", [titles])
    of_articles, (site,) = (table.to_pylist() for table in judged(predictions, articles, calibration))
    return site, [row["reason"] for row in of_articles]


@pytest.mark.parametrize(
    "edit", [str, str.upper, lambda text: f"{text} Updated."], ids=["same", "case", "near"]
)
def test_copies_of_an_article_count_once(calibration, edit):
    bodies, chances = typical(6), [0.99, 0.9, 0.95, 0.8, 0.99, 0.9]
    few = site_of([0.99] * 40, bodies[:4] + [edit(bodies[0])] * 36, calibration)[0]
    assert (few["articles"], few["usable_articles"], few["reason"]) == (40, 4, "too few articles")
    alone = site_of(chances, bodies, calibration)[0]
    padded = site_of(chances + [0.8] * 30, bodies + [edit(bodies[3])] * 30, calibration)[0]
    for name in ("calibrated", "calibrated_low", "calibrated_high"):
        assert padded[name] == pytest.approx(alone[name])


@pytest.mark.parametrize(
    ("titles", "bodies", "reason"),
    [
        (["Robot Check", "404 Not Found"], typical(22)[-2:], "not an article"),
        (["", ""], ["", ""], "not an article"),
        ([f"Headline {n}" for n in range(9)], typical(21)[-1:] * 9, "not an article"),
        (["", ""], texts(2, "war"), "unlike the training articles"),
    ],
    ids=["error pages", "blank", "one body", "foreign"],
)
def test_what_gets_no_meaningful_score_is_no_evidence_on_its_site(calibration, titles, bodies, reason):
    def with_those(count):
        chances = [0.01] * count + [0.99] * len(bodies)
        return site_of(chances, typical(count) + bodies, calibration, [""] * count + titles)

    assert with_those(4)[0]["reason"] == "too few articles"
    site, reasons = with_those(8)
    assert reasons == [None] * 8 + [reason] * len(bodies)
    assert (site["verdict"], site["usable_articles"]) == ("a", 8)
    assert site["calibrated"] == pytest.approx(site_of([0.01] * 8, typical(8), calibration)[0]["calibrated"])


def test_a_title_model_goes_by_the_titles_alone():
    calibration = calibrated_on(*simulated(40), bodies=False)
    one_body = site_of([0.99] * 8, ["The same body. " * 30] * 8, calibration, titles=typical(8))[0]
    one_title = site_of([0.99] * 8, typical(8), calibration, titles=typical(1) * 8)[0]
    assert (one_body["usable_articles"], one_title["usable_articles"]) == (8, 1)


def test_copies_on_held_out_sites_do_not_make_them_large_enough_to_calibrate_on():
    site = np.arange(40).repeat(10)
    repeated = scored(0.01 + 0.98 * (site % 2), site, site % 2, np.repeat(texts(40), 10).tolist())
    assert calibrated_on(*repeated)["sites"]["cases"] == 0


def test_articles_without_a_site_are_judged_alone(calibration):
    bodies = [" ".join(texts(4)), *texts(1, "war"), " ".join(texts(4))]
    articles, sites = judged(*scored([0.01, 0.01, 0.5], [None] * 3, bodies=bodies), calibration)
    assert articles["verdict"].to_pylist() == ["a", None, None]
    assert articles["reason"].to_pylist() == [None, "unlike the training articles", "undecided"]
    assert len(sites) == 0


@pytest.mark.parametrize("held_out", [0, 1, 8])
def test_too_few_held_out_sites_promise_nothing(held_out):
    predictions, articles = simulated(8, skill=9)
    calibration = calibrated_on(predictions.slice(0, 12 * held_out), articles)
    for table in judged(*simulated(4), calibration):
        assert set(table["reason"].to_pylist()) == {"too few held-out sites"}
    assert "too few held-out sites to promise anything" in record_line(calibration)


def test_sites_of_one_outlet_are_one_trial():
    lead, classes = np.linspace(0.5, 1, 30), np.arange(30) % 2
    assert fit_rule(lead, classes, classes, np.arange(30))["verdicts"] == 30
    assert fit_rule(lead, classes, classes, np.arange(30) // 10)["least_lead"] is None


def test_a_rare_class_cannot_take_all_the_errors():
    predicted, gold = np.array([0] * 96 + [1] * 4), np.array([0] * 98 + [1] * 2)
    assert fit_rule(np.linspace(1, 0.1, 100), predicted, gold, np.arange(100))["verdicts"] == 96


def test_without_calibration_there_is_a_prediction_and_no_verdict():
    for table in judged(*simulated(4), None):
        assert (table["prediction"].null_count, table["verdict"].null_count) == (0, len(table))
        assert set(table["reason"].to_pylist()) == {"not calibrated"}


@pytest.mark.parametrize("skill", [0, 0.5, 1, 2])
def test_verdicts_on_new_sites_keep_the_promise_whatever_the_models_skill(skill):
    rng, wrong_shares, given = np.random.default_rng(0), [], []
    for _ in range(300):
        gold = rng.integers(2, size=240)
        score = skill * (2 * gold - 1) + rng.normal(size=240)
        predicted = (score > 0).astype(int)
        rule = fit_rule(abs(score[:40]), predicted[:40], gold[:40], np.arange(40))
        clear = abs(score[40:]) >= (rule["least_lead"] or np.inf)
        wrong_shares.append((predicted != gold)[40:][clear].sum() / max(clear.sum(), 1))
        given.append(clear.mean())
    assert np.mean(wrong_shares) <= 0.10
    assert np.mean(given) > 0.9 if skill == 2 else np.mean(given) < 0.7


def test_a_model_that_is_sure_and_wrong_about_whole_sites_gives_no_verdicts():
    site = np.arange(40).repeat(30)
    table, articles = scored(np.where(site % 2, 0.99, 0.01), site, (site % 2) ^ (site % 3 == 0))
    assert judged(table, articles, calibrated_on(table, articles))[1]["verdict"].null_count == 40


@pytest.mark.parametrize("temperature", [0.5, 3.0])
def test_calibration_finds_the_planted_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 6000)
    held_out = scored(expit(temperature * logits), np.arange(6000) % 8, rng.random(6000) < expit(logits))
    assert calibrated_on(*held_out)["temperature"] == pytest.approx(temperature, rel=0.1)


@pytest.mark.parametrize("size", [3, 10, 40])
def test_the_intervals_hold_a_sites_true_mean(size):
    rng = np.random.default_rng(0)
    means, site = rng.uniform(0.15, 0.85, 1000), np.arange(1000).repeat(size)
    _, low, high = site_means(rng.beta(4 * means[site], 4 * (1 - means[site]))[:, None], site, 0.04, 1000)
    assert 0.93 <= np.mean((low[:, 0] <= means) & (means <= high[:, 0])) <= 0.99


def test_similarity_is_scikit_learns_cosine_to_the_mean_vector():
    articles = simulated(10)[1]
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(articles["body"].to_pylist()).toarray()
    expected = vectors @ vectors.mean(axis=0) / np.linalg.norm(vectors.mean(axis=0))
    np.testing.assert_allclose(
        similarities(articles, fit_familiarity(articles, True))[:, 0], expected, atol=1e-3
    )


def test_a_calibration_holds_no_words(calibration):
    assert "health" not in json.dumps(calibration)


def test_the_sentence_that_decides_is_first_and_its_effect_is_that_of_removing_it():
    def model(titles, bodies):
        chances = expit([3.0 * ("miracle" in body) - ("study" in body) for body in bodies])
        return np.column_stack([1 - chances, chances])

    rows = explain_article(model, "News", "Dr. Lee led a study. It is a miracle!\nThe end").to_pylist()
    assert [row["sentence"] for row in rows] == [
        "It is a miracle!",
        "Dr. Lee led a study.",
        "News",
        "The end",
    ]
    assert [row["push"] for row in rows] == pytest.approx([3, -1, 0, 0])
    assert rows[0]["probability_without"] == pytest.approx(expit(-1))


@pytest.mark.parametrize(
    ("text", "count"),
    [("", 0), ('He said "no." She left.  In the U.S. it rained', 3), ("今天下雨。明天晴。", 2)],
)
def test_sentences_make_up_the_text(text, count):
    found = [text[start:end] for start, end in sentences(text)]
    assert ("".join(found), len(found)) == (text, count)


def test_a_sites_telling_articles_are_its_own():
    predictions = scored([0.6, 0.99, 0.8, 0.1, 0.9], [0, 1, 0, 0, None])[0]
    assert telling_rows(predictions, "site0", "b", 2) == [2, 0]
