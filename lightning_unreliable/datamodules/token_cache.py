"""A corpus's tokens, made once and shared by every seed, strategy and process."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from tqdm.auto import tqdm

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.datamodules.tokenizer import SCHEMA, ArticleTokenizer
from lightning_unreliable.storage import cache_folder, cached_table

FORMAT_VERSION = 1
BLOCK = 1024


class CorpusTokens:
    """The tokens of each row of a corpus, memory-mapped from the cache."""

    def __init__(self, corpus: Corpus, tokenizer: ArticleTokenizer) -> None:
        self.corpus, self.tokenizer = corpus, tokenizer
        key = xxhash.xxh3_128(f"{FORMAT_VERSION} {corpus.fingerprint} {tokenizer.digest}".encode())
        for ids in corpus.table["id"].chunks:  # the fingerprint ignores the order of the rows
            key.update("".join(f"{id}\0" for id in ids.to_pylist()).encode())
        self.key = key.hexdigest()
        self.lengths: np.ndarray = pc.list_value_length(self._table["input_ids"]).to_numpy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def take(self, rows: np.ndarray) -> Tokens:
        ids, types = ([column[row].values.to_numpy() for row in rows] for column in self._table.columns)
        return Tokens.pack(ids, types, self.tokenizer.pad_id)

    @cached_property
    def _table(self) -> pa.Table:
        return cached_table(cache_folder("tokens") / f"{self.key}.arrow", self._write)

    def _write(self, path: Path) -> None:
        starts = range(0, len(self.corpus), BLOCK)
        with pa.ipc.new_stream(str(path), SCHEMA) as writer:
            for start in tqdm(starts, "Tokenising", unit_scale=BLOCK, leave=False, disable=None, delay=1):
                block = self.corpus.table.slice(start, BLOCK)
                writer.write_batch(
                    self.tokenizer.encode(block["title"].to_pylist(), block["body"].to_pylist())
                )
