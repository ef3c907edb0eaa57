"""An encoder that is never trained, so that each article needs embedding only once."""

import copy
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
import xxhash
from torch import Tensor
from tqdm.auto import tqdm
from transformers import AutoConfig
from transformers.utils import logging as transformers_logging

from lightning_unreliable.datamodules.batches import Tokens, evaluation_batches
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models import packed
from lightning_unreliable.models.encoder import (
    Encoder,
    last_positions,
    moved,
    stock_inputs,
    takes_token_types,
)
from lightning_unreliable.models.frozen_cache import VectorCache
from lightning_unreliable.models.pretrained import resolve_revision
from lightning_unreliable.storage import cache_folder, mark_used, write_text

if TYPE_CHECKING:
    from lightning_unreliable.datamodules.token_cache import CorpusTokens

FORMAT_VERSION = 2
Pooling = Literal["mean", "cls", "title", "std"]


class FrozenEncoder:
    """Maps tokens to a vector an article, through a cache on disk.

    The vector joins each pooling of the first layer given, then each of the next. Each such piece is cached on its
    own, by all that it depends on: the weights, their configuration, the layer, the pooling, the precision and the
    article's tokens. The weights are loaded only when a piece is missing. This is no `nn.Module`, which keeps them
    out of checkpoints.
    """

    def __init__(
        self, name: str, poolings: list[Pooling], layer: int | Sequence[int], revision: str | None = None
    ) -> None:
        self.revision = resolve_revision(name, revision)
        self.name = name if self.revision else str(Path(name).absolute())
        self._version = _version(self.name, self.revision)
        self.digest, count, self._piece_width = self._describe()
        layers = [layer] if isinstance(layer, int) else list(layer)
        if not layers or not all(1 <= abs(each) <= count for each in layers):
            raise InputError(
                f"{option('layer', 'model')} must be from 1 to {count} for {name}, or from -1 (the last) to "
                f"-{count}, not {layer}."
            )
        self.poolings, self.layers = poolings, [each % (count + 1) for each in layers]
        self.width = self._piece_width * len(poolings) * len(layers)
        self._caches: dict[str, list[VectorCache]] = {}

    def __deepcopy__(self, memo: dict) -> FrozenEncoder:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_caches": {}}

    def __call__(self, tokens: Tokens, cached: bool = True) -> Tensor:
        """The float32 vectors of a batch, on its device. Without `cached`, the cache is neither read nor written."""
        if not cached:
            return self._embed(tokens)
        device = tokens.input_ids.device
        return torch.from_numpy(self._cached(tokens, device)).to(device)

    def _cached(self, tokens: Tokens, device: torch.device) -> np.ndarray:
        """The vectors from the cache, after making on `device` those that it lacks."""
        caches, ends = self._caches_for(device), np.cumsum(tokens.lengths)[:-1]
        both = torch.stack([tokens.input_ids, tokens.token_type_ids]).cpu().numpy()
        articles = np.split(both, ends, axis=1)
        keys = [xxhash.xxh3_128_digest(article.tobytes()) for article in articles]
        pieces: list[list[Any]] = [cache.get(keys) for cache in caches]
        missing = {key: articles[row] for row, key in enumerate(keys) if any(p[row] is None for p in pieces)}
        if missing:
            ids, types = zip(*missing.values(), strict=True)
            made = self._embed(moved(Tokens.pack(ids, types, tokens.pad_id), device)).cpu().numpy()
            for cache, found, new in zip(caches, pieces, np.split(made, len(caches), axis=1), strict=True):
                by_key = dict(zip(missing, new, strict=True))
                absent = {key: by_key[key] for key, piece in zip(keys, found, strict=True) if piece is None}
                cache.add(list(absent), np.array(list(absent.values())))
                found[:] = [absent.get(key, piece) for key, piece in zip(keys, found, strict=True)]
        return np.concatenate(pieces, axis=1)

    def embed_blocks(
        self, tokens: "CorpusTokens", blocks: Sequence[np.ndarray], batch_size: int, device: torch.device
    ) -> Iterator[np.ndarray]:
        """The vectors of each block of a corpus's rows. An interruption loses no finished batch."""
        pause = 1 if sys.stderr.isatty() else 60  # a log file needs progress too, but seldom
        shown: dict[str, Any] = {"unit": " articles", "leave": False, "delay": pause, "mininterval": pause}
        with tqdm(desc="Embedding", total=sum(map(len, blocks)), **shown) as progress, ExitStack() as ending:
            ending.callback(self.save)
            for rows in blocks:
                vectors = np.empty((len(rows), self.width), np.float32)
                batches = evaluation_batches(np.arange(len(rows)), tokens.lengths[rows], batch_size)
                for batch in filter(len, batches):
                    vectors[batch] = self._cached(tokens.take(rows[batch]), device)
                    progress.update(len(batch))
                yield vectors

    def save(self) -> None:
        """Write the new vectors, and find those that other processes have written."""
        for caches in self._caches.values():
            for cache in caches:
                cache.save()

    def _describe(self) -> tuple[str, int, int]:
        """The weights' digest, the number of layers and their width. They are noted, to spare the next load."""
        note = cache_folder("vectors") / "encoders" / self._version
        text, _, checksum = (note.read_bytes() if note.is_file() else b"").rpartition(b" ")
        if checksum != xxhash.xxh3_64_hexdigest(text).encode():
            encoder, digest = _load(self.name, self.revision, self._version)
            config = encoder.transformer.config
            text = f"{digest} {config.num_hidden_layers} {config.hidden_size}".encode()
            write_text(note, f"{text.decode()} {xxhash.xxh3_64_hexdigest(text)}")
        digest, count, width = text.decode().split()
        return digest, int(count), int(width)

    def _caches_for(self, device: torch.device) -> list[VectorCache]:
        mixed = torch.is_autocast_enabled(device.type)
        precision = str(torch.get_autocast_dtype(device.type) if mixed else torch.float32).partition(".")[2]
        if precision not in self._caches:
            folder = cache_folder("vectors") / f"v{FORMAT_VERSION}-{self.digest}-{precision}"
            mark_used(folder)
            self._caches[precision] = [
                VectorCache(folder / f"{layer}-{pooling}", self._piece_width)
                for layer in self.layers
                for pooling in self.poolings
            ]
        return self._caches[precision]

    @torch.inference_mode(False)  # weights that moved in inference mode would be of no use outside it
    @torch.no_grad()
    def _embed(self, tokens: Tokens) -> Tensor:
        device = tokens.input_ids.device
        with torch.autocast(device.type, enabled=False):
            encoder, digest = _load(self.name, self.revision, self._version)
        if digest != self.digest:
            raise InputError(
                f"The weights of {self.name} have changed since its vectors were cached. Restore the encoder, or "
                f"delete {cache_folder('vectors') / 'encoders' / self._version} and fit again."
            )
        base, titles = encoder.to(device).transformer.base_model, tokens.token_type_ids == 0
        summary = tokens.positions == 0
        if base.config.is_encoder_decoder:
            base = base.get_encoder()
        elif encoder.reads_last_token:
            summary = tokens.positions == last_positions(base.config, tokens)[tokens.rows]
        if not takes_token_types(base):
            tokens = replace(tokens, token_type_ids=torch.zeros_like(tokens.token_type_ids))
        if encoder.runs_packed:
            layers = packed.hidden_states(base, tokens, self.layers)
        else:
            grids = base(**stock_inputs(base, tokens), output_hidden_states=True).hidden_states
            layers = [grids[layer][tokens.rows, tokens.positions] for layer in self.layers]
        chosen = {"cls": summary, "title": titles}
        return torch.cat(
            [
                _pool(hidden.float(), tokens, name, chosen.get(name))
                for hidden in layers
                for name in self.poolings
            ],
            dim=1,
        )


