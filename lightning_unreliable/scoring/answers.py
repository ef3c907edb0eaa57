"""What each row of a system's table answers: a class, a probability, or a score for each class."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis.predictions import NONE
from lightning_unreliable.corpus.cells import Column, as_text, map_distinct
from lightning_unreliable.corpus.columns import Header
from lightning_unreliable.corpus.labels import fold_label
from lightning_unreliable.corpus.options import Label
from lightning_unreliable.errors import InputError
from lightning_unreliable.scoring.options import ScoreOptions, flag
from lightning_unreliable.terminal import some

# Each of these is also a usual name for the right answer, so two of them leave the choice to the user.
_VAGUE_NAMES = ["answer", "response", "output"]
PREDICTION_NAMES = [
    *("prediction", "predictions", "predicted", "predicted_label", "predicted_class", "prediction_label"),
    *("pred", "preds", "pred_label", "y_pred", "y_hat", *_VAGUE_NAMES),
]
PROBABILITY_NAMES = [
    "probability",
    "prob",
    "proba",
    "p",
    "y_prob",
    "y_proba",
    "y_score",
    "score",
    "confidence",
]

_WORD = "probability|probs|proba|prob|p|score|logit|confidence"
_CLASS_COLUMNS = [
    re.compile(rf"(?P<word>{_WORD})(?:[ _.:(\[-]+|(?=\d))(?P<name>.+?)[)\]]?", re.IGNORECASE),
    re.compile(rf"(?P<name>.+?)[ _.-]+(?P<word>{_WORD})", re.IGNORECASE),
]
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_AROUND_AN_ANSWER = " \t\r\n\"'`*.!"


@dataclass(frozen=True)
class Answers:
    """A row for each row of the table."""

    predicted: np.ndarray
    """The position of the class, or NONE where the answer names no class."""
    probabilities: np.ndarray | None
    written: Column
    """The answers as the table has them, to show those that name no class."""
    how: str
    """Which columns were read, and as what."""


class ClassNames:
    """Finds the class that a word names, in any letter case."""

    def __init__(self, classes: Sequence[str], *renames: Mapping[Label, Label | None] | None) -> None:
        """Of several `renames`, the first that has the word counts."""
        self.classes = list(classes)
        self._by_word: dict[str, str | None] = {fold_label(name): name for name in classes}
        self._by_word |= {
            fold_label(word): self._by_word.get(fold_label(name))
            for own in reversed(renames)
            for word, name in (own or {}).items()
        }

    def __call__(self, word: object) -> str | None:
        word = fold_label(word)
        return self._by_word.get(word if word in self._by_word else word.strip(_AROUND_AN_ANSWER))

    def codes(self, words: Column) -> np.ndarray:
        named = map_distinct(as_text(words), self)
        return pc.index_in(named, pa.array(self.classes)).fill_null(NONE).to_numpy().astype(np.int64)


def read_answers(table: pa.Table, where: str, names: ClassNames, options: ScoreOptions) -> Answers:
    """A column of predictions decides. Probabilities beside it only settle ties of the site vote."""
    header, by_class = Header(where, table.column_names), _class_columns(table, names)
    if options.column is not None and (named := header.find(options.column, flag("column"))) is not None:
        own = table.select([named])
        if _holds_probabilities(own[0], names) or _class_columns(own, names):
            return _from_probability(own, where, names, options)
        return _from_predictions(own, {}, names)
    if found := header.first(PREDICTION_NAMES, flag("column")):
        if len(found) > 1 and found == header.first(_VAGUE_NAMES, flag("column")):
            raise header.lacks("that is clearly the prediction", f"Name it with {flag('column')}.")
        if _holds_probabilities(table[found[0]], names):
            return _from_probability(table.select(found[:1]), where, names, options)
        return _from_predictions(table.select(found[:1]), by_class, names)
    if len(by_class) > 1:
        if lacking := set(names.classes) - set(map(names, by_class)):
            raise InputError(
                f"{where} has scores for {some(by_class)}, but none for the class {some(sorted(lacking))}. Say "
                f"which class each one means with {flag('answers')}, as in '{{NAME: {min(lacking)}}}'."
            )
        return _from_scores(by_class, names)
    single = header.first(PROBABILITY_NAMES, flag("column"))
    single += [at for at in range(table.num_columns) if _class_columns(table.select([at]), names)]
    if len(single) == 1:
        return _from_probability(table.select(single), where, names, options)
    raise header.lacks(
        "that is clearly the prediction",
        f"Name it with {flag('column')}. A column of probabilities is named after its class, as p_{names.classes[-1]}.",
    )


def _class_columns(table: pa.Table, names: ClassNames) -> dict[str, Column]:
    """The columns that are named after classes, as p_fake or fake, by the word for the class.

    A column such as p_satire counts too if it is named like the others: the system can answer with it.
    """
    families: dict[str, dict[str, Column]] = defaultdict(dict)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if names(name):
            families[""][name] = column
        elif match := next(
            filter(None, (pattern.fullmatch(name.strip()) for pattern in _CLASS_COLUMNS)), None
        ):
            families[match["word"].lower()][match["name"]] = column
    known = {word: sum(map(bool, map(names, family))) for word, family in families.items()}
    return families[max(known, key=known.__getitem__)] if any(known.values()) else {}


def _from_predictions(table: pa.Table, by_class: Mapping[str, Column], names: ClassNames) -> Answers:
    """From a table of one column, which has the names of classes."""
    column = table[0]
    if pa.types.is_nested(column.type):
        column = pa.array(map(str, column.to_pylist()), pa.string())
    probabilities = None
    if set(names.classes) <= set(map(names, by_class)):
        probabilities = _from_scores(by_class, names).probabilities
    elif len(by_class) == 1 and len(names.classes) == 2:
        [(word, own)] = by_class.items()
        probabilities = _if_probabilities(_with_complement(_numbers(own), names(word), names))
    return Answers(names.codes(column), probabilities, column, f"prediction={table.column_names[0]}")


def _from_scores(by_class: Mapping[str, Column], names: ClassNames) -> Answers:
    """The highest score decides, so logits and percentages serve too."""
    words = pa.array(list(by_class))
    scores, codes = np.column_stack([_numbers(column) for column in by_class.values()]), names.codes(words)
    complete, best = np.isfinite(scores).all(axis=1), np.nan_to_num(scores).argmax(axis=1)
    probabilities = _if_probabilities(scores @ (codes[:, None] == np.arange(len(names.classes))))
    # A row of zeros is what a system that failed often writes.
    complete &= scores.any(axis=1)
    written = words.take(pa.array(best, mask=~complete))
    return Answers(
        np.where(complete, codes[best], NONE),
        probabilities,
        written,
        f"the highest score of {some(by_class)}",
    )


def _from_probability(table: pa.Table, where: str, names: ClassNames, options: ScoreOptions) -> Answers:
    """From a table of one column, which has the probability of one of two classes."""
    column, numbers = table.column_names[0], _numbers(table[0])
    if len(names.classes) != 2:
        raise InputError(
            f"{where}: one column of probabilities ({column}) cannot choose between {some(names.classes)}. Give a "
            f"column of predictions, or a column for each class, named as p_{names.classes[0]}."
        )
    positive = names(next(iter(_class_columns(table, names)), options.positive))
    if positive is None:
        first, second = names.classes
        raise InputError(
            f"{where}: the column {column} does not say which class it is the probability of. Give "
            f"{flag('positive')} {first} or {second}, or name the column p_{first} or p_{second}. If it is the "
            f"confidence in another column's answer, name that column with {flag('column')}."
        )
    if len(outside := numbers[(numbers < 0) | (numbers > 1)]):
        raise InputError(
            f"{where}: the column {column} holds {outside[0]:g}, which is no probability. Give numbers from 0 to "
            "1, or a column of predictions."
        )
    probabilities = _with_complement(numbers, positive, names)
    predicted = np.where(np.isnan(numbers), NONE, probabilities.argmax(axis=1))
    return Answers(predicted, probabilities, table[0], f"the probability of {positive}={column}")


def _with_complement(numbers: np.ndarray, positive: str | None, names: ClassNames) -> np.ndarray:
    return np.column_stack([numbers if name == positive else 1 - numbers for name in names.classes])


def _if_probabilities(scores: np.ndarray) -> np.ndarray | None:
    """Rows without numbers are allowed, and the others may have been rounded."""
    given = scores[np.isfinite(scores).all(axis=1) & scores.any(axis=1)]
    return (
        scores if len(given) and given.min() >= 0 and np.allclose(given.sum(axis=1), 1, atol=0.02) else None
    )


def _holds_probabilities(column: Column, names: ClassNames) -> bool:
    """Whether it is a column of numbers, with fractions among them that are not the names of classes."""
    numbers = _numbers(column)
    between = numbers[(numbers > 0) & (numbers < 1)]
    return bool(len(between) and np.isfinite(numbers).mean() > 0.5) and names(float(between[0])) is None


def _numbers(column: Column) -> np.ndarray:
    """NaN where a cell has no number. A spreadsheet may have written 0,25 or 25%."""
    if pa.types.is_nested(column.type):
        return np.full(len(column), np.nan)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    text = pc.replace_substring(pc.utf8_normalize(as_text(column), "NFKC"), ",", ".")
    digits = pc.utf8_rtrim(text, "% ")
    numbers = pc.if_else(pc.match_substring_regex(digits, _NUMBER), digits, None).cast(pa.float64())
    return pc.divide(numbers, pc.if_else(pc.ends_with(text, "%"), 100.0, 1.0)).to_numpy(zero_copy_only=False)
