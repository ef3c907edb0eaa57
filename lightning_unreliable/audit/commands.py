"""Commands that a user can paste, with the path and the options that they gave."""

import json
import shlex
from collections.abc import Mapping
from os import PathLike
from typing import Any

from lightning_unreliable.terminal import PROGRAM


def command_line(*words: str) -> str:
    return f"{PROGRAM} {shlex.join(words)}"


def source_words(path: Any, reading: Mapping[str, Any]) -> list[str]:
    """The path and the reading options. A corpus that is in memory is called PATH."""
    paths = path if isinstance(path, list | tuple) else [path]
    return [
        *(str(own) if isinstance(own, str | PathLike) else "PATH" for own in paths),
        *flags(reading, "--data."),
    ]


def changed_flags(options: Any, usual: Any) -> list[str]:
    """The options that differ from those of `usual`."""
    return flags({name: value for name, value in vars(options).items() if value != getattr(usual, name)})


def flags(options: Mapping[str, Any], prefix: str = "--") -> list[str]:
    """Options as a command line spells them.

    >>> flags({"columns": {"site": "outlet", "id": None}, "label_map": {1: "fake"}}, "--data.")
    ['--data.columns.site', 'outlet', '--data.label_map', '{"1": "fake"}']
    """
    words = []
    for name, value in options.items():
        if name == "columns" and value:
            words += flags(value if isinstance(value, Mapping) else vars(value), f"{prefix}columns.")
        elif isinstance(value, str | PathLike):
            words += [f"{prefix}{name}", str(value)]
        elif value is not None:
            words += [f"{prefix}{name}", json.dumps(value, ensure_ascii=False, default=str)]
    return words
