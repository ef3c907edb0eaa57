"""What a reader must be told of a split. All of it comes from the manifest, so it serves stored runs too."""

from collections.abc import Mapping
from typing import Any

from lightning_unreliable.corpus.outlets import group_outlets
from lightning_unreliable.errors import option
from lightning_unreliable.splits.options import flag
from lightning_unreliable.terminal import printable, some

HOLDS_OUT_SITES = ("site", "site_time", "site_fold")
"""The strategies whose val and test parts come from outlets that are not in train."""
SMALL_SHARE = 0.25
SMALL_TRAIN_SHARE = 0.05

_ALL_ARTICLES = "the site_fold strategy (the crossval command), which tests every article that has a site"
_WAYS_ROUND = {
    "no date": f"Name a fuller column of dates with {option('columns.date')}, or use {_ALL_ARTICLES}.",
    "no site": f"Name a fuller column of outlets or URLs with {option('columns.site')}.",
    "subsampled": f"Keep the classes unequal with {flag('balance', False)}, or use {_ALL_ARTICLES}.",
    "copy of": "Remove the copies first, with the clean command.",
    "in the gap": f"Shorten {flag('gap_days')}.",
    "in no given part": f"Check {option('columns.part')}.",
}


def shared_outlets(manifest: Mapping[str, Any], part: str = "test") -> dict[str, int]:
    """The outlets that a part shares with train, each with its articles in that part, the largest first."""
    corpus, parts = manifest["corpus"], manifest["parts"]
    domains = corpus.get("domains", {})
    sites = {site for described in parts.values() for site in described["sites"]}
    # The first release dealt sites, and recorded no outlets.
    outlet = corpus["outlets"] if "outlets" in corpus else group_outlets({*sites, *domains}, domains)
    trained = {outlet.get(site, site) for site in parts["train"]["sites"]}
    shared: dict[str, int] = {}
    for site, articles in parts.get(part, {}).get("sites", {}).items():
        if (name := outlet.get(site, site)) in trained:
            shared[name] = shared.get(name, 0) + articles
    return dict(sorted(shared.items(), key=lambda item: (-item[1], item[0])))


def leak_warning(manifest: Mapping[str, Any], part: str = "test") -> str | None:
    """A message if a part that should hold unseen sites shares an outlet with train."""
    if manifest["strategy"] not in HOLDS_OUT_SITES or part not in ("val", "test"):
        return None
    if not (shared := shared_outlets(manifest, part)):
        return None
    return printable(
        f"{sum(shared.values()):,} of the {manifest['parts'][part]['articles']:,} {part} articles come from "
        f"outlets that are in train under another name: {some(shared)}. This stored split is scored as it is, "
        "so the score can be too high for unseen sites. A new run keeps each outlet on one side."
    )


def narrow_warning(manifest: Mapping[str, Any]) -> str | None:
    """`small_share_warning`, if the split holds out sites or days. A random one is still a fair sample."""
    return (
        None if manifest["strategy"] in ("random", "random_label", "given") else small_share_warning(manifest)
    )


def small_share_warning(manifest: Mapping[str, Any]) -> str | None:
    """A message if the parts, or train, hold only a small share of the corpus, with the cause and the way round."""
    total = manifest["corpus"]["articles"]
    sizes = {name: part["articles"] for name, part in manifest["parts"].items()}
    if sum(sizes.values()) < SMALL_SHARE * total:
        fault = f"keeps only {sum(sizes.values()):,}"
    elif sizes["train"] < SMALL_TRAIN_SHARE * total and manifest["left_out"]:
        fault = f"trains on only {sizes['train']:,}"
    else:
        return None
    lost, reason = max((sum(tally.values()), reason) for reason, tally in manifest["left_out"].items())
    ways = (way for start, way in _WAYS_ROUND.items() if reason.startswith(start))
    return (
        f"The {manifest['strategy']} split {fault} of {total:,} articles "
        f"({', '.join(f'{name} {size:,}' for name, size in sizes.items())}), so its scores say little about "
        f"the corpus. The main loss is {lost:,} articles: {reason}. {next(ways, f'Use {_ALL_ARTICLES}.')}"
    )
