"""Train and evaluate unreliable-news classifiers on sites that they have never seen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_unreliable.corpus import Corpus as Corpus
    from lightning_unreliable.corpus import read_corpus as read_corpus
    from lightning_unreliable.errors import InputError as InputError
    from lightning_unreliable.splits import split_corpus as split_corpus

__version__ = "0.1.0"

# Imported on first use, so that `--help` does not wait for Arrow or torch.
_HOMES = {"Corpus": "corpus", "read_corpus": "corpus", "InputError": "errors", "split_corpus": "splits"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
