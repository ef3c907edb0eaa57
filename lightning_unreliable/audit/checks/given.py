"""What the parts of a split that came with the corpus have in common with its training part."""

import pandas as pd

from lightning_unreliable.audit.checks.copies import group_examples
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import MOST_EXAMPLES, Finding, graded
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import counted, percent, some


def given_sites(evidence: Evidence) -> Finding:
    site = evidence.frame.outlet
    shared, shares, words = _overlap(evidence, site, "a site")
    if shared.empty:
        return Finding("passed", "No site is in both train and val or test.", numbers=shares)
    in_train = site[evidence.frame.part == "train"].value_counts()
    sizes = shared.outlet.value_counts()
    examples = [
        {"site": name, "train_articles": int(in_train[name])}
        | {
            f"{part}_articles": int(((shared.outlet == name) & (shared.part == part)).sum())
            for part in shares
        }
        for name in sizes.index[:MOST_EXAMPLES]
    ]
    return Finding(
        graded(max(shares.values()), warning=0, critical=0.1),
        f"{words} come from a site that is also in train. "
        f"{counted(len(sizes), 'site is', 'sites are')} shared: {some(sizes.index, 5)}.",
        "Evaluate on a split whose parts share no site. The domains and names of one outlet count as one site.",
        evidence.site_split_command,
        shares | {"sites": sizes.index.tolist()},
        examples,
    )


def given_days(evidence: Evidence) -> Finding:
    _evaluated(evidence)
    evidence.corpus.require_dates()
    shared, shares, words = _overlap(evidence, evidence.frame.date, "a date")
    if shared.empty:
        return Finding("passed", "No day is in both train and val or test.", numbers=shares)
    days = shared.date.dt.strftime("%Y-%m-%d").value_counts()
    return Finding(
        "info",
        f"{words} appeared on a day that train also covers, so they may report the same stories. "
        f"{counted(len(days), 'day is', 'days are')} shared.",
        "Split by time as well as by site.",
        evidence.split_command("site_time", "time"),
        shares | {"days": len(days)},
        [{"day": day, "val_and_test_articles": size} for day, size in days[:MOST_EXAMPLES].items()],
    )


def given_copies(evidence: Evidence) -> Finding:
    groups = evidence.copy_group
    shared, shares, words = _overlap(evidence, groups, "a text")
    if shared.empty:
        return Finding("passed", "No article of val or test is a copy of one in train.", numbers=shares)
    members = evidence.frame.assign(group=groups)[groups.isin(groups[shared.index])]
    return Finding(
        graded(max(shares.values()), warning=0.005, critical=0.05),
        f"{words} are exact or near copies of a training article, {len(shared):,} in all.",
        "Keep one article of each group, so that no model is tested on what it trained on.",
        evidence.clean_command(),
        shares | {"articles": len(shared)},
        group_examples(evidence, members, "part"),
        members.group,
    )


def _evaluated(evidence: Evidence) -> list[str]:
    present = set(evidence.frame.get("part", pd.Series()).unique())
    if "train" not in present or not present & {"val", "test"}:
        raise InputError(
            "The corpus came with no split into train and val or test. To check one, name its column with "
            f"{option('columns.part')}, or give a file for each part."
        )
    return [part for part in ("val", "test") if part in present]


def _overlap(evidence: Evidence, values: pd.Series, what: str) -> tuple[pd.DataFrame, dict, str]:
    """The articles of val and test whose value is in train, their share of each part, and that in words."""
    parts, frame = _evaluated(evidence), evidence.frame
    train, evaluated = frame.part == "train", frame.part.isin(parts)
    shared = evaluated & values.isin(values[train].dropna())
    if not shared.any() and (lacking := int(values[train | evaluated].isna().sum())):
        raise InputError(
            f"No overlap shows, but it is unknown: "
            f"{counted(lacking, 'article lacks', 'articles lack')} {what}."
        )
    shares = {part: float(shared[frame.part == part].mean()) for part in parts}
    words = " and ".join(f"{percent(share)} of the {part} articles" for part, share in shares.items())
    return frame[shared], shares, words
