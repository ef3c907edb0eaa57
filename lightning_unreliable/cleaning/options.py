"""The options of cleaning."""

from dataclasses import dataclass

from lightning_unreliable.audit import AuditOptions
from lightning_unreliable.errors import InputError
from lightning_unreliable.text.copies import DEFAULT_THRESHOLD


@dataclass(kw_only=True)
class CleanOptions:
    """What is dropped, what is cut, and what is written."""

    junk: bool = True
    """Drop error pages, block pages, and bodies that stand under many titles."""

    empty: bool = True
    """Drop articles without a body, if most articles have one."""

    keep_titles: bool = False
    """Keep a real title whose body is junk or empty, with an empty body. For models that read only titles."""

    copies: bool = True
    """Keep one article of each group of copies."""

    conflicting_labels: bool = True
    """Drop every copy of a text that has more than one label."""

    max_per_site: int | None = None
    """Keep at most this many articles of each site, drawn at random."""

    boilerplate: bool = True
    """Cut the passages and title tags that a site repeats."""

    self_naming: bool = True
    """Cut the name of a site that often names itself from its own articles."""

    class_phrases: bool = True
    """Cut the datelines, credits, tags and stock sentences that give a class away."""

    class_formatting: bool = True
    """Even out the quote marks, spacing and HTML that give a class away."""

    text: bool = True
    """False writes ids, labels, links and folds but no text, for a corpus that may not be passed on."""

    folds: int = 5
    """How many folds the sites are dealt into."""

    copy_threshold: float = DEFAULT_THRESHOLD
    """The similarity from which two articles are copies. Near copies count unless this is 1.0."""

    probe_articles: int = 10_000
    """The accuracies before and after are measured on a random sample of this many articles at most."""

    def for_audit(self) -> AuditOptions:
        """The options of the audits before and after. Raises `InputError` for any that no corpus could satisfy."""
        if self.max_per_site is not None and self.max_per_site < 1:
            raise InputError(f"max_per_site (--max_per_site) must be 1 or more, not {self.max_per_site}.")
        options = AuditOptions(
            folds=self.folds, copy_threshold=self.copy_threshold, probe_articles=self.probe_articles
        )
        options.check()
        return options
