"""From the values in a file to the names of classes."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import pyarrow as pa

from lightning_unreliable.corpus.cells import cell_text, map_distinct
from lightning_unreliable.corpus.options import Label
from lightning_unreliable.terminal import some

# What a known corpus means by each value of its label column. None is "no label".
Codes = Mapping[str, str | None]

# What Python and spreadsheets write for a missing value, as in #N/A, #DIV/0! or Err:502. A class can be "none".
MISSING = r"None|<NA>|#N/?[ADV]|#[^ #]{3,10}[!?]|Err:\d{3}"

NO_LABEL = "no label"
UNLABELLED_FILE = "in a file without labels"
MAPPED_TO_NULL = "mapped to null by --data.label_map"
MIXED = "mixed (--data.label_map '{mixed: mixed}' keeps them)"


class Outcome(NamedTuple):
    """The label of a row, and why the row is left out, if it is."""

    label: str | None
    reason: str | None = None


def fold_label(value: object) -> str:
    """A label without its letter case and outer spaces. A column with gaps often has 1.0 for 1.

    >>> [fold_label(value) for value in (" Fake ", True, "1.0", "NA")]
    ['fake', 'true', '1', '']
    """
    text = unicodedata.normalize("NFKC", cell_text(value)).strip().rstrip(".").lower()
    return "" if text in ("na", "n/a", "nan", "null") else re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def outcomes(column: pa.Array, function: Callable[[str], Outcome]) -> tuple[pa.Array, pa.Array]:
    """The label and the reason that `function` gives each value."""
    once = cache(function)
    labels = map_distinct(column, lambda value: once(value).label)
    return labels, map_distinct(column, lambda value: once(value).reason)


class Labeller:
    """Applies a corpus's codes and then the user's map, whose keys may be either codes or names."""

    def __init__(self, label_map: Mapping[Label, Label | None] | None) -> None:
        self.renames = {
            fold_label(key): cell_text(name).strip() or None for key, name in (label_map or {}).items()
        }
        self.met: set[str] = set()
        self.missing: set[str] = set()
        self.decoded: dict[str, dict[str, str]] = {}

    def __call__(self, value: str, codes: Codes, corpus: str) -> Outcome:
        code = fold_label(value)
        name = codes.get(code, code) or None
        keys = [key for key in (code, name and fold_label(name)) if key is not None and key in self.renames]
        self.met.update(keys)
        if keys:
            renamed = self.renames[keys[0]]
            outcome = Outcome(renamed) if renamed else Outcome(name, MAPPED_TO_NULL)
        elif code and code not in codes and re.fullmatch(MISSING, value.strip()):
            self.missing.add(value.strip())
            return Outcome(None, NO_LABEL)
        elif name == "mixed" and code != name:  # NELA-GT's, which the paper leaves out
            outcome = Outcome(name, MIXED)
        else:
            outcome = Outcome(name, None if name else NO_LABEL)
        if code and fold_label(outcome.label) != code:
            self.decoded.setdefault(corpus, {})[code] = outcome.label or "unknown"
        return outcome

    def notes(self) -> list[str]:
        lines = [
            f"labels{f' of {corpus}' if corpus else ''}: {some((f'{c} is {n}' for c, n in sorted(pairs.items())), 12)}"
            for corpus, pairs in self.decoded.items()
        ]
        if self.missing:
            lines.append(
                f"taken for no label, unless --data.label_map names them: {some(sorted(self.missing))}"
            )
        if unused := sorted(self.renames.keys() - self.met):
            lines.append(f"no article has these labels of --data.label_map: {some(unused)}")
        return lines
