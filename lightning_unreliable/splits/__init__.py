"""Strategies that turn a corpus into row indices and a manifest."""

from lightning_unreliable.splits.files import load_split, read_manifest, save_split, write_parts
from lightning_unreliable.splits.options import SplitOptions
from lightning_unreliable.splits.split import Split
from lightning_unreliable.splits.strategies import STRATEGIES, options_for, resolve_options, split_corpus

__all__ = [
    "STRATEGIES",
    "Split",
    "SplitOptions",
    "load_split",
    "options_for",
    "read_manifest",
    "resolve_options",
    "save_split",
    "split_corpus",
    "write_parts",
]
