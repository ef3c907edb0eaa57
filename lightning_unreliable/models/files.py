"""A trained classifier from its checkpoint, and as a folder that plain `transformers` loads."""

from pathlib import Path

from transformers import PreTrainedTokenizerFast

from lightning_unreliable.checkpoints import KEY, find_checkpoint, read_checkpoint
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models.classifier import Classifier
from lightning_unreliable.models.encoder import takes_token_types
from lightning_unreliable.models.fine_tuned import PairClassifier, TitleClassifier
from lightning_unreliable.models.frozen import FrozenClassifier
from lightning_unreliable.splits.files import require_unused
from lightning_unreliable.storage import replacing

MODELS: dict[str, type[Classifier]] = {
    model.__name__: model for model in (TitleClassifier, PairClassifier, FrozenClassifier)
}


def load_classifier(path: Path | str) -> Classifier:
    """The model of a checkpoint, or the best one of a run's folder, in eval mode.

    Only a frozen model needs its original encoder.
    """
    checkpoint = read_checkpoint(find_checkpoint(path))
    if (model := MODELS.get(checkpoint[KEY].get("model"))) is None:
        raise InputError(
            f"{path} holds a model of your own class. Open it with that class's load_from_checkpoint."
        )
    return model(**checkpoint["hyper_parameters"], _checkpoint=checkpoint).eval()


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
    with replacing(folder) as draft:
        transformer.save_pretrained(draft)
        PreTrainedTokenizerFast(
            tokenizer_object=tokenizer.backend,
            model_max_length=tokenizer.max_length,
            model_input_names=["input_ids", *types, "attention_mask"],
            split_special_tokens=True,
            **tokenizer.special_tokens,
        ).save_pretrained(draft)
