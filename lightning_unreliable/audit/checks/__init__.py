"""The checks. Each returns one finding, or raises `InputError` to say why it cannot run."""

from collections.abc import Callable
from dataclasses import replace

from tqdm import tqdm

from lightning_unreliable.audit.checks import (
    copies,
    giveaways,
    given,
    house_style,
    junk,
    shortcuts,
    site_leak,
    sites,
)
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import OUTCOMES, Finding
from lightning_unreliable.errors import InputError

CHECKS: dict[Callable[[Evidence], Finding], str] = {
    site_leak.site_gap: "Accuracy on unseen sites",
    site_leak.random_label: "Learning made-up labels",
    site_leak.site_identity: "Text that identifies its site",
    given.given_sites: "Sites shared by the given parts",
    given.given_copies: "Text shared by the given parts",
    given.given_days: "Days shared by the given parts",
    giveaways.class_phrases: "Datelines and phrases that give a class away",
    giveaways.class_words: "Words that give a class away",
    giveaways.class_formatting: "Formatting that gives a class away",
    shortcuts.date_shortcut: "The date as a shortcut",
    shortcuts.periods: "Periods of the classes",
    shortcuts.length_shortcut: "Length as a shortcut",
    copies.copies: "Copies",
    copies.conflicting_labels: "Copies with different labels",
    house_style.salient_words: "Salient words",
    house_style.boilerplate: "Boilerplate",
    house_style.self_naming: "Sites that name themselves",
    junk.error_pages: "Error pages",
    junk.repeated_titles: "Repeated titles",
    junk.repeated_bodies: "Repeated bodies",
    junk.empty_text: "Empty titles and bodies",
    junk.damaged_text: "Masks and markup",
    sites.concentration: "Concentration in a few sites",
    sites.mixed_labels: "Sites with mixed labels",
    sites.aliases: "One outlet under two names",
}


def run_checks(evidence: Evidence) -> list[Finding]:
    """The outcome of every check, the gravest first."""
    findings = []
    for check, title in tqdm(CHECKS.items(), "checking", leave=False, disable=None):
        try:
            finding = check(evidence)
        except InputError as error:
            finding = Finding("skipped", str(error))
        findings.append(replace(finding, check=check.__name__, title=title))
    return sorted(findings, key=lambda finding: -OUTCOMES.index(finding.severity))
