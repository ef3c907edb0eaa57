"""Articles to token ids: a title alone, or a title and a body with a token type each."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from lightning_unreliable.errors import InputError, option

SCHEMA = pa.schema({"input_ids": pa.list_(pa.int32()), "token_type_ids": pa.list_(pa.int8())})

# English news has about 4.7 characters a token. A body cut too short is tokenised again, twice as long.
CHARACTERS_PER_TOKEN = 5.2
_WORD_END = re.compile(r"(?<=\w) ")


class ArticleTokenizer:
    """A Hugging Face tokenizer, with the paper's rules for length and token types.

    The body is cut first, and the title only if it does not fit alone. Text that spells a control token,
    such as `</s>`, stays text.

    Args:
        definition: A `tokenizers.Tokenizer` as JSON.
        special_tokens: The tokenizer's `special_tokens_map`.
        max_length: The most tokens of an article, control tokens included.
        pair: Whether the body follows the title.
    """

    def __init__(self, definition: str, special_tokens: dict[str, str], max_length: int, pair: bool) -> None:
        self.definition, self.special_tokens = definition, special_tokens
        self.max_length, self.pair = max_length, pair
        self.pad_id: int = self.backend.token_to_id(special_tokens.get("pad_token", "")) or 0
        self._layout = _layout(self.backend, pair)
        self._room = max_length - sum(token is not None for token, _ in self._layout)
        if self._room < 1:
            raise InputError(
                f"A max_length of {max_length} leaves no room for text. Raise {option('max_length', 'model')}."
            )

    @classmethod
    def from_pretrained(
        cls, encoder: Any, max_length: int = 128, pair: bool = False, revision: str | None = None
    ) -> ArticleTokenizer:
        """Use the tokenizer of a Hugging Face name or folder, or a `transformers` tokenizer that is loaded."""
        from transformers import AutoTokenizer

        loaded = encoder
        if isinstance(encoder, str | os.PathLike):
            loaded = AutoTokenizer.from_pretrained(encoder, revision=revision, trust_remote_code=False)
        if not getattr(loaded, "is_fast", False):
            raise InputError(f"{encoder} has no fast tokenizer. Choose an encoder with a tokenizer.json.")
        backend = Tokenizer.from_str(loaded.backend_tokenizer.to_str())  # a copy, since it is changed here
        backend.no_padding()
        backend.no_truncation()
        if pair and not any(kind for _, kind in _layout(backend, pair=True)):
            backend.post_processor = _with_two_types(backend)
        special = {name: token for name, token in loaded.special_tokens_map.items() if isinstance(token, str)}
        return cls(backend.to_str(), special, max_length, pair)

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in ("definition", "special_tokens", "max_length", "pair")}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "backend"}

    @cached_property
    def backend(self) -> Tokenizer:
        backend = Tokenizer.from_str(self.definition)
        backend.encode_special_tokens = True
        return backend

    @cached_property
    def digest(self) -> str:
        """Equal for tokenizers that give the same ids."""
        return hashlib.sha256(json.dumps(self.to_dict(), sort_keys=True).encode()).hexdigest()

    def encode(self, titles: Sequence[str], bodies: Sequence[str]) -> pa.RecordBatch:
        """The token ids and token types of each article. A title model reads the body of an untitled article."""
        if self.pair:
            first = self._leading_ids(titles, [self._room] * len(titles))
            texts = [first, self._leading_ids(bodies, [self._room - len(ids) for ids in first])]
        else:
            shown = [title or body for title, body in zip(titles, bodies, strict=True)]
            texts = [self._leading_ids(shown, [self._room] * len(titles))]
        remaining = iter(texts)
        columns = [next(remaining) if token is None else [[token]] * len(titles) for token, _ in self._layout]
        sizes = np.array([[len(piece) for piece in column] for column in columns], dtype=np.int32).T
        ids: list[int] = []
        for pieces in zip(*columns, strict=True):
            for piece in pieces:
                ids += piece
        kinds = np.array([kind for _, kind in self._layout], dtype=np.int8)
        types = np.repeat(np.tile(kinds, len(titles)), sizes.ravel())
        offsets = np.concatenate([[0], sizes.sum(axis=1).cumsum()]).astype(np.int32)
        values = np.array(ids, dtype=np.int32), types
        return pa.record_batch([pa.ListArray.from_arrays(offsets, flat) for flat in values], schema=SCHEMA)

    def _leading_ids(self, texts: Sequence[str], counts: Sequence[int]) -> list[list[int]]:
        """The first `count` ids of each text, without tokenising the rest of it."""
        # Cutting at a space changes no earlier token only if the tokenizer splits at spaces.
        words = self.backend.pre_tokenizer.pre_tokenize_str("a b") if self.backend.pre_tokenizer else []
        found: list[list[int]] = [[] for _ in texts]
        pending = [row for row, count in enumerate(counts) if count]
        factor = CHARACTERS_PER_TOKEN
        while pending:
            heads = [
                _head(texts[row], int(counts[row] * factor)) if len(words) > 1 else texts[row]
                for row in pending
            ]
            encodings = self.backend.encode_batch_fast(heads, add_special_tokens=False)
            for row, encoding in zip(pending, encodings, strict=True):
                found[row] = encoding.ids[: counts[row]]
            pending = [
                row
                for row, head in zip(pending, heads, strict=True)
                if len(found[row]) < counts[row] and len(head) < len(texts[row])
            ]
            factor *= 2
        return found


def _head(text: str, characters: int) -> str:
    """`text` up to the end of a word, about `characters` long.

    >>> _head("one two  three", 5)
    'one two'
    """
    end = _WORD_END.search(text, characters)
    return text[: end.start()] if end else text


def _layout(backend: Tokenizer, pair: bool) -> list[tuple[int | None, int]]:
    """The (token, token type) of each control token of an input, with None for the token where a text goes."""
    sample = backend.encode("a", "a" if pair else None)
    layout: list[tuple[int | None, int]] = []
    previous = None
    for token, kind, text in zip(sample.ids, sample.type_ids, sample.sequence_ids, strict=True):
        if text is None or text != previous:
            layout.append((token if text is None else None, kind))
        previous = text
    return layout


def _with_two_types(backend: Tokenizer) -> TemplateProcessing:
    """The tokenizer's own template, with type 1 for all that a body adds to a title. RoBERTa's has only 0."""
    single, pair = _layout(backend, pair=False), _layout(backend, pair=True)

    def template(layout: list[tuple[int | None, int]]) -> list[str]:
        texts = iter(["$A", "$B"])
        return [
            f"{next(texts) if token is None else backend.id_to_token(token)}:{int(place >= len(single))}"
            for place, (token, _) in enumerate(layout)
        ]

    controls = sorted({(backend.id_to_token(token), token) for token, _ in pair if token is not None})
    return TemplateProcessing(single=template(single), pair=template(pair), special_tokens=controls)
