import json
import random
import re
import shlex
import subprocess
import sys

import pyarrow as pa
import pytest
import wandb
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from lightning_unreliable.audit import AuditOptions, audit_corpus
from lightning_unreliable.cli import main
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.splits import site_folds

QUICK = AuditOptions(seeds=1)
SMALL = generate(articles=400, sites=16).select(["id", "title", "body", "site", "url", "date", "label"])


@pytest.fixture
def news(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SMALL.to_pandas().to_csv("news.csv", index=False)
    return ["audit", "news.csv", "--seeds", "1"]


def test_the_command_writes_the_documented_keys_without_importing_torch(news, tmp_path):
    program = (
        "import sys; from lightning_unreliable.cli import main; main(); assert 'torch' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *news, "--out", "out"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    content = json.loads((tmp_path / "out/audit.json").read_text())
    assert content["verdict"] in " ".join(done.stdout.split())
    assert {(row["model"], row["input"], row["strategy"]) for row in content["probes"]} == {
        (*probe, strategy)
        for probe in [("majority", None), ("site_lookup", None), ("logistic", "title"), ("logistic", "pair")]
        for strategy in ["random", "site", "time", "site_time", "site_fold", "random_label"]
    }
    assert all(0 <= row["accuracy"] <= 1 and row["accuracy_sd"] == 0 for row in content["probes"])
    assert all(row["articles"] > 0 and row["sites"] > 0 for row in content["probes"])
    assert list(content["salient_words"]) == ["reliable", "unreliable"]
    assert all(f["check"] and f["severity"] and f["message"] and f["remedy"] for f in content["findings"])
    assert content["format_version"] == 1


def test_the_suggested_command_writes_a_split_that_audits_clean(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    generate().rename_columns({"label": "what we think"}).to_pandas().to_csv("it's $news.csv", index=False)
    reading = ["--data.columns.label", "what we think", "--data.label_map", "{reliable: ok, unreliable: bad}"]
    main(["audit", "it's $news.csv", *reading, "--seeds", "1", "--gap_days", "3", "--out", "out"])
    command = json.loads((tmp_path / "out/audit.json").read_text())["command"]
    assert command in capsys.readouterr().out

    main(shlex.split(command)[1:])

    manifest = json.loads((tmp_path / "site_time_split/manifest.json").read_text())
    assert (manifest["classes"], manifest["options"]["gap_days"]) == (["bad", "ok"], 3)
    checks = audit_corpus("site_time_split", options=QUICK).checks
    assert [finding.severity for finding in checks if finding.check.startswith("given")] == ["passed"] * 3


def test_fail_on_sets_the_exit_status_after_the_report_is_written(news, tmp_path):
    with pytest.raises(SystemExit) as stop:
        main([*news, "--out", "styled", "--fail_on", "warning"])
    assert stop.value.code == 1
    assert (tmp_path / "styled/report.html").exists()

    clean = generate(articles=400, sites=30, style=0, syndicated=0).select(SMALL.column_names)
    clean.to_pandas().to_csv("news.csv", index=False)
    main([*news, "--out", "clean", "--fail_on", "warning"])


@pytest.mark.parametrize(
    ("more", "named"),
    [
        (["--out", "."], "never overwritten"),
        (["--out", "news.csv/out"], "could not be written"),
        (["--out", "out", "--seeds", "0"], "--seeds"),
        (["--out", "out", "--copy_threshold", "80"], "--copy_threshold"),
        (["--out", "out", "--fail_on", "bad"], "--fail_on"),
        (["--out", "out", "--data.columns.label", "title"], "--data.columns.label"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(news, tmp_path, capsys, more, named):
    with pytest.raises(SystemExit) as stop:
        main([*news, *more])
    assert stop.value.code == 2
    assert named in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["news.csv"]


@pytest.mark.parametrize(
    ("articles", "skipped", "reason"),
    [
        (SMALL.drop_columns("date"), "periods", "--data.columns.date"),
        (SMALL.drop_columns(["site", "url"]), "site_gap", "--data.columns.site"),
        (SMALL.drop_columns("body"), "repeated_bodies", "--data.columns.body"),
        (SMALL.drop_columns("title"), "repeated_titles", "--data.columns.title"),
        (SMALL.filter(pa.compute.field("label") == "reliable"), "site_gap", "one class"),
        (SMALL[:3], "site_identity", "two sites"),
        (SMALL.drop_columns(["title", "body"]).append_column("title", [["?"] * 400]), "site_gap", "no word"),
    ],
)
def test_a_check_that_cannot_run_says_why_and_the_rest_go_on(tmp_path, articles, skipped, reason):
    audit = audit_corpus(articles, tmp_path / "out", QUICK)
    assert reason in audit.as_json()["skipped"][skipped]
    assert reason in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert any(finding.check == "copies" and finding.reaches("passed") for finding in audit.checks)


def test_the_audit_does_not_depend_on_the_order_of_rows():
    one, other = (audit_corpus(table, options=QUICK).as_json() for table in (SMALL, SMALL[::-1]))
    for key in ("probes", "shortcut_probes", "findings", "passed", "salient_words", "corpus", "checklist"):
        assert one[key] == other[key]


def test_a_large_corpus_is_sampled_for_the_probes_only_and_the_report_says_so(tmp_path):
    sampled = audit_corpus("demo", tmp_path, AuditOptions(seeds=1, probe_articles=500))
    assert "sample of 500 of the 1,400 articles" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert sampled.best("random").mean("test/articles") <= 50
    (copies,) = (finding for finding in sampled.findings if finding.check == "copies")
    assert copies.numbers["copies"] >= len(generate()["copy_of"].drop_null())


@pytest.mark.parametrize("upload_text", [False, True])
def test_wandb_gets_the_report_and_article_text_only_if_asked(news, tmp_path, capsys, upload_text):
    main([*news, "--out", "out", "--wandb.mode", "offline", "--wandb.upload_text", str(upload_text)])
    wandb.teardown()  # its helper process writes the run's last records
    assert "wandb sync" in capsys.readouterr().out
    (run,) = (tmp_path / "out/wandb").glob("offline-run-*")
    (page,) = run.rglob("report*.html")
    assert json.loads((tmp_path / "out/audit.json").read_text())["verdict"] in page.read_text(
        encoding="utf-8"
    )
    stored = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
    assert b"site/logistic/pair/accuracy" in stored
    assert (b"Read more from" in stored) == upload_text
    assert any(title[:30].encode() in stored for title in SMALL["title"].to_pylist()) == upload_text


def test_the_headline_is_the_cross_validation_that_scikit_learn_gives():
    options = AuditOptions(seeds=1, seen_size=0, balance=False)
    frame = generate(articles=400, sites=16, syndicated=0).select(SMALL.column_names).to_pandas()
    corpus = read_corpus(frame)
    audit = audit_corpus(corpus, options=options)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(class_weight="balanced", max_iter=1000))
    predicted = cross_val_predict(
        model, frame.title + " " + frame.body, frame.label, cv=PredefinedSplit(site_folds(corpus))
    )
    expected = balanced_accuracy_score(frame.label, predicted)
    assert audit.best("site_fold").accuracy.mean == pytest.approx(expected, abs=0.005)
    assert f"{audit.best('site_fold').accuracy.mean:.0%} on unseen sites" in audit.verdict
    assert "400 test articles of 16 sites" in " ".join(audit.notes)


def test_a_split_of_the_few_dated_articles_is_not_recommended():
    frame = generate().select(SMALL.column_names).to_pandas()
    frame.loc[frame.index % 5 > 0, "date"] = None
    content = audit_corpus(frame, options=QUICK).as_json()
    assert "--strategy site " in content["command"]
    assert "no date" in content["unsupported_strategies"]["time"]
    assert not any("time" in (finding["command"] or "") for finding in content["findings"])


def test_a_class_from_one_site_gets_no_headline_for_unseen_sites():
    frame = generate().select(SMALL.column_names).to_pandas().drop(columns="url")
    frame.loc[(frame.label == "reliable") & (frame.index % 14 > 0), "site"] = "Giant"
    audit = audit_corpus(frame, options=QUICK)
    assert audit.verdict.endswith("Accuracy on unseen sites cannot be measured.")
    assert re.search(r"giant, wrote 9\d% of the class reliable", " ".join(audit.notes))
    assert "site" not in audit.command


def test_a_corpus_with_junk_is_sent_to_clean_and_not_to_split():
    frame = SMALL.to_pandas()
    frame.loc[frame.index % 10 == 0, "body"] = (
        "Sucuri WebSite Firewall - Access Denied. Block ID: " + frame.id
    )
    audit = audit_corpus(frame, options=QUICK)
    assert audit.command == audit.clean_command == "lightning-unreliable clean PATH --out cleaned"
    assert not any(" split PATH" in (finding.command or "") for finding in audit.findings)


@pytest.mark.parametrize(("shared_by", "answer"), [(8, "More sites would help"), (0, "does not show")])
def test_more_sites_help_where_each_site_shows_only_one_side_of_its_class(shared_by, answer):
    rng = random.Random(0)
    rows = [
        {
            "title": " ".join(f"word{rng.randrange(300)}" for _ in range(6))
            + (f" {label}{site % shared_by}" if shared_by else ""),
            "site": f"{label}{site}",
            "label": label,
        }
        for label in ("fake", "true")
        for site in range(24)
        for _ in range(20)
    ]
    growth = audit_corpus(pa.Table.from_pylist(rows), options=QUICK).as_json()["growth"]
    assert answer in growth["answer"]
    assert [point["sites_per_class"] for point in growth["points"][:4]] == [2, 4, 8, 16]
    assert len({point["articles"] for point in growth["points"][:4]}) == 1
