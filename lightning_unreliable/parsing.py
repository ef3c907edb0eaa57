"""What the commands' parsers share."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import jsonargparse

from lightning_unreliable.errors import InputError

CONFIGS = Path(__file__).parent / "configs"

# jsonargparse's report on a value of the wrong type, for an option that may be null.
_WRONG_TYPE = re.compile(
    r"Parser key \"(?P<name>[\w.]+)\": Does not validate against any of the Union subtypes Subtypes: "
    r"\[(?:<class ')?(?P<type>[\w\[\]]+)(?:'>)?, <class 'NoneType'>\] Errors: - Expected .* Given value: (?P<value>.*)"
)

jsonargparse.set_parsing_settings(
    docstring_parse_attribute_docstrings=True,  # an option is documented once, under its dataclass field
    instantiate_subclass_spec_in_any=False,  # or a config could build any class through an untyped option
)


class Parser(jsonargparse.ArgumentParser):
    """Reports a bad option in one paragraph, without the usage text."""

    def parse_args(self, args: Any = None, *more: Any, **options: Any) -> Any:
        """A W&B sweep writes null as Python does, as in --model.align=None."""
        words = args and [re.sub(r"^(--\w+\.[\w.]+)=None$", r"\1=null", word) for word in args]
        return super().parse_args(words, *more, **options)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # jsonargparse's inner parsers, whose errors reach the outer one
            super().error(message, ex)
        message = " ".join(message.split()).rstrip(".")
        if wrong := _WRONG_TYPE.search(message):
            hint = ". Write a list as '[a, b]'" if wrong["type"].startswith("list") else ""
            message = f"{wrong['name']} takes a value of type {wrong['type']}, not {wrong['value']}{hint}"
        raise InputError(f"{message}. --help lists the options.") from ex


def with_shipped_configs(args: Sequence[str]) -> list[str]:
    """Point each --config that is a bare name, and no local file, at the shipped config of that name."""
    found: list[str] = []
    for arg in chain(*(word.split("=", 1) if word.startswith("--config=") else [word] for word in args)):
        if (
            found[-1:] in (["--config"], ["-c"])
            and arg.endswith((".yaml", ".yml"))
            and not Path(arg).exists()
        ):
            if Path(arg).name != arg or not (CONFIGS / arg).exists():
                shipped = ", ".join(sorted(config.name for config in CONFIGS.glob("*.yaml")))
                raise InputError(
                    f"There is no config {arg}. Give a file, or one of those shipped: {shipped}."
                )
            arg = str(CONFIGS / arg)
        found.append(arg)
    return found
