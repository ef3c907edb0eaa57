"""What an exported model was trained on. Its configuration says so, and that travels wherever the model goes."""

from typing import Any

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.errors import option
from lightning_unreliable.splits import Split
from lightning_unreliable.training_data import TrainingData, trained_further

KEY = "lightning_unreliable_trained_on"


def note_training(config: Any, trained_on: TrainingData | None) -> None:
    if trained_on and trained_on.sites:
        setattr(config, KEY, trained_on.to_dict())


def earlier_training(config: Any) -> TrainingData | None:
    stored = getattr(config, KEY, None)
    return TrainingData.from_dict(stored) if stored else None


def fitted_from(config: Any, corpus: Corpus, split: Split) -> TrainingData:
    """What a model will have learned from, once it is fitted on `split` from the encoder of `config`."""
    remedy = f"Give {option('encoder', 'model')} the original encoder, or evaluate on other sites."
    return trained_further(
        earlier_training(config), corpus, split, "This encoder, an exported model,", remedy
    )
