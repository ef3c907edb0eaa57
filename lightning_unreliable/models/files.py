"""A trained classifier from its checkpoint, and as a folder that plain `transformers` loads."""

from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

from lightning_unreliable.checkpoints import KEY, find_checkpoint, read_checkpoint
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models.calibration_file import read_calibration
from lightning_unreliable.models.classifier import Classifier
from lightning_unreliable.models.encoder import takes_token_types
from lightning_unreliable.models.fine_tuned import PairClassifier, TitleClassifier
from lightning_unreliable.models.frozen import FrozenClassifier
from lightning_unreliable.models.lineage import note_training
from lightning_unreliable.models.transformers_classifier import (
    INPUT_KEY,
    TransformersClassifier,
    is_transformers_model,
)
from lightning_unreliable.splits.files import require_unused
from lightning_unreliable.storage import replacing
from lightning_unreliable.terminal import some

MODELS: dict[str, type[Classifier]] = {
    model.__name__: model for model in (TitleClassifier, PairClassifier, FrozenClassifier)
}


def load_classifier(path: Path | str, calibration: Path | str | None = None, **options: Any) -> Classifier:
    """A trained model, in eval mode. Only a frozen model needs its original encoder.

    Args:
        path: A checkpoint, the folder of a run or of crossval, or a `transformers` classifier's folder or Hub name.
        calibration: The calibration.json that predict wrote for this model, or its folder.
        **options: For a `transformers` classifier, those of `TransformersClassifier`.
    """
    if is_transformers_model(path):
        classifier: Classifier = TransformersClassifier(str(path), **options)
    elif options:
        raise InputError(
            f"{path} has its own {some(options)}, which only a new fit can change. Leave that out."
        )
    else:
        classifier = _of_checkpoint(path)
    if calibration:
        classifier.calibration = read_calibration(calibration, classifier)
    return classifier.eval()


def _of_checkpoint(path: Path | str) -> Classifier:
    checkpoint = read_checkpoint(find_checkpoint(path))
    if (model := MODELS.get(checkpoint[KEY].get("model"))) is None:
        raise InputError(
            f"{path} holds a model of your own class. Open it with that class's load_from_checkpoint."
        )
    return model(**checkpoint["hyper_parameters"], _checkpoint=checkpoint)


def export(classifier: Classifier, folder: Path | str) -> None:
    """Write the weights, and a tokenizer that gives the ids and token types that the model was trained on."""
    if isinstance(classifier, FrozenClassifier):
        raise InputError(
            "A frozen model cannot be exported: transformers has no classifier with a linear head on pooled "
            "vectors. Use predict, or lightning_unreliable.models.load_classifier in Python."
        )
    if classifier.remove_house_style:
        raise InputError(
            "This model was trained on articles without their house style, which transformers cannot remove, so an "
            "exported one would give other predictions. Use predict or load_classifier, or fit without "
            f"{option('remove_house_style', 'model')}."
        )
    folder = Path(folder).resolve()
    require_unused(folder)
    transformer, tokenizer = classifier.network.transformer, classifier.article_tokenizer
    types = ["token_type_ids"] if takes_token_types(transformer) else []
    if not isinstance(classifier, TransformersClassifier):
        setattr(transformer.config, INPUT_KEY, "pair" if classifier.pair else "title")
        note_training(transformer.config, classifier.trained_on)
    with replacing(folder) as draft:
        transformer.save_pretrained(draft)
        PreTrainedTokenizerFast(
            tokenizer_object=tokenizer.backend,
            model_max_length=tokenizer.max_length,
            model_input_names=["input_ids", *types, "attention_mask"],
            split_special_tokens=True,
            **tokenizer.special_tokens,
        ).save_pretrained(draft)
