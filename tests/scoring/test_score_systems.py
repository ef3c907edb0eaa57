import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from lightning_unreliable import InputError, analysis, read_corpus, results, score_systems, split_corpus
from lightning_unreliable.cli import main
from lightning_unreliable.scoring.comparison import COMPARED
from lightning_unreliable.splits import save_split

SAMPLES = Path(__file__).parent.parent / "samples" / "v1"


def articles(seed=0, classes=("fake", "real"), sites=24, size=400):
    """Sites of unequal size, and a system that is right three times in four."""
    rng = np.random.default_rng(seed)
    site = np.sort(rng.choice(sites, size, p=rng.dirichlet(np.full(sites, 3))))
    label = site % len(classes)
    scores = np.exp(rng.normal(size=(size, len(classes))) + np.eye(len(classes))[label])
    frame = pd.DataFrame({"id": [f"n{i}" for i in range(size)], "site": [f"site{own}.com" for own in site]})
    frame["title"], frame["label"] = "Story " + frame.id, np.array(classes)[label]
    frame["prediction"] = np.array(classes)[scores.argmax(axis=1)]
    frame[[f"p_{name}" for name in classes]] = scores / scores.sum(axis=1, keepdims=True)
    return frame


NEWS = articles()
CORPUS = NEWS[["id", "title", "site", "label"]]
ANSWERS = NEWS[["id", "prediction"]]
TRUE_SCORE = reference.balanced_accuracy_score(NEWS.label, NEWS.prediction)


def scored(table, corpus=CORPUS, **options):
    return score_systems(table, corpus, **options).scores.iloc[0]


def write_run(folder, frame=NEWS, **parts):
    def table(own):
        own_articles = pa.Table.from_pandas(own[["id", "site", "label"]])
        return analysis.predictions_table(
            own_articles, own[["p_fake", "p_real"]].to_numpy(), ["fake", "real"]
        )

    tables = {name: table(own) for name, own in ({"test": frame} | parts).items()}
    if "fold" in frame:
        tables["test"] = tables["test"].append_column("fold", pa.array(frame.fold))
    return results.write_parts(folder, tables)


def test_the_command_writes_scores_differences_and_a_report(tmp_path, capsys):
    other = articles(1).assign(id=NEWS.id).prediction
    CORPUS.to_csv(tmp_path / "news.csv", index=False)
    ANSWERS.sample(frac=1, random_state=0).to_json(tmp_path / "gpt-4.1.jsonl", orient="records", lines=True)
    ANSWERS.assign(prediction=other).to_csv(tmp_path / "other.csv.gz", index=False)
    files = [str(tmp_path / name) for name in ("gpt-4.1.jsonl", "other.csv.gz")]
    main(["score", *files, "--data.path", str(tmp_path / "news.csv"), "--out", str(tmp_path / "out")])

    scores = pd.read_parquet(tmp_path / "out/scores.parquet").set_index("system")
    assert list(scores.index) == ["gpt-4.1", "other"]
    assert scores.balanced_accuracy["gpt-4.1"] == pytest.approx(TRUE_SCORE)
    assert scores.mcc["other"] == pytest.approx(reference.matthews_corrcoef(NEWS.label, other))
    assert "calibration_error" not in scores
    differences = pd.read_parquet(tmp_path / "out/differences.parquet").set_index("metric")
    assert set(zip(differences.system, differences.reference, strict=True)) == {("other", "gpt-4.1")}
    for metric in COMPARED:
        own = differences.loc[metric]
        assert own.low < own["mean"] == pytest.approx(scores[metric].diff()["other"])
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(site in page for site in NEWS.site)
    assert f"{100 * TRUE_SCORE:.1f} [" in capsys.readouterr().out
    with pytest.raises(InputError, match="never overwritten"):
        score_systems(files, out=tmp_path / "out")


