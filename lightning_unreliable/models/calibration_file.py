"""calibration.json, which serves only the model that it was made with."""

from pathlib import Path
from typing import Any

import torch
import xxhash

from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import VERSION_KEY, read_json, write_json
from lightning_unreliable.verdicts import Calibration

FORMAT_VERSION = 1
CALIBRATION = "calibration.json"
HOW_TO_CALIBRATE = (
    "To calibrate it, run predict with --calibrate true on labelled articles of sites that it was not "
    "trained on."
)


def write_calibration(folder: Path, calibration: Calibration, model: torch.nn.Module) -> None:
    write_json(folder / CALIBRATION, {VERSION_KEY: FORMAT_VERSION, "model": _digest(model), **calibration})


def read_calibration(path: Path | str, model: torch.nn.Module) -> Calibration:
    """`path` is the file, or the folder that holds it."""
    path = Path(path) / CALIBRATION if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"There is no {path}, so the model has no calibration. {HOW_TO_CALIBRATE}")
    stored: Any = read_json(path, FORMAT_VERSION)
    if stored.get("model") != _digest(model) or Calibration.__required_keys__ - stored.keys():
        raise InputError(
            f"{path} is no calibration of this model, with these --model.* options. {HOW_TO_CALIBRATE}"
        )
    return stored


def _digest(model: torch.nn.Module) -> str:
    """Of how the model reads, and of its weights, rounded so that their precision does not matter."""
    digest = xxhash.xxh3_128(getattr(getattr(model, "article_tokenizer", None), "digest", "").encode())
    for weights in model.parameters():
        digest.update(weights.detach().cpu().bfloat16().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
