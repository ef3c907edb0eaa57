"""Anyone's `transformers` classifier, to predict with."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import pyarrow as pa
from transformers import AutoConfig, AutoTokenizer

from lightning_unreliable.datamodules.tokenizer import ArticleTokenizer
from lightning_unreliable.debias import DebiasOptions
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models.classifier import Classifier
from lightning_unreliable.models.encoder import Encoder
from lightning_unreliable.models.lineage import earlier_training
from lightning_unreliable.models.pretrained import longest_input
from lightning_unreliable.terminal import some
from lightning_unreliable.training_data import TrainingData

log = logging.getLogger(__name__)

Input = Literal["title", "text", "pair"]
INPUT_KEY = "lightning_unreliable_input"
"""Where the configuration of an exported model says what it reads."""
LONGEST_DEFAULT = 512


def is_transformers_model(path: Path | str) -> bool:
    """Whether `path` is a folder that `save_pretrained` wrote, or can only be a name on the Hub."""
    path = Path(path)
    if path.exists():
        return (path / "config.json").is_file()
    # A mistyped runs/first is no Hub name, since the folder runs is there.
    return len(path.parts) <= 2 and not Path(*path.parts[:1]).exists() and path.suffix != ".ckpt"


class JoinedTokenizer(ArticleTokenizer):
    """Reads the title and then the body, as one text."""

    @cached_property
    def digest(self) -> str:
        return f"joined-{super().digest}"

    def encode(self, titles: Sequence[str], bodies: Sequence[str]) -> pa.RecordBatch:
        return super().encode(
            [" ".join(filter(None, texts)) for texts in zip(titles, bodies, strict=True)], bodies
        )


@dataclass(eq=False, repr=False)
class TransformersClassifier(Classifier):
    """A trained `...ForSequenceClassification` model, with its own head and class names. It only predicts."""

    max_length: int | None = None  # type: ignore[assignment]
    """The most tokens read of an article. Unless set, its tokenizer's limit, up to 512."""
    input: Input | None = None
    """What it reads: the title, the title and body as one text, or the two as a pair. Unless set, text, or what an
    exported model was trained on."""

    def __post_init__(self) -> None:
        if asked := [own.name for own in fields(DebiasOptions) if getattr(self, own.name)]:
            raise InputError(
                f"{option(asked[0], 'model')} acts in training, and this model is trained. Leave it out."
            )
        if self.input not in (None, *get_args(Input)):
            raise InputError(f"{option('input', 'model')} must be title, text or pair, not {self.input}.")
        self._names, self.classes = self.classes, None
        super().__post_init__()
        trained_on = earlier_training(self._encoder_config()) or TrainingData()
        trained_on.classes = self.network.classes
        self._adopt(trained_on)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            raise InputError(
                f"To fine-tune {self.encoder}, give it to another model as {option('encoder', 'model')}."
            )
        super().setup(stage)

    def _new_tokenizer(self) -> ArticleTokenizer:
        source: dict[str, Any] = {"revision": self.revision, "trust_remote_code": False}
        config = AutoConfig.from_pretrained(self.encoder, **source)
        if config.num_labels < 2 or config.problem_type not in (None, "single_label_classification"):
            raise InputError(
                f"{self.encoder} gives a score or several labels, and not one class. Cut its outputs into classes "
                "yourself, and give that table to the command score."
            )
        self.input = self.input or getattr(config, INPUT_KEY, None)
        if not self.input:
            log.warning(
                "%s is given each title and body as one text. If it was trained on titles or on pairs, say so with %s.",
                self.encoder,
                option("input", "model"),
            )
        self.input, self.pair = self.input or "text", self.input == "pair"
        if self.max_length is None:
            stated = AutoTokenizer.from_pretrained(self.encoder, **source).model_max_length
            self.max_length = min(stated, longest_input(config) or stated, LONGEST_DEFAULT)
        tokenizer = super()._new_tokenizer()
        return JoinedTokenizer(**tokenizer.to_dict()) if self.input == "text" else tokenizer

    def _new_network(self) -> Encoder:
        network = Encoder.from_pretrained(self.encoder, None, self.pair, self.revision)
        if not network.head_pretrained:
            raise InputError(
                f"{self.encoder} is an encoder without a trained classifier, so its predictions would be random. "
                f"Train one with fit and {option('encoder', 'model')}."
            )
        own, names = network.classes, self._names or network.classes
        if not len(set(names)) == len(names) == len(own):
            raise InputError(
                f"{self.encoder} has {len(own)} outputs ({some(own)}). Give {option('classes', 'model')} a "
                "different name for each, in that order."
            )
        network.transformer.config.id2label = dict(enumerate(names))
        return network
