"""Batches without padding, and the order in which each process gets them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

if TYPE_CHECKING:
    from lightning_unreliable.datamodules.part import Part


@dataclass
class Tokens:
    """The tokens of several articles, end to end."""

    input_ids: Tensor
    token_type_ids: Tensor
    positions: Tensor
    """Each token's place in its article, from 0."""
    rows: Tensor
    """Each token's article."""
    starts: Tensor
    """Where each article begins."""
    lengths: tuple[int, ...]
    """Kept on the host, so that shapes are known without waiting for a GPU."""
    pad_id: int

    @classmethod
    def pack(cls, ids: Sequence[np.ndarray], types: Sequence[np.ndarray], pad_id: int) -> Tokens:
        """Join the token ids and token types of articles.

        >>> Tokens.pack([[0, 7, 2], [0, 2]], [[0, 0, 0], [0, 0]], pad_id=1).padded()["input_ids"].tolist()
        [[0, 7, 2], [0, 2, 1]]
        """
        lengths = np.array([len(article) for article in ids])
        starts = lengths.cumsum() - lengths
        rows = np.repeat(np.arange(len(ids)), lengths)
        arrays = np.concatenate(ids), np.concatenate(types), np.arange(len(rows)) - starts[rows], rows, starts
        input_ids, token_type_ids, positions, row_index, start_index = (
            torch.as_tensor(array, dtype=torch.long) for array in arrays
        )
        return cls(
            input_ids, token_type_ids, positions, row_index, start_index, tuple(lengths.tolist()), pad_id
        )

    def pad(self, values: Tensor, fill: int = 0) -> Tensor:
        """Turn a value for each token into an (articles, longest article, ...) tensor."""
        grid = values.new_full((len(self.lengths), max(self.lengths), *values.shape[1:]), fill)
        return grid.index_put_((self.rows, self.positions), values)

    def padded(self) -> dict[str, Tensor]:
        """The inputs of a stock `transformers` model."""
        return {
            "input_ids": self.pad(self.input_ids, self.pad_id),
            "token_type_ids": self.pad(self.token_type_ids),
            "attention_mask": self.pad(torch.ones_like(self.input_ids)),
        }


@dataclass
class Batch:
    """What a step receives, unless the DataModule has a `collate_fn`."""

    id: list[str]
    label: Tensor
    """Each article's index in the DataModule's `classes`, or -1 if it has none."""
    site: Tensor
    """A number for each article's site, or -1 if it has none."""
    weight: Tensor
    """Each article's weight in `(weight * losses).mean()`. It evens out processes with unequal shares of a
    step, and under site_fold the classes."""
    part: str
    tokens: Tokens | None = None
    """Set if the DataModule has a tokenizer."""
    title: list[str] | None = None
    """Set, like `body`, if the DataModule has no tokenizer."""
    body: list[str] | None = None
    spare: bool = False
    """A repeat of another process's batch, for a process that would have none. Leave it out of metrics."""
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    """Each article's row in the corpus."""
    source: "Part | None" = field(default=None, repr=False)
    """The whole part that the batch was taken from, with its corpus and split."""

    def pin_memory(self) -> Batch:
        """Called by a DataLoader, so that the copy to a GPU need not block."""
        return apply_to_collection(self, Tensor, Tensor.pin_memory)


def as_list(values: Any) -> list[Any]:
    """A value for each article, from a tensor, an array or any sequence."""
    if isinstance(values, Tensor | np.ndarray):
        return values.reshape(-1).tolist()
    return [value.item() if isinstance(value, Tensor | np.generic) else value for value in values]


def site_names(values: Any) -> list[str | None]:
    """Sites as text. None, NaN, an empty name and a negative number mean that there is none."""
    return [
        str(site) if (site if isinstance(site, str) else site is not None and site >= 0) else None
        for site in as_list(values)
    ]


def training_steps(rows: np.ndarray, size: int, least: int, seed: Sequence[int]) -> list[np.ndarray]:
    """Shuffle `rows` into steps of `size` articles. A last step of fewer than `least` joins the one before.

    >>> [len(step) for step in training_steps(np.arange(9), size=4, least=2, seed=[0])]
    [4, 5]
    """
    return np.split(np.random.default_rng(seed).permutation(rows), range(size, len(rows) - least + 1, size))


def evaluation_batches(rows: np.ndarray, lengths: np.ndarray, size: int) -> list[np.ndarray]:
    """Batch articles of like length, the longest first.

    Processes take these batches in turn, so no batch depends on how many processes there are.
    """
    ordered = rows[np.argsort(-lengths, kind="stable")]
    return np.split(ordered, range(size, len(rows), size))
