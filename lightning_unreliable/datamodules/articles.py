"""What every DataModule does: read a corpus, tokenise it once, and share batches out between processes."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pytorch_lightning import LightningDataModule

from lightning_unreliable.analysis.predictions import NONE, site_codes
from lightning_unreliable.corpus import Columns, Corpus, ReadOptions, load_corpus
from lightning_unreliable.datamodules.batches import evaluation_batches
from lightning_unreliable.datamodules.loader import Batches, Loader, Order
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.debias import without_house_style
from lightning_unreliable.errors import InputError
from lightning_unreliable.tables import take_rows


@dataclass(eq=False, repr=False)
class ArticleDataModule(ReadOptions, LightningDataModule):
    """The base of the DataModules. Articles are tokenised by the LightningModule's `article_tokenizer`."""

    path: str | list[str] = "demo"
    """A file, folder, archive or glob, or a list of them; demo is the synthetic corpus. In Python also a
    Corpus or a datasets.Dataset."""
    _: KW_ONLY
    batch_size: int = 32
    """The articles of a training step, over all processes together."""
    eval_batch_size: int | None = None
    """The articles that one process scores at once. The batch size unless set."""
    num_workers: int = 0
    """Processes that make batches. They are slices of cached tokens, so 0 is usually fastest."""

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        if isinstance(self.columns, dict):
            self.columns = Columns(**self.columns)
        for name, least in (("batch_size", 1), ("eval_batch_size", 1), ("num_workers", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"--data.{name} must be {least} or more, not {value}.")
        self._tokens: CorpusTokens | None = None

    @cached_property
    def corpus(self) -> Corpus:
        return load_corpus(self.path, self)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the logits."""
        raise NotImplementedError

    @property
    def parts(self) -> dict[str, np.ndarray]:
        """Each part's rows of the corpus."""
        raise NotImplementedError

    @property
    def labels(self) -> pa.Array | pa.ChunkedArray:
        """The class name of every row of the corpus."""
        raise NotImplementedError

    @property
    def has_bodies(self) -> bool:
        return bool(pc.max(pc.binary_length(self.corpus.table["body"])).as_py())

    def prepare_data(self) -> None:
        """Read, split and tokenise. The other processes wait for this without a time limit."""
        if self.parts:  # a fault in the corpus shows before a tokenizer is downloaded
            self.tokens()

    def corpus_as_read(self) -> Corpus:
        """The corpus as the LightningModule reads it: without house style, if it has `remove_house_style`."""
        module = self.trainer and self.trainer.lightning_module
        if not getattr(module, "remove_house_style", False):
            return self.corpus
        return without_house_style(
            self.corpus, (getattr(module, "trained_on", None) or {}).get("house_styles")
        )

    def tokens(self) -> CorpusTokens | None:
        """The corpus's tokens, if the LightningModule has an `article_tokenizer`."""
        module = self.trainer and self.trainer.lightning_module
        tokenizer = getattr(module, "article_tokenizer", None)
        if tokenizer is None:
            return None
        corpus, kept = self.corpus_as_read(), self._tokens
        if not (
            kept
            and kept.tokenizer.digest == tokenizer.digest
            and kept.corpus.fingerprint == corpus.fingerprint
        ):
            if getattr(module, "needs_bodies", tokenizer.pair) and not self.has_bodies:
                raise InputError(
                    f"{self.corpus.name}: no article has a body, and the pair model reads one. Name the "
                    "column with --data.columns.body, or use the title model (leave out pair.yaml; for a frozen "
                    "model, fit with --model.pair false)."
                )
            self._tokens = CorpusTokens(corpus, tokenizer)
        return self._tokens

    def articles(self, part: str, columns: tuple[str, ...] = ("id", "site", "date")) -> pa.Table:
        """A part's articles: those columns, and the label."""
        rows = self.parts[part]
        return take_rows(self.corpus.table.select(columns), rows).append_column(
            "label", self.labels.take(rows)
        )

    def sample_order(self, part: str) -> np.ndarray:
        """Each article's place in a fixed shuffle of its site. Those below n are a sample of n from each site."""
        sites = self._site_codes[self.parts[part]]
        order = np.lexsort((np.random.default_rng(0).permutation(len(sites)), sites))
        places = np.empty(len(sites), np.int64)
        places[order] = np.arange(len(sites)) - np.searchsorted(sites[order], sites[order])
        return places

    def evaluation_loader(self, part: str, rows: np.ndarray | None = None) -> Loader:
        """This process's share of a part, or of some rows of it. The shares hold each article once."""
        rows = self.parts[part] if rows is None else rows
        batches = self._batches(part)
        lengths = batches.tokens.lengths[rows] if batches.tokens else np.zeros(len(rows))
        every = evaluation_batches(rows, lengths, self.eval_batch_size or self.batch_size)
        rank, world = self._rank_and_world()
        orders = [Order(batch, np.ones(len(batch))) for batch in every[rank::world]]
        # Lightning skips the hooks on a process without batches, and the others would wait for it for ever.
        orders = orders or [Order(every[-1][:1], np.zeros(1), spare=True)]
        return Loader(batches, orders.copy, len(orders), self.num_workers)

    def _batches(self, part: str) -> Batches:
        labels = pc.index_in(self.labels, pa.array(self.classes, pa.string())).fill_null(NONE)
        return Batches(
            part, self.corpus_as_read(), self.tokens(), labels.to_numpy().astype(np.int64), self._site_codes
        )

    @cached_property
    def _site_codes(self) -> np.ndarray:
        return site_codes(self.corpus.table["site"])[1]

    def _rank_and_world(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)


@dataclass(eq=False, repr=False, kw_only=True)
class PredictDataModule(ArticleDataModule):
    """Articles for `Trainer.predict`. They need no labels; labels that name the model's classes are kept."""

    preferred_columns: Columns | None = None
    """Column names that are used where the file has them, such as those that the model was trained with."""

    @cached_property
    def corpus(self) -> Corpus:
        return load_corpus(self.path, self, labelled=False, preferred=self.preferred_columns)

    @property
    def classes(self) -> list[str]:
        module: Any = self.trainer and self.trainer.lightning_module
        if not getattr(module, "classes", None):
            raise InputError(
                "To predict, the LightningModule needs its class names in an attribute `classes`."
            )
        return list(module.classes)

    @property
    def parts(self) -> dict[str, np.ndarray]:
        return {"predict": np.arange(len(self.corpus))}

    @property
    def labels(self) -> pa.Array | pa.ChunkedArray:
        labels = self.corpus.table["label"]
        return pc.if_else(pc.is_in(labels, pa.array(self.classes)), labels, None)

    def predict_dataloader(self) -> Loader:
        return self.evaluation_loader("predict")
