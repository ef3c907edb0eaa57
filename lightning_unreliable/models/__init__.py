"""The plain torch encoder, and the LightningModules on it."""

from typing import TYPE_CHECKING

from lightning_unreliable._lazy import lazy_names

if TYPE_CHECKING:
    from lightning_unreliable.models.classifier import Classifier as Classifier
    from lightning_unreliable.models.encoder import Encoder as Encoder
    from lightning_unreliable.models.files import export as export
    from lightning_unreliable.models.files import load_classifier as load_classifier
    from lightning_unreliable.models.fine_tuned import PairClassifier as PairClassifier
    from lightning_unreliable.models.fine_tuned import TitleClassifier as TitleClassifier
    from lightning_unreliable.models.frozen import FrozenClassifier as FrozenClassifier

# Imported on first use, so that the encoder needs no Lightning.
__getattr__ = lazy_names(
    __name__,
    {
        "Classifier": "files",  # which imports every subclass, so that the CLI knows their names
        "Encoder": "encoder",
        "export": "files",
        "FrozenClassifier": "frozen",
        "load_classifier": "files",
        "PairClassifier": "fine_tuned",
        "TitleClassifier": "fine_tuned",
    },
)
