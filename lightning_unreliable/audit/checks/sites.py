"""Which sites make up the classes."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from lightning_unreliable.audit.evidence import DOMINANT_SHARE, Evidence
from lightning_unreliable.audit.finding import MOST_EXAMPLES, Finding
from lightning_unreliable.corpus.sites import fold_name, stem_of
from lightning_unreliable.terminal import counted, some

FEW_SITES = 3
UNEVEN = 0.2
RARELY_MIXED = 0.25
LEAST_CAP = 10
MOST_NAMES = 3
LEAST_MIRRORED = 5
WARNING_SHARE = 0.01
_SIMILAR_NAME = "a similar name"
# Too weak a clue to group sites by, but worth a look.
_FILLERS = re.compile("^the|for|and|of|online")


def concentration(evidence: Evidence) -> Finding:
    if unknown := [label for label in evidence.corpus.classes if label not in evidence.outlet_shares]:
        return Finding(
            "warning",
            f"No article of the class {some(unknown)} has a site, so it may all come from a few.",
            "Add the sites or links of those articles. Without them, no split can hold sites out.",
        )
    examples = []
    for label, shares in evidence.outlet_shares.items():
        examples.append(
            {
                "label": label,
                "sites": len(shares),
                "sites_for_half": int((shares.cumsum() < 0.5 - 1e-9).sum()) + 1,
                "largest_site": shares.index[0],
                "its_share": float(shares.iloc[0]),
            }
        )
    examples.sort(key=lambda row: row["sites_for_half"])
    numbers = {"sites_for_half": {row["label"]: row["sites_for_half"] for row in examples}}
    halves = (
        f"{row['sites_for_half']} of {counted(row['sites'], 'site')} for {row['label']}" for row in examples
    )
    summary = f"Half of a class's articles come from {some(halves)}."
    few = examples[0]["sites_for_half"] <= FEW_SITES
    if not few and all(row["sites_for_half"] > UNEVEN * row["sites"] for row in examples):
        return Finding("passed", summary, numbers=numbers)
    remedy = "Add sites, or cap the articles of each, so that a few outlets do not define a class."
    largest = max(examples, key=lambda row: row["its_share"])
    if largest["its_share"] >= DOMINANT_SHARE:
        summary += f" {largest['largest_site']} alone wrote {largest['its_share']:.0%} of {largest['label']}."
    # A cap at the size of the first site beyond those few evens them out.
    sizes = evidence.frame.outlet[evidence.frame.label == examples[0]["label"]].value_counts()
    cap = sizes.iloc[2 * FEW_SITES] if len(sizes) > 2 * FEW_SITES else 0
    command = evidence.clean_command("--max_per_site", str(cap)) if few and cap >= LEAST_CAP else None
    return Finding("warning" if few else "info", summary, remedy, command, numbers, examples[:MOST_EXAMPLES])


def mixed_labels(evidence: Evidence) -> Finding:
    counts = evidence.site_labels
    sizes = counts.sum(axis=1)
    mixed = counts[counts.max(axis=1) < sizes]
    purity = evidence.purity
    by_site = bool(len(mixed) <= RARELY_MIXED * (sizes > 1).sum() and evidence.labels_follow_sites)
    numbers = {"mixed_sites": len(mixed), "sites": len(counts), "purity": purity, "labelled_by_site": by_site}
    if mixed.empty:
        return Finding("passed", "All the articles of a site have the same label.", numbers=numbers)
    strays = (mixed.sum(axis=1) - mixed.max(axis=1)).sort_values(ascending=False, kind="stable")
    return Finding(
        "warning" if by_site else "info",
        f"{len(mixed):,} of {counted(len(counts), 'site')} {'has' if len(mixed) == 1 else 'have'} "
        f"more than one label: {some(strays.index, 4)}. "
        f"{purity:.1%} of articles have their site's usual label.",
        "The labels otherwise go by site, so check these for a faulty join, or for sections rated apart."
        if by_site
        else "This is expected of labels by article. A site vote is scored against the usual label.",
        numbers=numbers,
        examples=[
            {"site": site} | {f"{label} articles": size for label, size in mixed.loc[site].items()}
            for site in strays.index[:MOST_EXAMPLES]
        ],
    )


def aliases(evidence: Evidence) -> Finding:
    """Sites that may be one outlet, beyond those that reading has grouped already."""
    counts, outlets = evidence.site_labels, evidence.corpus.outlets
    sizes, labels = counts.sum(axis=1), counts.idxmax(axis=1)
    found: dict[str, tuple[str, str]] = {}
    for alias, site, reason in (*_mirrors(evidence), *_namesakes(evidence)):
        parted = any(evidence.corpus.outlet_choices.get(name, "") is None for name in (alias, site))
        if outlets[alias] != outlets[site] and not parted:
            found.setdefault(alias, (site, reason))
    if not found:
        grouped = f"The {len(outlets):,} sites count as {counted(len(set(outlets.values())), 'outlet')}."
        return Finding("passed", f"{grouped} No two outlets have all but the same name, or the same texts.")

    def root(site: str) -> str:
        return root(found[site][0]) if site in found else site

    merged = {alias: root(alias) for alias in sizes.index if alias in found}
    examples = [
        {
            "alias": alias,
            "site": found[alias][0],
            "evidence": found[alias][1],
            "articles": int(sizes[alias]),
            "labels": " and ".join(dict.fromkeys([labels[alias], labels[found[alias][0]]])),
        }
        for alias in list(merged)[:MOST_EXAMPLES]
    ]
    shown = json.dumps({row["alias"]: merged[row["alias"]] for row in examples}, ensure_ascii=False)
    sure = any(reason != _SIMILAR_NAME for _, reason in found.values())
    pairs = some((f"{alias} and {found[alias][0]}" for alias in merged), 3)
    return Finding(
        "warning" if sure or sizes[list(merged)].sum() >= WARNING_SHARE * sizes.sum() else "info",
        f"{counted(len(found), 'site looks', 'sites look')} like another under a second name: {pairs}. "
        "A site split can put one name in train and the other in test.",
        f"Join those that are one outlet, in every command: --data.outlets {shlex.quote(shown)}",
        numbers={"aliases": merged},
        examples=examples,
    )


def _namesakes(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    """Sites with the name of a larger one, but for a word such as "for" or "online"."""
    groups = defaultdict(list)
    for site in evidence.site_labels.index:
        name = stem_of(site) if "." in site else site
        if name and len(short := _FILLERS.sub("", fold_name(name))) >= 3:
            groups[short].append(site)
    for largest, *others in groups.values():
        yield from ((site, largest, _SIMILAR_NAME) for site in others)


def _mirrors(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    """Sites most of whose texts are also on one larger site."""
    texts = evidence.frame[["site"]].assign(group=evidence.copy_group).dropna().drop_duplicates()
    rank = {site: place for place, site in enumerate(evidence.site_labels.index)}
    own = texts.site.value_counts()
    # A text that is on many sites is an agency's, or an error page.
    texts = texts[texts.groupby("group").site.transform("size").between(2, MOST_NAMES)]
    shared = texts.merge(texts, on="group").groupby(["site_x", "site_y"]).size()
    for (alias, site), size in shared[shared >= LEAST_MIRRORED].items():
        if rank[site] < rank[alias] and 2 * size >= own[alias]:
            yield alias, site, f"{size / own[alias]:.0%} of its texts"
