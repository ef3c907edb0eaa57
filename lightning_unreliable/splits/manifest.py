"""The record of a split, and its summary in words."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from lightning_unreliable.splits.articles import NONE, PARTS, TRAIN
from lightning_unreliable.splits.assignment import Assignment
from lightning_unreliable.storage import VERSION_KEY
from lightning_unreliable.terminal import aligned, printable

FORMAT_VERSION = 1
UNKNOWN = "unknown"


def describe(assignment: Assignment, strategy: str, seed: int, options: dict[str, Any]) -> dict[str, Any]:
    corpus, outlets = assignment.articles.corpus, assignment.articles.outlet_of
    sizes = Counter(outlets.values())
    return {
        VERSION_KEY: FORMAT_VERSION,
        "strategy": strategy,
        "seed": seed,
        "digest": digest(corpus.fingerprint, assignment.part, assignment.label),
        "corpus": {
            "name": corpus.name,
            "fingerprint": corpus.fingerprint,
            "synthetic": corpus.synthetic,
            "articles": len(assignment.articles),
            "left_out": corpus.left_out,
            "domains": dict(sorted(corpus.domains.items())),
            "outlets": {site: outlet for site, outlet in outlets.items() if sizes[outlet] > 1},
            "outlet_choices": corpus.outlet_choices,
        },
        "classes": assignment.articles.classes,
        "options": options,
        "details": assignment.details,
        "parts": {PARTS[part]: _part(assignment, part) for part in assignment.parts},
        "left_out": assignment.left_out,
        "overlap": {PARTS[part]: _overlap(assignment, part) for part in assignment.parts if part != TRAIN},
    }


def digest(corpus_fingerprint: str, part: np.ndarray, label: np.ndarray) -> str:
    """A digest of the part and label of every article, given as codes in the order of the ids."""
    return xxhash.xxh3_128_hexdigest(
        corpus_fingerprint.encode() + np.stack([part, label]).astype("<i4").tobytes()
    )


def _part(assignment: Assignment, part: int) -> dict[str, Any]:
    articles, members = assignment.articles, assignment.part == part
    sites, sizes = np.unique(articles.site[members & (articles.site != NONE)], return_counts=True)
    days = articles.day[members & ~np.isnat(articles.day)]
    size = int(members.sum())
    return {
        "articles": size,
        "labels": assignment.counts(members),
        "first_date": str(days.min()) if len(days) else None,
        "last_date": str(days.max()) if len(days) else None,
        "without_date": size - len(days),
        "without_site": size - int(sizes.sum()),
        "sites": dict(zip((articles.site_names[site] for site in sites), sizes.tolist(), strict=True)),
    }


def _overlap(assignment: Assignment, part: int) -> dict[str, int | str]:
    """What a part shares with train. The sites of one outlet count as one."""
    articles = assignment.articles
    compared = (assignment.part == TRAIN) | (assignment.part == part)
    overlap: dict[str, int | str] = {}
    for name, values, known in (
        ("sites", articles.outlet, articles.outlet != NONE),
        ("days", articles.day.view(np.int64), ~np.isnat(articles.day)),
    ):
        shared = values[assignment.shared(values, part) & known]
        # With values missing, a count is a lower bound, and 0 would claim too much.
        sure = len(shared) or known[compared].all()
        overlap[name] = len(np.unique(shared)) if sure else UNKNOWN
        overlap[f"articles_of_shared_{name}"] = len(shared) if sure else UNKNOWN
    overlap["copies"] = int(assignment.shared(articles.copy_group, part).sum())
    return overlap


def summarise(manifest: Mapping[str, Any]) -> str:
    corpus, details = manifest["corpus"], manifest["details"]
    lines = [
        f"{manifest['strategy']} split of {corpus['name']}{' (synthetic)' if corpus['synthetic'] else ''}, "
        f"seed {manifest['seed']}{_fold(manifest['options'])}: {corpus['articles']:,} articles"
    ]
    parts = [["part", "articles", *map(printable, manifest["classes"]), "sites", "first day", "last day"]]
    for name, part in manifest["parts"].items():
        counts = [part["articles"], *part["labels"].values(), len(part["sites"]) or UNKNOWN]
        parts.append([name, *map(_cell, [*counts, part["first_date"] or "-", part["last_date"] or "-"])])
    unit = "outlets" if corpus.get("outlets") else "sites"
    overlaps = [["shared with train", unit, "(articles)", "days", "(articles)", "copies"]]
    overlaps += [[name, *map(_cell, overlap.values())] for name, overlap in manifest["overlap"].items()]
    lines += ["", aligned(parts)]
    if manifest["overlap"]:
        lines += ["", aligned(overlaps)]
    if manifest["left_out"]:
        reasons = [[reason, _cell(sum(tally.values()))] for reason, tally in manifest["left_out"].items()]
        lines += ["", aligned([["left out", "articles"], *reasons])]
    if "agreement_with_gold" in details:
        lines.append(
            f"\nThe labels are permuted between sites. They agree with gold on "
            f"{details['agreement_with_gold']:.1%} of the articles; "
            f"chance is {details['chance_agreement']:.1%}."
        )
    if "val_drawn_from_train" in details:
        lines.append(
            f"\nNo val part was given, so it was drawn from train, {details['val_drawn_from_train']}."
        )
    return printable("\n".join(lines))


def _fold(options: Mapping[str, Any]) -> str:
    if "fold" not in options:
        return ""
    return (
        ", all folds"
        if options["fold"] == "all"
        else f", fold {options['fold']} of 0 to {options['folds'] - 1}"
    )


def _cell(value: int | str) -> str:
    return value if isinstance(value, str) else f"{value:,}"
