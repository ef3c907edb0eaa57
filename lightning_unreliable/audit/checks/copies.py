"""Exact and near copies, within and across sites and labels."""

import pandas as pd

from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import MOST_EXAMPLES, Finding, graded
from lightning_unreliable.terminal import counted, percent, some
from lightning_unreliable.text.copies import copy_groups

WARNING_SHARE = 0.005
CRITICAL_SHARE = 0.10


def copies(evidence: Evidence) -> Finding:
    copied, total = _copied(evidence), len(evidence.corpus)
    surplus = len(copied) - copied.group.nunique()
    if not surplus:
        return Finding("passed", "No article is an exact or near copy of another.", numbers={"copies": 0})
    exact = total - len(pd.unique(copy_groups(evidence.corpus, 1.0)))
    with_site = copied.dropna(subset="site")
    within = int(with_site.duplicated(["group", "site"]).sum())
    across = int(with_site.duplicated("group").sum()) - within
    summary = (
        f"{counted(surplus, 'article repeats', 'articles repeat')} another ({percent(surplus / total)}): "
        f"{exact:,} with the same text or headline, and {surplus - exact:,} as near copies."
    )
    if len(with_site):
        unknown = surplus - within - across
        summary += f" Within a site: {within:,}. Across sites: {across:,}."
        summary += f" With a site missing: {unknown:,}." * bool(unknown)
    return Finding(
        graded(surplus / total, WARNING_SHARE, CRITICAL_SHARE),
        summary,
        "Keep one article of each group. A random split puts copies on both sides, and so tests a model on "
        "what it trained on.",
        evidence.clean_command(),
        {
            "copies": surplus,
            "share": surplus / total,
            "exact": exact,
            "near": surplus - exact,
            "within_sites": within,
            "across_sites": across,
            "groups": copied.group.nunique(),
            "threshold": evidence.options.copy_threshold,
        },
        group_examples(evidence, copied, "site"),
        copied.group,
    )


def conflicting_labels(evidence: Evidence) -> Finding:
    copied = _copied(evidence)
    torn = copied[copied.groupby("group").label.transform("nunique") > 1]
    groups, share = torn.group.nunique(), len(torn) / len(evidence.corpus)
    numbers = {"groups": groups, "articles": len(torn), "share": share}
    if not groups:
        return Finding("passed", "No text appears under two labels.", numbers=numbers)
    return Finding(
        graded(share, WARNING_SHARE, CRITICAL_SHARE),
        f"{counted(groups, 'text appears', 'texts appear')} under more than one label, in {len(torn):,} "
        f"articles ({percent(share)}). No model can get them all right from the text.",
        "Label these articles one by one, or leave them out: a site's label need not hold for a reprint.",
        evidence.clean_command(),
        numbers=numbers,
        examples=group_examples(evidence, torn, "label", "site"),
        articles=torn.group,
    )


def _copied(evidence: Evidence) -> pd.DataFrame:
    return evidence.frame.assign(group=evidence.copy_group)[evidence.copy_group.duplicated(keep=False)]


def group_examples(
    evidence: Evidence, articles: pd.DataFrame, *columns: str, text: str = "title"
) -> list[dict]:
    """A row for each of the largest groups in `articles.group`, with the values that it has in `columns`."""
    groups = articles.groupby("group", sort=False)
    examples = []
    for group in groups.size().sort_values(ascending=False, kind="stable").index[:MOST_EXAMPLES]:
        members = groups.get_group(group)
        values = {f"{name}s": some(members[name].value_counts().index, 3) for name in columns}
        # Copies under different headlines are shown by the body that they share.
        one, other = (evidence.text(row, text, "body") for row in members.index[[0, -1]])
        quote = (
            one if one.casefold() == other.casefold() else evidence.text(members.index[0], "body", "title")
        )
        examples.append({"text": quote, "articles": len(members), **values, "first_id": members.id.iloc[0]})
    return examples
