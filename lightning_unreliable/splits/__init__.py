"""Strategies that turn a corpus into row indices and a manifest."""

from typing import TYPE_CHECKING

from lightning_unreliable._lazy import lazy_names
from lightning_unreliable.splits.cautions import (
    HOLDS_OUT_SITES,
    leak_warning,
    narrow_warning,
    shared_outlets,
    small_share_warning,
)
from lightning_unreliable.splits.files import load_split, read_manifest, save_split, write_parts
from lightning_unreliable.splits.options import SplitOptions
from lightning_unreliable.splits.split import Split
from lightning_unreliable.splits.strategies import (
    STRATEGIES,
    keeps_classes_unequal,
    options_for,
    resolve_options,
    site_folds,
    split_corpus,
)

if TYPE_CHECKING:
    from lightning_unreliable.splits.kfold import SiteKFold

# Importing scikit-learn takes a second.
__getattr__ = lazy_names(__name__, {"SiteKFold": "kfold"})

__all__ = [
    "HOLDS_OUT_SITES",
    "STRATEGIES",
    "SiteKFold",
    "Split",
    "SplitOptions",
    "keeps_classes_unequal",
    "leak_warning",
    "load_split",
    "narrow_warning",
    "options_for",
    "read_manifest",
    "resolve_options",
    "save_split",
    "shared_outlets",
    "site_folds",
    "small_share_warning",
    "split_corpus",
    "write_parts",
]
