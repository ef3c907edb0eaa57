"""An encoder that is never trained, so that each article needs embedding only once."""

import json
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
import xxhash
from torch import Tensor
from tqdm.auto import tqdm

from lightning_unreliable.datamodules.batches import Tokens, evaluation_batches
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.errors import InputError
from lightning_unreliable.models import packed
from lightning_unreliable.models.encoder import Encoder, stock_inputs, takes_token_types
from lightning_unreliable.models.frozen_cache import VectorCache
from lightning_unreliable.storage import cache_folder

FORMAT_VERSION = 1
Pooling = Literal["mean", "cls", "title"]


class FrozenEncoder:
    """Maps tokens to a vector an article, through a cache on disk.

    A vector is found by all that it depends on: the weights, their configuration, the pooling, the layer, the
    precision and the article's tokens. It is no `nn.Module`, which keeps its weights out of checkpoints.
    """

    def __init__(self, name: str, poolings: list[Pooling], layer: int) -> None:
        self.base: Any = Encoder.from_pretrained(name, ["", " "], pair=False).transformer.base_model.eval()
        layers = self.base.config.num_hidden_layers
        if not 1 <= abs(layer) <= layers:
            raise InputError(
                f"--model.layer must be from 1 to {layers} for {name}, or from -1 (the last) to -{layers}, not {layer}."
            )
        self.poolings, self.layer = poolings, layer % (layers + 1)
        self.width: int = self.base.config.hidden_size * len(poolings)
        self.digest = _digest(self.base)
        self._caches: dict[str, VectorCache] = {}

    def __deepcopy__(self, memo: dict) -> "FrozenEncoder":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_caches": {}}

    def __call__(self, tokens: Tokens) -> Tensor:
        """The float32 vectors of a batch, on its device."""
        device = tokens.input_ids.device
        cache, ends = self._cache(device), np.cumsum(tokens.lengths)[:-1]
        ids, types = (
            np.split(each.cpu().numpy(), ends) for each in (tokens.input_ids, tokens.token_type_ids)
        )
        keys = [
            xxhash.xxh3_128_digest(np.stack(article).tobytes()) for article in zip(ids, types, strict=True)
        ]
        if missing := {key: row for row, key in enumerate(keys) if key not in cache}:
            rows = missing.values()
            new = Tokens.pack([ids[row] for row in rows], [types[row] for row in rows], tokens.pad_id)
            cache.add(list(missing), self._embed(_moved(new, device)).cpu().numpy())
        return torch.from_numpy(np.stack([cache[key] for key in keys])).to(device)

    def embed_rows(
        self, tokens: CorpusTokens, rows: np.ndarray, batch_size: int, device: torch.device, keep: bool
    ) -> np.ndarray:
        """Embed rows of a corpus, and return their vectors if `keep`. An interruption loses no finished batch."""
        vectors = np.empty((len(rows) if keep else 0, self.width), np.float32)
        batches = evaluation_batches(np.arange(len(rows)), tokens.lengths[rows], batch_size)
        try:
            for batch in tqdm(list(filter(len, batches)), "Embedding", leave=False, disable=None, delay=1):
                embedded = self(_moved(tokens.take(rows[batch]), device))
                if keep:
                    vectors[batch] = embedded.cpu().numpy()
        finally:
            self.save()
        return vectors

    def save(self) -> None:
        """Write the new vectors, and find those that other processes have written."""
        for cache in self._caches.values():
            cache.save()
            cache.refresh()

    def _cache(self, device: torch.device) -> VectorCache:
        mixed = torch.is_autocast_enabled(device.type)
        precision = str(torch.get_autocast_dtype(device.type) if mixed else torch.float32).partition(".")[2]
        if precision not in self._caches:
            name = f"v{FORMAT_VERSION}-{self.digest}-{'+'.join(self.poolings)}-{self.layer}-{precision}"
            self._caches[precision] = VectorCache(cache_folder("vectors") / name)
        return self._caches[precision]

    @torch.inference_mode(False)  # weights that moved in inference mode would be of no use outside it
    @torch.no_grad()
    def _embed(self, tokens: Tokens) -> Tensor:
        base, titles = self.base.to(tokens.input_ids.device), tokens.token_type_ids == 0
        if not takes_token_types(base):
            tokens = replace(tokens, token_type_ids=torch.zeros_like(tokens.token_type_ids))
        if packed.supports(base.config):
            hidden = packed.hidden_states(base, tokens, self.layer)
        else:
            grid = base(**stock_inputs(base, tokens), output_hidden_states=True).hidden_states[self.layer]
            hidden = grid[tokens.rows, tokens.positions]
        pooled = {"mean": torch.ones_like(titles), "cls": tokens.positions == 0, "title": titles}
        chosen = tokens.pad(torch.stack([pooled[name] for name in self.poolings], dim=1).float())
        with torch.autocast(hidden.device.type, enabled=False):
            return ((chosen / chosen.sum(dim=1, keepdim=True)).mT @ tokens.pad(hidden.float())).flatten(1)


def _moved(tokens: Tokens, device: torch.device) -> Tokens:
    tensors = {name: value.to(device) for name, value in vars(tokens).items() if isinstance(value, Tensor)}
    return replace(tokens, **tensors)  # type: ignore[arg-type]


def _digest(base: Any) -> str:
    """Equal for models that give the same vectors, whatever their name and place."""
    unrelated = ("_", "transformers_version", "architectures")
    config = {
        key: value for key, value in base.config.to_diff_dict().items() if not key.startswith(unrelated)
    }
    digest = xxhash.xxh3_128(json.dumps(config, sort_keys=True, default=str).encode())
    for name, weights in sorted(base.named_parameters()):
        if "pooler" not in name:  # unused, and random if the files lack it
            digest.update(weights.detach().contiguous().numpy().data)
    return digest.hexdigest()
