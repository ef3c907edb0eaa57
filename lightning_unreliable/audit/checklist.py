"""The paper's Table 1, its suggestions for research on unreliable news, filled in from the measurements."""

from dataclasses import dataclass
from typing import Literal

from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import Finding
from lightning_unreliable.grid import FOLDED

Status = Literal["fine", "concern", "to do", "unknown"]


@dataclass(frozen=True)
class Suggestion:
    stage: str
    advice: str
    status: Status
    evidence: str


def checklist(evidence: Evidence, findings: list[Finding]) -> list[Suggestion]:
    by_check = {finding.check: finding for finding in findings}

    def judged(*checks: str, otherwise: Status = "concern") -> tuple[Status, str]:
        own = [by_check[check] for check in checks]
        ran = [finding for finding in own if finding.reaches("passed")]
        if failed := [finding for finding in ran if finding.reaches("warning")]:
            return otherwise, " ".join(finding.summary for finding in failed[:2])
        return ("fine", " ".join(f.summary for f in ran[:2])) if ran else ("unknown", own[0].summary)

    stages = {
        "Data collection": {
            "Collect from less biased sources, such as the outlets themselves": judged(
                "error_pages",
                "repeated_titles",
                "repeated_bodies",
                "length_shortcut",
                "empty_text",
                "conflicting_labels",
            ),
            "Collect from diverse sources and times": judged("concentration", "periods"),
            "Label each article, if possible": _article_labels(by_check["mixed_labels"]),
        },
        "Dataset construction": {
            "Examine the most salient words for biases": judged(
                "class_phrases", "class_words", "salient_words", "class_formatting"
            ),
            "Run a bag-of-words baseline to see how severe the bias is": judged("random_label", "site_gap"),
            "Provide parts that share no site and no day": _clean_parts(evidence, by_check),
        },
        "Experiment design": {
            "Debias models that train on a biased corpus": judged(
                "site_identity", "self_naming", "boilerplate", "date_shortcut", otherwise="to do"
            ),
            "Test on sites and dates that training never saw": _held_out(evidence),
            "Test on sites with few articles": _small_sites(evidence),
            "Test on several complementary corpora": ("to do", "An audit of one corpus cannot measure this."),
        },
    }
    return [
        Suggestion(stage, advice, *own) for stage, items in stages.items() for advice, own in items.items()
    ]


def _article_labels(mixed: Finding) -> tuple[Status, str]:
    if not mixed.numbers:
        return "unknown", mixed.summary
    return "concern" if mixed.numbers["labelled_by_site"] else "fine", mixed.summary


def _clean_parts(evidence: Evidence, by_check: dict[str, Finding]) -> tuple[Status, str]:
    if "part" not in evidence.frame:
        return "to do", "The corpus came with no split."
    own = [by_check[check] for check in ("given_sites", "given_copies", "given_days")]
    if found := next((finding for finding in own if finding.reaches("info")), None):
        return "concern", found.summary
    if skipped := next((finding for finding in own if finding.severity == "skipped"), None):
        return "unknown", skipped.summary
    return "fine", " ".join(finding.summary for finding in own)


def _held_out(evidence: Evidence) -> tuple[Status, str]:
    kinds = {FOLDED: "unseen sites", "time": "later days", "site_time": "both at once"}
    scores = [
        f"{evidence.result(name)} on {words}" for name, words in kinds.items() if not evidence.lack(name)
    ]
    if not scores:
        return "unknown", "The corpus supports neither a split by site nor one by time."
    return "to do", f"TF-IDF sets the bar: {', '.join(scores)}."


def _small_sites(evidence: Evidence) -> tuple[Status, str]:
    if lack := evidence.lack(FOLDED):
        return "unknown", lack
    result, sizes = evidence.result(FOLDED), evidence.site_labels.sum(axis=1)
    words = (
        f"{(sizes < ENOUGH_ARTICLES).sum():,} of {len(sizes):,} sites have under {ENOUGH_ARTICLES} articles. "
        f"The majority of TF-IDF's predictions is right for {result.mean('test/site_accuracy'):.0%} of "
        f"{result.size().sites:,} unseen sites"
    )
    large = result.mean(f"test/site_accuracy_{ENOUGH_ARTICLES}plus")
    more = "" if large is None else f", and for {large:.0%} of those with {ENOUGH_ARTICLES} articles or more"
    return "to do", f"{words}{more}."
