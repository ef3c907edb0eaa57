"""What the audit must find in published corpora."""

import pytest

from lightning_unreliable.audit import AuditOptions, audit_corpus
from lightning_unreliable.audit.checks import given, junk, sites
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.probes import count_words
from lightning_unreliable.probes.salience import salient_words


def evidence(path, **reading):
    return Evidence(read_corpus(path, **reading), AuditOptions(seeds=1), ["PATH"])


def strongest(corpus, label):
    words = salient_words(count_words(corpus.table, "title"), corpus.table, top=10)["weight"][label]
    return {word.word for word in words}


def test_recovery_scores_near_plain_scikit_learn_and_its_dates_give_the_label_away(real_data):
    audit = audit_corpus(real_data / "recovery", options=AuditOptions(seeds=3))
    # Validation accuracy of scikit-learn's own pipeline, and its standard deviation over 10 seeds.
    reference = {"random": (0.848, 0.028), "site": (0.738, 0.060), "random_label": (0.736, 0.037)}
    for strategy, (mean, spread) in reference.items():
        assert audit.best(strategy).mean("val/accuracy") == pytest.approx(mean, abs=1.5 * spread)
    assert audit.results["site_lookup", "random"].accuracy.mean > 0.99
    assert audit.results["date", "random"].accuracy.mean == pytest.approx(0.77, abs=0.05)
    warned = {finding.check for finding in audit.findings if finding.reaches("warning")}
    assert warned >= {"site_gap", "date_shortcut", "periods", "boilerplate", "self_naming"}
    assert "class_phrases" not in warned


def test_fakenewsnet_has_the_papers_words_and_a_robot_check(real_data):
    crawl = evidence(real_data / "fakenewsnet/crawl.tar.xz")
    assert strongest(crawl.corpus, "unreliable") >= {"trump", "brad", "pitt", "jenner", "jennifer"}
    assert strongest(crawl.corpus, "reliable") >= {"season", "awards"}
    assert '"Robot Check"' in junk.repeated_titles(crawl).message


def test_fakeddit_has_the_papers_words(real_data):
    corpus = read_corpus(real_data / "fakeddit")
    assert strongest(corpus, "unreliable") >= {"colorized", "2018", "2019"}
    assert strongest(corpus, "reliable") >= {"psbattle", "says"}


def test_nela_has_masks_and_one_outlet_under_two_names(real_data):
    nela = evidence(real_data / "nela-gt-2020", label_map={"mixed": "mixed"})
    assert nela.corpus.outlets["allianceforadvancedhealth"] == nela.corpus.outlets["allianceadvancedhealth"]
    assert "The 6 sites count as 5 outlets" in sites.aliases(nela).summary
    assert junk.damaged_text(nela).numbers["words masked with @"] > 500


def test_the_media_split_of_allsides_shares_domains(real_data):
    finding = given.given_sites(evidence(real_data / "allsides", columns={"part": "media_split", "body": ""}))
    assert finding.severity == "critical"
    assert finding.numbers["test"] == pytest.approx(0.15, abs=0.01)
