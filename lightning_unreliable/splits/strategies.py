"""The list of strategies, and the call that runs one."""

import dataclasses
import inspect
import logging
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits.articles import PARTS, Articles
from lightning_unreliable.splits.assignment import Assignment
from lightning_unreliable.splits.at_random import random_label_split, random_split
from lightning_unreliable.splits.by_fold import FOLDS, article_folds, site_fold_split
from lightning_unreliable.splits.by_site import site_split
from lightning_unreliable.splits.by_time import site_time_split, time_split
from lightning_unreliable.splits.cautions import small_share_warning
from lightning_unreliable.splits.given import given_split
from lightning_unreliable.splits.manifest import describe
from lightning_unreliable.splits.options import SplitOptions, flag
from lightning_unreliable.splits.split import Split
from lightning_unreliable.terminal import some
from lightning_unreliable.text.copies import DEFAULT_THRESHOLD, LEAST_THRESHOLD

log = logging.getLogger(__name__)

STRATEGIES: dict[str, Callable[..., Assignment]] = {
    "random": random_split,
    "site": site_split,
    "time": time_split,
    "site_time": site_time_split,
    "site_fold": site_fold_split,
    "random_label": random_label_split,
    "given": given_split,
}
"""A strategy's keyword parameters are the `SplitOptions` that apply to it, with its defaults."""

_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "shares": (
        lambda shares: len(shares) == 3 and min(shares) > 0 and math.isclose(sum(shares), 1, abs_tol=0.011),
        "three positive numbers that add up to 1, as in '[0.8, 0.1, 0.1]'",
    ),
    "folds": (lambda folds: _is_whole(folds) and folds >= 2, "a whole number from 2"),
    "fold": (lambda fold: fold == "all" or (_is_whole(fold) and fold >= 0), "a whole number from 0, or all"),
    "seen_size": (lambda size: size >= 0, "0 or more"),
    "gap_days": (lambda days: 0 <= days <= 36500, "from 0 to 36500"),
    "val_share": (lambda share: 0 <= share < 1, "from 0 to below 1"),
    "copy_threshold": (lambda threshold: LEAST_THRESHOLD <= threshold <= 1, f"from {LEAST_THRESHOLD} to 1"),
    "min_class_articles": (lambda count: count >= 1, "1 or more"),
}

# Several seeds and strategies usually split one corpus in turn.
_articles = lru_cache(maxsize=1)(Articles)


def split_corpus(corpus: Corpus, strategy: str, seed: int = 0, options: SplitOptions | None = None) -> Split:
    """Split a corpus. The result depends on its articles, the options and the seed alone."""
    resolved = resolve_options(strategy, seed, options)
    if len(corpus.classes) < 2:
        raise InputError(
            f"{corpus.name} has one class at most ({some(corpus.classes)}), and a split needs two. "
            f"Check {option('columns.label')} and {option('label_map')}."
        )
    keywords = dict(resolved)
    articles = _articles(corpus, keywords.pop("copy_threshold"))
    assignment = STRATEGIES[strategy](articles, np.random.default_rng(seed), **keywords)

    labels = np.empty(len(articles), object)
    labels[articles.rows] = np.array(articles.classes, object)[assignment.label]
    parts = {PARTS[part]: articles.rows[assignment.part == part] for part in assignment.parts}
    manifest = describe(assignment, strategy, int(seed), resolved)
    if strategy not in articles.warned and (warning := small_share_warning(manifest)):
        articles.warned.add(strategy)
        log.warning(warning)
    return Split(parts, labels, manifest)


def site_folds(corpus: Corpus, folds: int = FOLDS, seed: int = 0) -> np.ndarray:
    """For each row of the corpus, the fold in which `site_fold` tests it, or -1 if it has no site."""
    resolve_options("site_fold", seed, SplitOptions(folds=folds))
    articles = _articles(corpus, DEFAULT_THRESHOLD)
    by_row = np.empty(len(articles), np.int64)
    by_row[articles.rows] = article_folds(articles, folds, np.random.default_rng(seed))
    return by_row


def resolve_options(strategy: str, seed: int = 0, options: SplitOptions | None = None) -> dict[str, Any]:
    """Check a request without reading the corpus, and return the strategy's options, defaults filled in."""
    resolved, chosen = _defaults(strategy), _chosen(options)
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    for name, value in chosen.items():
        if name not in resolved:
            takers = [other for other in STRATEGIES if name in _defaults(other)]
            raise InputError(
                f"{flag(name)} applies to {' and '.join(takers) if len(takers) < 3 else some(takers)}, "
                f"not to the {strategy} strategy. Remove it, or change the strategy."
            )
        if name in _RANGES and not _RANGES[name][0](value):
            raise InputError(f"{flag(name)} must be {_RANGES[name][1]}, not {value}.")
        resolved[name] = str(value) if name in ("val_from", "test_from", "cut_date") else value
    if {"shares", "val_from", "test_from"} <= chosen.keys():
        raise InputError(f"val_from and test_from leave nothing for {flag('shares')} to set. Remove it.")
    if resolved.get("fold", "all") != "all" and resolved["fold"] >= resolved["folds"]:
        raise InputError(
            f"{flag('fold')} counts from 0, so with {resolved['folds']} folds it must be from 0 to "
            f"{resolved['folds'] - 1}, not {resolved['fold']}."
        )
    if "shares" in resolved:
        resolved["shares"] = [float(share) for share in resolved["shares"]]
    return resolved


def options_for(strategy: str, options: SplitOptions) -> SplitOptions:
    """Keep the options that apply to a strategy, for callers that run several strategies with one set."""
    return SplitOptions(**{name: v for name, v in _chosen(options).items() if name in _defaults(strategy)})


def keeps_classes_unequal(strategy: str, balance: bool | None) -> bool:
    """Whether a strategy leaves its parts as they are, so that they call for balanced accuracy."""
    return balance is False or (strategy in STRATEGIES and not _defaults(strategy).get("balance"))


def _chosen(options: SplitOptions | None) -> dict[str, Any]:
    values = {field.name: getattr(options, field.name, None) for field in dataclasses.fields(SplitOptions)}
    # NumPy's numbers, as from a loop over an array, do not go into JSON.
    return {name: v.item() if isinstance(v, np.number) else v for name, v in values.items() if v is not None}


def _is_whole(value: object) -> bool:
    return type(value) is int


def _defaults(strategy: str) -> dict[str, Any]:
    if strategy not in STRATEGIES:
        raise InputError(f"There is no strategy '{strategy}'. The strategies are {some(STRATEGIES)}.")
    parameters = inspect.signature(STRATEGIES[strategy]).parameters.values()
    own = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    return own | {"copy_threshold": DEFAULT_THRESHOLD}
