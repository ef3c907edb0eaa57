"""A system's answers, matched to the articles by id. No fault in its rows can raise its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis import predictions_table
from lightning_unreliable.analysis.predictions import NONE, cross_count, site_codes
from lightning_unreliable.corpus.cells import Column, as_text
from lightning_unreliable.errors import InputError
from lightning_unreliable.scoring.answers import Answers
from lightning_unreliable.scoring.comparison import System
from lightning_unreliable.scoring.options import flag
from lightning_unreliable.terminal import some

OTHER = "another class"
"""What a wrong answer is, where all the articles have one label."""


@dataclass(frozen=True)
class Gold:
    """The labelled articles that systems are scored on."""

    articles: pa.Table
    """With id, site and label."""
    classes: Sequence[str]
    outlets: Mapping[str, str]
    domains: Mapping[str, str]

    def rows(self, ids: Column) -> np.ndarray:
        """The row of the article with each id, or NONE. A column with a gap often has 12.0 for the id 12."""
        found = pc.index_in(ids, self.articles["id"])
        if found.null_count:
            whole = pc.replace_substring_regex(ids, r"^(\d+)\.0+$", r"\1")
            found = pc.coalesce(found, pc.index_in(whole, self.articles["id"]))
        return found.fill_null(NONE).to_numpy().astype(np.int64)


def match(ids: pa.Array, answers: Answers, gold: Gold, where: str) -> System:
    """Every article is scored. One that has no answer, or answers that disagree, counts as wrong."""
    row, size = gold.rows(ids), len(gold.articles)
    known = row != NONE
    if not known.any():
        raise InputError(
            f"{where}: none of its ids ({_examples(ids)}) is the id of a labelled article "
            f"({_examples(gold.articles['id'])}). Name the column of ids with columns.id (--data.columns.id). Where "
            "a corpus has no ids, or repeats them, they are made from its text: split writes them out. Or add "
            "label and site to this table, which then needs no corpus."
        )
    unclear = known & (answers.predicted == NONE)
    if unclear.sum() == known.sum():
        raise InputError(
            f"{where}: none of its answers ({_examples(answers.written)}) is one of the classes, which are "
            f"{some(gold.classes)}. Say what they mean with {flag('answers')}, as in '{{ANSWER: {gold.classes[0]}}}'."
        )
    source = np.zeros(size, np.int64)
    source[row[known]] = np.flatnonzero(known)
    listed = np.bincount(row[known], minlength=size)
    predicted = np.where(listed > 0, answers.predicted[source], NONE)
    torn = np.unique(row[known & (answers.predicted != predicted[row])])
    predicted[torn] = NONE

    faults = {
        "missing": gold.articles["id"].filter(listed == 0),
        "repeated": gold.articles["id"].filter(listed > 1),
        "unknown": ids.filter(~known),
        "unclear": answers.written.filter(unclear),
    }
    words = {
        "missing": "Articles without a row, counted as wrong: {}. If it was run on a sample, give "
        "sample=True (--sample true).",
        "repeated": "Ids on several rows, counted once: {}."
        + f" The answers to {len(torn):,} of them disagree, and count as wrong." * bool(len(torn)),
        "unknown": "Rows whose id is that of no labelled article, left out: {}.",
        "unclear": f"Answers that name no class, counted as wrong: {{}}. To map them, give {flag('answers')}.",
    }
    notes = [
        words[kind].format(f"{len(own):,} ({_examples(own)})") for kind, own in faults.items() if len(own)
    ]
    probabilities = None if answers.probabilities is None else answers.probabilities[source]
    return System(
        _predictions(gold, predicted, probabilities),
        has_probabilities=probabilities is not None and bool((predicted != NONE).all()),
        counts={kind: len(own) for kind, own in faults.items()},
        notes=notes,
    )


def _predictions(gold: Gold, predicted: np.ndarray, probabilities: np.ndarray | None) -> pa.Table:
    """Put a wrong class where there is no answer. To leave it blank would raise precision, and so F1 and MCC."""
    classes, answered = [*gold.classes, *[OTHER] * (len(gold.classes) == 1)], predicted != NONE
    label = pc.index_in(gold.articles["label"], pa.array(classes)).to_numpy()[~answered]
    sites, site = site_codes(gold.articles["site"])
    # It is the wrong class that has most of the site's votes, so that the vote gains nothing either.
    votes = cross_count(site[answered] + 1, predicted[answered], (len(sites) + 1, len(classes)))[
        site[~answered] + 1
    ]
    votes[np.arange(len(label)), label] = -1
    predicted = predicted.copy()
    predicted[~answered] = votes.argmax(axis=1)
    scores = np.eye(len(classes))[predicted]
    if probabilities is not None and probabilities.shape == scores.shape:
        scores = np.where(answered[:, None] & np.isfinite(probabilities), probabilities, scores)
    table = predictions_table(gold.articles, scores, classes, gold.outlets)
    table = table.set_column(
        table.column_names.index("prediction"), "prediction", pa.array(classes).take(predicted)
    )
    return table.append_column("answered", pa.array(answered))


def _examples(column: Column) -> str:
    """The most common values, cut short."""
    counts = pa.Table.from_struct_array(as_text(column[:10_000]).value_counts())
    common = counts.sort_by([("counts", "descending")])["values"][:4].to_pylist()
    shown = [f'"{" ".join(value.split())[:40]}"' for value in common[:3]]
    return ", ".join(shown + ["..."] * (len(common) > 3))