def _pool(hidden: Tensor, tokens: Tokens, pooling: Pooling, chosen: Tensor | None) -> Tensor:
    """The mean or standard deviation of each article's `chosen` token vectors, or of all."""
    weights = torch.ones_like(hidden[:, :1]) if chosen is None else chosen[:, None].float()
    counts = tokens.pad(weights).sum(dim=1).clamp(min=1)
    mean = tokens.pad(hidden * weights).sum(dim=1) / counts
    if pooling == "std":
        return (tokens.pad((hidden - mean[tokens.rows]).square()).sum(dim=1) / counts).sqrt()
    return mean


def _version(name: str, commit: str | None) -> str:
    """Changes whenever loading `name` could give another model."""
    files = {} if commit else {path.name: path.stat() for path in Path(name).iterdir() if path.is_file()}
    stamps = sorted((file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in files.items())
    return xxhash.xxh3_128_hexdigest(json.dumps([name, commit, stamps, version("transformers")]).encode())


@lru_cache(maxsize=1)  # the folds of a cross-validation share one model
def _load(name: str, commit: str | None, version: str) -> tuple[Encoder, str]:
    # The unused head's random weights must not shift later draws, which would then depend on what is cached.
    with torch.random.fork_rng(devices=[]), ExitStack() as quiet:
        # transformers would warn that this head is not trained.
        quiet.callback(transformers_logging.set_verbosity, transformers_logging.get_verbosity())
        transformers_logging.set_verbosity_error()
        # These two class names are in the configuration, and so in the digest that checkpoints hold.
        encoder = Encoder.from_pretrained(name, ["", " "], revision=commit).eval()
    stored = AutoConfig.from_pretrained(name, revision=commit, trust_remote_code=False)
    return encoder, _digest(encoder.transformer.base_model, stored)


def _digest(base: Any, stored: Any) -> str:
    """Equal for models that give the same vectors, whatever their name and place."""
    unrelated = ("_", "transformers_version", "architectures")
    settings = copy.copy(base.config)
    settings.pad_token_id = stored.pad_token_id  # `Encoder` fills it in where the files have none
    config = {key: value for key, value in settings.to_diff_dict().items() if not key.startswith(unrelated)}
    digest = xxhash.xxh3_128(json.dumps(config, sort_keys=True, default=str).encode())
    for name, weights in sorted(base.named_parameters()):
        if "pooler" not in name:  # unused, and random if the files lack it
            digest.update(weights.detach().contiguous().numpy().data)
    return digest.hexdigest()