def test_scoring_imports_neither_torch_nor_scikit_learn(tmp_path):
    NEWS.to_csv(tmp_path / "mine.csv", index=False)
    code = (
        "import sys; from lightning_unreliable.cli import main; main(['score', 'mine.csv', '--out', 'out']);"
        "assert not {'torch', 'sklearn', 'scipy.stats', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


FORMS = {
    "upper case": (ANSWERS.assign(prediction=' "' + NEWS.prediction.str.upper() + '." '), {}),
    "a column a class": (NEWS[["p_real", "id", "p_fake"]], {}),
    "logits": (pd.DataFrame({"ID": NEWS.id, "Real": np.log(NEWS.p_real), "Fake": np.log(NEWS.p_fake)}), {}),
    "the first class's probability": (NEWS[["id", "p_fake"]], {}),
    "the second's": (pd.DataFrame({"id": NEWS.id, "real_probability": NEWS.p_real}), {}),
    "a named positive": (pd.DataFrame({"id": NEWS.id, "score": NEWS.p_fake}), {"positive": "FAKE"}),
    "probabilities as prediction": (ANSWERS.assign(prediction=NEWS.p_real), {"positive": "real"}),
    "decimal commas": (NEWS[["id"]].assign(p_fake=NEWS.p_fake.astype(str).str.replace(".", ",")), {}),
    "percent signs": (NEWS[["id"]].assign(p_fake=(100 * NEWS.p_fake).astype(str) + " %"), {}),
    "a confidence beside the prediction": (ANSWERS.assign(score=0.9), {}),
    "a submission": (ANSWERS.rename(columns={"prediction": "label"}), {}),
    "a named column": (NEWS[["id"]].assign(label=NEWS.prediction, score=0.9), {"column": "label"}),
    "codes": (
        ANSWERS.assign(prediction=(NEWS.prediction == "fake") * 1.0),
        {"answers": {1: "fake", 0: "real"}},
    ),
    "coded columns": (
        pd.DataFrame({"id": NEWS.id, "prob_0": NEWS.p_real, "prob_1": NEWS.p_fake}),
        {"answers": {1: "fake", 0: "real"}},
    ),
    "renamed labels": (ANSWERS, {"label_map": {"fake": "real", "real": "fake"}}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_write_the_same_answers_gets_the_same_score(form):
    table, options = FORMS[form]
    assert scored(table, **options).balanced_accuracy == pytest.approx(TRUE_SCORE)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (NEWS[["id"]].assign(probability=NEWS.p_fake), {}, "which class.*--positive"),
        (ANSWERS.assign(prediction=NEWS.p_fake), {}, "which class"),
        (NEWS[["id", "label"]].assign(score=0.9), {}, "which class.*--column"),
        (NEWS[["id"]].assign(p_true=NEWS.p_real), {}, "--column"),
        (NEWS[["id"]].assign(p_fake=NEWS.p_fake, p_true=NEWS.p_real), {}, "none for the class real"),
        (NEWS[["id"]].assign(p_fake=100 * NEWS.p_fake), {}, "no probability"),
        (NEWS[["id", "label"]].assign(mine=NEWS.prediction), {}, "--column"),
        (ANSWERS.assign(prediction=1), {}, "none of its answers.*--answers"),
        (ANSWERS, {"answers": {"yes": "bogus"}}, "maps to bogus"),
        (ANSWERS.assign(id=range(len(NEWS))), {}, "none of its ids"),
        (NEWS[["prediction"]], {}, "no column of ids"),
        (ANSWERS, {"corpus": None}, "true labels"),
        (NEWS.assign(id="same"), {"corpus": None}, "one id stands for"),
        (ANSWERS, {"column": "typo"}, "no column typo"),
        (NEWS[["id"]].assign(answer=NEWS.label, response=NEWS.prediction), {}, "--column"),
        (NEWS.assign(label=None), {"corpus": None}, "true labels"),
        (NEWS.assign(label=NEWS.title), {"corpus": None}, "400 different values"),
        (ANSWERS, {"reference": "nobody"}, "the systems are system 1"),
        (ANSWERS, {"training_sites": {"nobody": ["a"]}}, "names nobody"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_remedy(table, options, message):
    with pytest.raises(InputError, match=message):
        scored(table, **options)


def test_a_table_with_its_own_labels_needs_no_corpus_and_no_ids():
    expected = scored(NEWS[["id", "p_fake"]]).drop("system")
    own = NEWS[["site", "label", "p_fake"]].assign(site="https://www." + NEWS.site + "/story")
    assert dict(scored(own, None).drop("system")) == pytest.approx(dict(expected))
    without_sites = scored(NEWS[["label", "prediction"]], None)
    assert without_sites.balanced_accuracy_low < without_sites.balanced_accuracy == pytest.approx(TRUE_SCORE)


def test_faults_are_counted_and_shown():
    table = pd.concat([ANSWERS[3:], ANSWERS[3:5], pd.DataFrame({"id": ["x"], "prediction": ["fake"]})])
    table.loc[[10, 11, 12, 13], "prediction"] = ["I cannot say.", "I cannot say.", None, "maybe"]
    found = score_systems(table, CORPUS)
    own = found.scores.iloc[0]
    assert list(own[["articles", "missing", "repeated", "unknown", "unclear"]]) == [400, 3, 2, 1, 4]
    right = (NEWS.prediction == NEWS.label).drop([0, 1, 2, 10, 11, 12, 13])
    assert own.accuracy == pytest.approx(right.sum() / 400)
    shown = " ".join(str(found).split())
    assert all(
        words in shown for words in ('wrong: 3 ("n0"', "once: 2", 'out: 1 ("x")', '4 ("I cannot say."')
    )


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 99), st.sampled_from(["dropped", "refused", "both answers", "right ones twice"]))
def test_no_way_of_hiding_wrong_answers_raises_any_score(seed, trick):
    honest = articles(seed)[["id", "prediction", "label"]]
    corpus, wrong = articles(seed)[["id", "title", "site", "label"]], honest.prediction != honest.label
    table = {
        "dropped": honest[~wrong],
        "refused": honest.assign(prediction=honest.prediction.mask(wrong, "no comment")),
        "both answers": pd.concat([honest, honest.assign(prediction=honest.label)]),
        "right ones twice": pd.concat([honest, honest[~wrong]]),
    }[trick]
    scores = score_systems([honest, table], corpus).scores[list(COMPARED)]
    assert list(scores.iloc[1]) == pytest.approx(list(scores.iloc[0]))


def test_an_answer_of_a_class_that_no_article_has_is_wrong():
    table = NEWS[["id"]].assign(p_fake=NEWS.p_fake / 4, p_real=NEWS.p_real / 4, p_satire=0.75)
    table.loc[:99, "p_satire"] = 0
    assert scored(table).accuracy == pytest.approx((NEWS.prediction == NEWS.label)[:100].sum() / 400)
    fakes = NEWS[NEWS.label == "fake"]
    assert scored(fakes, None).accuracy == pytest.approx((fakes.prediction == "fake").mean())


def test_a_row_that_another_table_has_is_missing_and_a_sample_must_be_declared():
    assert list(score_systems([NEWS, NEWS[:300]]).scores.missing) == [0, 100]
    assert scored(ANSWERS[:100]).missing == 300
    found = score_systems([ANSWERS[:100], ANSWERS[:90]], CORPUS, sample=True)
    assert (list(found.scores.articles), list(found.scores.missing)) == ([100, 100], [0, 10])
    assert "Only a sample" in str(found)


def test_of_a_corpus_with_parts_those_that_were_answered_are_scored():
    own = scored(ANSWERS[310:], CORPUS.assign(split=["train"] * 300 + ["test"] * 100))
    assert (own.articles, own.missing) == (100, 10)


def test_more_comparisons_widen_each_interval():
    systems = {str(seed): ANSWERS.assign(prediction=articles(seed).prediction) for seed in range(4)}
    two, to_one, every = (
        score_systems(own, CORPUS, reference=to).differences.query("metric == 'balanced_accuracy'")
        for own, to in ((dict(list(systems.items())[:2]), None), (systems, "0"), (systems, None))
    )
    assert [len(own) for own in (two, to_one, every)] == [1, 3, 6]
    assert two["mean"].iloc[0] == every["mean"].iloc[0]
    assert two.high.iloc[0] < to_one.high.iloc[0] < every.high.iloc[0]


def test_training_sites_follow_a_chain_of_aliases():
    aliases = {"old name": "new name", "new name": "site0.com"}
    found = score_systems(ANSWERS, CORPUS, training_sites=["Old Name"], site_aliases=aliases)
    assert found.scores.iloc[0]["articles"] == (NEWS.site != "site0.com").sum()


def test_training_sites_part_seen_from_unseen_by_outlet(tmp_path):
    (tmp_path / "sites.txt").write_text(
        "https://www.site0.com/a\nsite1.co.uk\nSite2\n\nsite3.com\nelsewhere.org\n"
    )
    seen = NEWS.site.isin([f"site{number}.com" for number in range(4)])
    table = ANSWERS.assign(prediction=NEWS.prediction.mask(seen, NEWS.label))
    found = score_systems({"a": table, "b": table}, CORPUS, training_sites={"a": tmp_path / "sites.txt"})
    own = found.scores.iloc[0]
    unseen = reference.balanced_accuracy_score(NEWS.label[~seen], NEWS.prediction[~seen])
    assert [own.balanced_accuracy, own["seen/balanced_accuracy"]] == pytest.approx([unseen, 1])
    assert own["seen/balanced_gap"] == pytest.approx(1 - unseen)
    # b is scored on more articles, but the two are compared on the same.
    assert set(found.differences["mean"]) == {0}
    assert "not a score on unseen sites" in " ".join(
        str(score_systems(table, CORPUS, training_sites=NEWS.site)).split()
    )


@pytest.mark.parametrize("corpus", [None, CORPUS], ids=["alone", "with the corpus"])
def test_a_run_gets_the_numbers_that_it_stored(tmp_path, corpus):
    stored = write_run(tmp_path / "run", NEWS[100:], seen=NEWS[:100])
    own = scored(tmp_path / "run", corpus)
    assert {name: own[name.removeprefix("test/")] for name in stored} == pytest.approx(stored)


def test_a_table_takes_its_labels_from_a_run_and_is_compared_on_its_articles(tmp_path):
    write_run(tmp_path / "run", NEWS[100:])
    found = score_systems({"run": tmp_path / "run", "table": NEWS[["id", "p_fake"]]})
    assert found.scores.unknown[1] == 100
    assert set(found.differences["mean"]) == {0}
    with pytest.raises(InputError, match="different labels"):
        score_systems({"run": tmp_path / "run", "table": NEWS.assign(label=NEWS.prediction)})


def test_a_crossval_folder_is_unseen_although_its_last_model_trained_on_everything(tmp_path):
    corpus = read_corpus(CORPUS)
    save_split(split_corpus(corpus, "random"), corpus, tmp_path)
    write_run(tmp_path, NEWS)
    assert "were in training" in " ".join(str(score_systems(tmp_path)).split())
    write_run(tmp_path, NEWS.assign(fold=0))
    assert "Scores on unseen sites" in str(score_systems(tmp_path))
    told = str(score_systems(tmp_path, training_sites=NEWS.site))
    assert "Scores on unseen sites" not in told


def test_domains_are_not_half_matched_with_names():
    named = NEWS.assign(
        site=NEWS.site.map(lambda site: "Site0" if site == "site0.com" else f"Daily {site[4:-4]}")
    )
    with pytest.raises(InputError, match="site_aliases"):
        score_systems(named, training_sites=["site0.com", "site1.com"])
    matching = score_systems(named, training_sites=["site0.com"])
    assert matching.scores.iloc[0]["articles"] == (NEWS.site != "site0.com").sum()


def test_a_run_of_the_first_release_is_a_system():
    stored = json.loads((SAMPLES / "robust/metrics.json").read_text())
    own = scored(SAMPLES / "robust", None)
    for name in ("test/accuracy", "test/mcc", "test/site_accuracy", "test/site_accuracy_low", "seen/gap"):
        assert own[name.removeprefix("test/")] == pytest.approx(stored[name])


def test_sites_that_contradict_their_label_are_listed_but_not_for_refusals(tmp_path):
    sizes = NEWS.site.value_counts().index
    other = NEWS.label.map({"fake": "real", "real": "fake"})
    prediction = NEWS.label.mask(NEWS.site.isin(sizes[[0, 9]]), other).mask(NEWS.site == sizes[1], "no idea")
    score_systems(ANSWERS.assign(prediction=prediction), CORPUS, tmp_path)
    rows = (tmp_path / "tables/relabelling.md").read_text(encoding="utf-8").splitlines()[4:]
    assert [row.split("|")[1].strip() for row in rows] == list(sizes[[0, 9]])


@pytest.mark.parametrize("answer", ["fake", "real"])
@pytest.mark.parametrize("seed", range(6))
def test_a_constant_system_contradicts_no_label(answer, seed):
    constant = articles(seed=seed)[["id", "site", "label"]].assign(prediction=answer)
    assert "contradict" not in str(score_systems(constant))


def test_a_tables_text_stays_text(tmp_path):
    markup = "<script>alert(1)</script>[x](y)\x1b[2J"
    table = NEWS.assign(
        label=NEWS.label + markup, prediction=(NEWS.prediction + markup).mask(NEWS.index < 9, markup)
    )
    found = score_systems({markup: table}, out=tmp_path)
    assert "\x1b" not in str(found)
    for path in (tmp_path / "report.html", *tmp_path.glob("tables/*.md")):
        assert "<script>" not in path.read_text(encoding="utf-8")
        assert "[x](y)" not in path.read_text(encoding="utf-8") or path.suffix == ".html"


def test_seen_or_unseen_sites_of_one_class_get_no_balanced_accuracy(tmp_path):
    fakes = NEWS.site[NEWS.label == "fake"]
    found = score_systems(
        {"a": ANSWERS, "b": ANSWERS}, CORPUS, tmp_path, reference="b", training_sites={"a": fakes}
    )
    assert list(found.scores.balanced_accuracy.isna()) == [True, False]
    assert "seen sites are all of one class" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_system_that_guesses_names_no_candidates_and_long_names_keep_the_table_narrow():
    guesses = ANSWERS.assign(prediction=NEWS.prediction.sample(frac=1, random_state=0).to_numpy())
    shown = str(
        score_systems(
            {f"{kind} on titles and bodies of articles": guesses for kind in ("guessing", "more")}, CORPUS
        )
    )
    assert "contradict" not in shown
    assert max(map(len, shown.splitlines())) <= 100
    assert next(line for line in shown.splitlines() if line.startswith("MCC")).count("[") == 3
