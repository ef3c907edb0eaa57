"""What every DataModule does: read a corpus, tokenise it once, and make loaders of its parts."""

import json
import logging
import os
import shlex
from dataclasses import KW_ONLY, asdict, dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pytorch_lightning import LightningDataModule

from lightning_unreliable.corpus import Columns, Corpus, ReadOptions, load_corpus
from lightning_unreliable.datamodules.loader import Loader, fixed_sampler
from lightning_unreliable.datamodules.part import Collate, Part, class_by_label
from lightning_unreliable.datamodules.sharding import require_whole_model
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.datamodules.tokenizer import ArticleTokenizer
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits import Split
from lightning_unreliable.terminal import some

if TYPE_CHECKING:
    import datasets

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class ArticleDataModule(ReadOptions, LightningDataModule):
    """The base of the DataModules."""

    path: str | list[str] = "demo"
    """A file, folder, archive or glob, or a list of them; demo is the synthetic corpus. In Python also a
    Corpus, a DataFrame or a datasets.Dataset."""
    _: KW_ONLY
    batch_size: int = 32
    """The articles of a training step, over all processes together."""
    eval_batch_size: int | None = None
    """The articles that one process scores at once. The batch size unless set."""
    num_workers: int = 0
    """Processes that make batches. 0 is usually fastest, unless a collate_fn does much work."""
    tokenizer: Any = None
    """Gives each batch its `tokens`: an ArticleTokenizer, or the name of a Hugging Face one, which reads titles.
    Unless set, the LightningModule's `article_tokenizer` if it has one. The shipped models need none."""
    collate_fn: Collate | None = None
    """Makes a batch of any kind from a list of articles, each a dict of id, title, body, site, date, label (an
    index) and weight."""

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        if isinstance(self.columns, dict):
            self.columns = Columns(**self.columns)
        for name, least in (("batch_size", 1), ("eval_batch_size", 1), ("num_workers", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"{option(name)} must be {least} or more, not {value}.")
        if self.tokenizer is not None and self.collate_fn is not None:
            raise InputError(
                f"{option('collate_fn')} gets the articles' text and makes the whole batch, so "
                f"{option('tokenizer')} would go unused. Give one of them."
            )
        self._tokens: CorpusTokens | None = None
        self.hparams.update(self._plain_options())

    @cached_property
    def corpus(self) -> Corpus:
        return load_corpus(self.path, self)

    def part(self, name: str) -> Part:
        raise NotImplementedError

    def dataset(self, part: str) -> "datasets.Dataset":
        """A part's articles, with the columns id, title, body, site, date, label (a ClassLabel) and weight."""
        return self.part(part).to_dataset()

    def prepare_data(self) -> None:
        """Read and tokenise. The other processes wait for this without a time limit."""
        if len(self.corpus):  # a fault in the corpus shows before a tokenizer is downloaded
            self.tokens()

    def tokens(self) -> CorpusTokens | None:
        """The corpus's tokens, if there is a tokenizer."""
        tokenizer = self._own_tokenizer or (None if self.collate_fn else self._of_module("article_tokenizer"))
        if tokenizer is None:
            return None
        if not (self._tokens and self._tokens.tokenizer.digest == tokenizer.digest):
            self._tokens = CorpusTokens(self.corpus, tokenizer)
        return self._tokens

    def evaluation_loader(self, name: str) -> Loader:
        """This process's share of a part, in batches of like length."""
        if self.trainer:
            require_whole_model(self.trainer, type(self).__name__)
        part = self.part(name)
        return Loader.of(part, fixed_sampler(part, part.rows, self._alone), self.num_workers, self._on_gpu)

    def _new_part(self, name: str, classes: list[str], split: Split | None = None) -> Part:
        size = self.eval_batch_size or self.batch_size
        return Part(name, self.corpus, classes, split, self.tokens(), self.collate_fn, size)

    @cached_property
    def _own_tokenizer(self) -> ArticleTokenizer | None:
        if self.tokenizer is None or isinstance(self.tokenizer, ArticleTokenizer):
            return self.tokenizer
        return ArticleTokenizer.from_pretrained(self.tokenizer)

    @property
    def _alone(self) -> bool:
        return self.trainer is not None and self.trainer.world_size == 1

    @property
    def _on_gpu(self) -> bool:
        return self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"

    def _of_module(self, name: str) -> Any:
        """The default of an argument that a LightningModule may give as an attribute."""
        return getattr(self.trainer and self.trainer.lightning_module, name, None)

    def _plain_options(self) -> dict[str, Any]:
        """The arguments that a checkpoint can hold without pickled objects."""
        values = {field.name: _plain(getattr(self, field.name)) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not ...}


def _plain(value: Any) -> Any:
    """`value` as text, numbers, lists and dictionaries, or `...` if it is anything else."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Columns):
        return asdict(value)
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return ... if ... in items else items
    if isinstance(value, dict):
        return ... if _plain([*value, *value.values()]) != [*value, *value.values()] else dict(value)
    return value if type(value) in (str, int, float, bool, type(None)) else ...


@dataclass(eq=False, repr=False, kw_only=True)
class PredictDataModule(ArticleDataModule):
    """Articles for `Trainer.predict`. They need no labels.

    >>> data = PredictDataModule("demo", classes=["reliable", "unreliable"], batch_size=4)
    >>> len(next(iter(data.predict_dataloader())).title)
    4
    """

    classes: list[str] | None = None
    """The model's class names, in the order of its logits. Unless set, the LightningModule's `classes`."""
    preferred_columns: Columns | None = None
    """Column names that are used where the file has them, such as those that the model was trained with."""

    @cached_property
    def corpus(self) -> Corpus:
        preferred = self.preferred_columns
        preferred = Columns(**preferred) if isinstance(preferred, dict) else preferred
        return load_corpus(self.path, self, labelled=False, preferred=preferred)

    def part(self, name: str = "predict") -> Part:
        if not (classes := self.classes or self._of_module("classes")):
            raise InputError(
                "To predict, the class names are needed, in the order of the logits. Give them to "
                "PredictDataModule as classes, or give the LightningModule an attribute `classes`."
            )
        matches = class_by_label(self.corpus.classes, classes)
        if unknown := [label for label, match in matches.items() if match is None]:
            example = json.dumps(dict.fromkeys(unknown[:8], "CLASS"), ensure_ascii=False)
            log.warning(
                "The articles are not scored against their labels, since %s the model's classes (%s). To score "
                "them, give %s, with a class or null in place of CLASS: %s",
                f"the label {unknown[0]} is none of"
                if len(unknown) == 1
                else f"{some(unknown)} are not among",
                some(classes),
                option("label_map"),
                shlex.quote(example),
            )
        return self._new_part(name, list(classes))

    def predict_dataloader(self) -> Loader:
        return self.evaluation_loader("predict")
