"""Train and evaluate unreliable-news classifiers on sites that they have never seen."""

from typing import TYPE_CHECKING

from lightning_unreliable._lazy import lazy_names

if TYPE_CHECKING:
    from lightning_unreliable.audit import audit_corpus as audit_corpus
    from lightning_unreliable.cleaning import clean_corpus as clean_corpus
    from lightning_unreliable.corpus import Corpus as Corpus
    from lightning_unreliable.corpus import read_corpus as read_corpus
    from lightning_unreliable.crossval import cross_validate as cross_validate
    from lightning_unreliable.errors import InputError as InputError
    from lightning_unreliable.scoring import score_systems as score_systems
    from lightning_unreliable.splits import split_corpus as split_corpus

__version__ = "0.2.0"

# Imported on first use, so that `--help` does not wait for Arrow or torch.
__getattr__ = lazy_names(
    __name__,
    {
        "audit_corpus": "audit",
        "clean_corpus": "cleaning",
        "Corpus": "corpus",
        "read_corpus": "corpus",
        "cross_validate": "crossval",
        "InputError": "errors",
        "score_systems": "scoring",
        "split_corpus": "splits",
    },
)
