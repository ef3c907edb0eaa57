"""Each fault is planted in a clean generated corpus, and its check must find it there and not before."""

import json
import random
from datetime import timedelta

import pandas as pd
import pyarrow as pa
import pytest

from lightning_unreliable.audit import AuditOptions, audit_corpus
from lightning_unreliable.audit.checks import CHECKS
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.corpus.demo import generate

FOOTER = "Support our journalism: become a member today and get the weekly letter"


def clean(seed=0, **changes):
    settings = {"articles": 800, "sites": 24, "style": 0, "syndicated": 0} | changes
    return (
        generate(seed, **settings).select(["id", "title", "body", "site", "url", "date", "label"]).to_pandas()
    )


def table(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def check(name, frame, **reading):
    (function,) = (function for function in CHECKS if function.__name__ == name)
    return function(Evidence(read_corpus(table(frame), **reading), AuditOptions(seeds=2), ["PATH"]))


def reprinted(frame, rows, **changes):
    return pd.concat([frame, rows.assign(id="again-" + rows.id, **changes)], ignore_index=True)


def of_largest_site(frame):
    return frame.site == frame.site.value_counts().index[0]


@pytest.mark.parametrize(("seed", "articles"), [(0, 300), (1, 800), (2, 2500)])
def test_a_clean_corpus_raises_no_warning(seed, articles):
    audit = audit_corpus(table(clean(seed, articles=articles, sites=30)), options=AuditOptions(seeds=3))
    assert [finding.message for finding in audit.findings if finding.reaches("warning")] == []
    skipped = {finding.check for finding in audit.checks if finding.severity == "skipped"}
    assert skipped == {"given_sites", "given_days", "given_copies"}


def test_a_house_style_is_found_by_the_probes():
    audit = audit_corpus(table(clean(style=0.95, syndicated=0.03)), options=AuditOptions(seeds=2))
    warned = {finding.check for finding in audit.findings if finding.reaches("warning")}
    assert warned == {"site_gap", "random_label", "site_identity", "salient_words", "boilerplate", "copies"}


def with_a_rare_class(count, **changes):
    frame = clean(articles=2400, **changes)
    return pd.concat([frame[frame.label == "reliable"], frame[frame.label == "unreliable"][:count]])


@pytest.mark.parametrize("balance", [None, False])
def test_a_rare_class_makes_no_site_gap(balance):
    frame, rng = with_a_rare_class(120).drop(columns="url"), random.Random(0)
    frame["site"] = [f"{label}{rng.randrange(20)}.example" for label in frame.label]
    audit = audit_corpus(table(frame), options=AuditOptions(balance=balance))
    random_split, folds = audit.best("random"), audit.best("site_fold")
    assert folds.size("train").articles == pytest.approx(random_split.size("train").articles, rel=0.1)
    (gap,) = (own.numbers for own in audit.checks if own.check == "site_gap")
    assert gap["gap_low"] < 0 < gap["gap_high"]


def test_a_given_split_with_unequal_classes_scores_chance_on_noise():
    frame = with_a_rare_class(300).drop(columns=["site", "url"])
    frame["label"] = random.Random(0).sample(list(frame.label), len(frame))
    frame["part"] = random.Random(1).choices(["train", "test"], k=len(frame))
    given = audit_corpus(table(frame), options=AuditOptions(seeds=1)).best("given")
    assert given.chance == 0.5 == pytest.approx(given.accuracy.mean, abs=0.06)


def test_a_class_too_small_for_a_random_split_still_has_its_score_on_unseen_sites():
    audit = audit_corpus(table(with_a_rare_class(30)), options=AuditOptions(seeds=1))
    assert audit.headline.endswith(f"scores {audit.best('site_fold').accuracy.mean:.0%} on unseen sites.")


def test_one_stray_label_is_named_and_no_finding_rests_on_it():
    frame = clean()
    frame.loc[(frame.label == "reliable") & (frame.index % 3 == 0), "body"] += " \u201cYes.\u201d"
    frame.loc[0, ["label", "body"]] = "relaible", frame.body[0] + " \u201cYes.\u201d"
    audit = audit_corpus(table(frame), options=AuditOptions(seeds=1))
    assert "'relaible' has only 1 article" in audit.notes[0]
    (finding,) = (own for own in audit.checks if own.check == "class_formatting")
    assert (finding.severity, "relaible" in finding.message) == ("warning", False)


def test_a_word_in_any_place_that_gives_the_class_away():
    frame, rng = clean(), random.Random(0)
    for row, words in frame.body[frame.label == "reliable"].str.split().items():
        words.insert(rng.randrange(len(words)), "(Pinewire)")
        frame.loc[row, "body"] = " ".join(words)
    finding = check("class_words", frame)
    assert finding.severity == "critical"
    assert finding.examples == [{"word": "pinewire", "of reliable": 1.0, "of unreliable": 0.0}]


def test_a_class_without_sites_is_not_called_diverse():
    frame = clean().drop(columns="url")
    frame.loc[frame.label == "unreliable", "site"] = None
    assert check("concentration", frame).severity == "warning"


def test_classes_of_different_periods():
    frame = clean()
    frame.loc[frame.label == "unreliable", "date"] += timedelta(500)
    assert check("date_shortcut", frame).severity == "critical"
    assert check("periods", frame).severity == "warning"


def test_a_date_shortcut_that_few_sites_cannot_prove_is_not_passed():
    frame = clean(sites=6)
    frame.loc[frame.site == frame.site[frame.label == "unreliable"].mode()[0], "date"] += timedelta(900)
    finding = check("date_shortcut", frame)
    assert (finding.severity, "within the noise" in finding.summary) == ("info", True)


def test_a_class_that_lacks_dates_is_a_date_shortcut():
    frame = clean()
    frame.loc[(frame.label == "unreliable") & (frame.index % 3 > 0), "date"] = None
    assert check("date_shortcut", frame).reaches("warning")


def test_a_class_of_shorter_articles():
    frame = clean()
    frame.loc[frame.label == "unreliable", "body"] = frame.body.str[:300]
    assert check("length_shortcut", frame).severity == "critical"


def test_exact_and_near_copies_are_counted_within_and_across_sites():
    frame = clean()
    frame["title"] = frame.title + " " + frame.id
    frame = reprinted(frame, frame[:10])
    frame = reprinted(
        frame, frame[10:30], site="Elsewhere", title="Reprint", body=frame.body[10:30] + " (AP)"
    )
    finding = check("copies", frame)
    assert finding.severity == "warning"
    counts = {"exact": 10, "near": 20, "within_sites": 10, "across_sites": 20}
    assert finding.numbers.items() >= counts.items()


def test_every_affected_article_is_listed_with_its_group(tmp_path):
    frame = clean(articles=300)
    frame = reprinted(frame.assign(title=frame.title + " " + frame.id), frame[:15])
    frame.loc[20:24, "body"] = ""
    audit_corpus(table(frame), tmp_path, AuditOptions(seeds=1))
    flagged = pd.read_parquet(tmp_path / "flagged.parquet")
    groups = flagged[flagged.check == "copies"].groupby("group").id.apply(sorted)
    assert sorted(groups) == [[f"again-{name}", name] for name in frame.id[:15]]
    assert flagged[flagged.group == "empty body"].id.tolist() == frame.id[20:25].tolist()


def test_copies_under_two_labels():
    frame = clean().drop_duplicates("title")
    finding = check(
        "conflicting_labels", reprinted(frame, frame[frame.label == "reliable"][:8], label="unreliable")
    )
    assert (finding.severity, finding.numbers["groups"]) == ("warning", 8)


def test_boilerplate_is_quoted_as_written():
    frame = clean()
    frame.loc[of_largest_site(frame), "body"] += f" {FOOTER}."
    finding = check("boilerplate", frame)
    assert finding.severity == "warning"
    assert [example["text"] for example in finding.examples] == [FOOTER]


def test_a_site_that_names_itself():
    frame = clean()
    frame.loc[of_largest_site(frame), "title"] += " - " + frame.site
    finding = check("self_naming", frame)
    assert finding.severity == "warning"
    assert list(finding.numbers["by_site"].values()) == [1.0]


@pytest.mark.parametrize(
    ("name", "column", "junk", "shown"),
    [
        ("error_pages", "title", "403 Forbidden", '"403 Forbidden"'),
        ("repeated_titles", "title", "Robot Check", '"Robot Check"'),
        ("repeated_bodies", "body", "Please enable cookies.", '"Please enable cookies."'),
        ("empty_text", "body", " ", "empty body, 20 articles"),
        ("damaged_text", "body", "The mayor @ @ @ @ @ on Monday", "masked with @, 20 articles"),
        ("damaged_text", "body", "<p>The mayor</p>", "HTML markup, 20 articles"),
    ],
)
def test_scraper_junk(name, column, junk, shown):
    frame = clean()
    frame.loc[frame.index % 40 == 0, column] = junk
    finding = check(name, frame)
    assert finding.severity == "warning"
    assert shown in finding.message


def test_one_site_that_makes_up_a_class():
    frame = clean()
    frame.loc[(frame.label == "reliable") & (frame.index % 3 > 0), "site"] = "Giant"
    finding = check("concentration", frame)
    assert finding.severity == "warning"
    assert finding.examples[0].items() >= {"sites_for_half": 1, "largest_site": "giant"}.items()


def test_mixed_labels_are_a_warning_only_where_labels_go_by_site():
    frame = clean()
    frame.loc[of_largest_site(frame) & (frame.index % 2 == 0), "label"] = "satire"
    finding = check("mixed_labels", frame)
    assert (finding.severity, finding.numbers["mixed_sites"]) == ("warning", 1)
    by_article = frame.assign(label=random.Random(0).choices(["reliable", "unreliable"], k=len(frame)))
    assert check("mixed_labels", by_article).severity == "info"


@pytest.mark.parametrize("evidence", ["a similar name", "100% of its texts"])
def test_an_alias_is_found_and_its_remedy_joins_it(evidence):
    frame = clean()
    rows = frame[of_largest_site(frame)][:12]
    if evidence == "a similar name":
        frame.loc[rows.index, ["site", "url"]] = f"The {rows.site.iloc[0]} Online", "https://other.example/"
    else:
        frame = reprinted(frame, rows, site="Mirror", url="https://mirror.example/")
    finding = check("aliases", frame)
    assert (finding.severity, [row["evidence"] for row in finding.examples]) == ("warning", [evidence])
    joined = json.loads(finding.remedy.split("'")[1])
    assert check("aliases", frame, outlets=joined).severity == "passed"


def test_sites_that_are_one_outlet_already_and_authors_on_one_host_are_no_aliases():
    frame = clean()
    frame.loc[frame[of_largest_site(frame)].index[:12], "site"] = "Second Name"
    for number, site in enumerate(frame.site.value_counts().index[1:3]):
        frame.loc[frame.site == site, ["site", "url"]] = f"https://medium.com/@writer{number}/story"
    finding = check("aliases", frame)
    assert (finding.severity, finding.summary.split(".")[0]) == ("passed", "The 25 sites count as 24 outlets")


def test_a_given_split_shares_an_outlet_that_has_two_names():
    frame = clean_parts()
    frame.loc[frame.index[frame.part == "test"][:7], ["site", "url"]] = (
        "Other",
        frame[frame.part == "train"].url.iloc[0],
    )
    assert check("given_sites", frame).reaches("warning")


def test_a_dateline_is_critical_without_a_site_column():
    frame = clean(signal=0.5).drop(columns=["site", "url"])
    frame.loc[frame.label == "reliable", "body"] = "OSLO (Pinewire) - " + frame.body
    finding = check("class_phrases", frame)
    assert (finding.severity, finding.numbers["accuracy"]) == ("critical", 1.0)
    assert '"OSLO (Pinewire) -"' in finding.message
    assert "Pinewire" not in finding.without_text().message
    assert finding.numbers["probe"] > 0.9 > 0.65 > finding.numbers["probe_without"]


def test_a_class_with_its_own_quote_marks():
    frame = clean()
    frame["body"] += frame.label.map({"reliable": " \u201cYes.\u201d", "unreliable": ' "Yes."'})
    finding = check("class_formatting", frame)
    assert (finding.severity, finding.examples[0]["habit"]) == ("critical", "curly quote marks")


def clean_parts():
    frame = clean()
    held_out = frame.site.isin(frame.site.unique()[:6])
    frame.loc[held_out, "date"] += timedelta(1000)
    return frame.assign(part=held_out.map({True: "test", False: "train"}), title=frame.title + " " + frame.id)


@pytest.mark.parametrize(
    ("name", "column"), [("given_sites", "site"), ("given_days", "date"), ("given_copies", "body")]
)
def test_overlap_of_a_given_split_is_measured(name, column):
    frame = clean_parts()
    assert check(name, frame).severity == "passed"
    test = frame.index[frame.part == "test"]
    frame.loc[test[:7], column] = frame[frame.part == "train"][column].iloc[0]
    finding = check(name, frame)
    assert finding.reaches("info")
    assert finding.numbers["test"] == pytest.approx(7 / len(test))


def test_overlap_that_cannot_be_known_is_not_called_clean():
    frame = clean_parts().drop(columns="url")
    frame.loc[frame.part == "test", "site"] = None
    audit = audit_corpus(table(frame), options=AuditOptions(seeds=1))
    assert "unknown" in audit.as_json()["skipped"]["given_sites"]
    assert audit.best("given").accuracy.mean > 0.55
