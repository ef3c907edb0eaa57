"""The source of the user's own code that a fit runs, so that an edit to it is never answered with an old result."""

import inspect
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

_LIBRARIES = ("lightning_unreliable", "pytorch_lightning")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def own_code(model: str, others: Iterable[str]) -> list[str]:
    """The source of these classes and functions, with that of the user's helpers and constants that they name.

    Code that they do not name is left out, such as the rest of the script that holds them. So are installed
    packages, but for that of `model`.
    """
    waiting = [resolve_name(path) for path in (model, *others) if _package(path) not in _LIBRARIES]
    visited, found = set(), set()
    while waiting:
        if id(own := inspect.unwrap(waiting.pop())) in visited or not _is_the_users(own, _package(model)):
            continue
        visited.add(id(own))
        if inspect.isclass(own):  # in a notebook, only its methods have a source
            waiting += [*own.__bases__, *filter(inspect.isfunction, vars(own).values())]
        with suppress(OSError, TypeError):
            found.add(source := inspect.getsource(own))
            known = vars(sys.modules[_module(own)])
            for name in set(re.findall(r"\w+", source)) & known.keys():
                if inspect.ismodule(value := known[name]) or callable(value):
                    waiting.append(value)
                elif name.isupper() and _is_plain(value):
                    found.add(f"{name} = {value!r}")
    return sorted(found)


def _is_the_users(own: Any, package: str) -> bool:
    module = sys.modules.get(_module(own))
    if module is None or _package(module.__name__) in _LIBRARIES:
        return False
    file = getattr(module, "__file__", None)
    return _package(module.__name__) in (package, "__main__") or bool(
        file and not file.startswith(_INSTALLED)
    )


def _is_plain(value: Any) -> bool:
    """Whether its `repr` is the same in every process."""
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str)


def _module(own: Any) -> str:
    return own.__name__ if inspect.ismodule(own) else getattr(own, "__module__", None) or ""


def _package(name: str) -> str:
    return name.partition(".")[0]
