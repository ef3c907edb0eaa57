"""Text that gives a class away: datelines, credits, tags, words and formatting."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.class_weight import compute_sample_weight

from lightning_unreliable.analysis import over_seeds
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import MOST_EXAMPLES, Finding, excerpt, graded
from lightning_unreliable.audit.scores import BALANCED, size_in_words, tally_of
from lightning_unreliable.corpus.identity import shuffled_rows
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import Size
from lightning_unreliable.probes import LogisticProbe, count_words
from lightning_unreliable.splits import options_for, split_corpus
from lightning_unreliable.tables import take_rows
from lightning_unreliable.terminal import counted, some
from lightning_unreliable.text.giveaways import Editor, Giveaway, MarkCutter, habit_mender

# How much more of one class than of another holds the strongest sign.
WARNING_DIFFERENCE = 0.1
CRITICAL_DIFFERENCE = 0.5
# The same for a word in any place. Words of a topic or a style often differ by 50 points.
WORD_DIFFERENCE = 0.7
CRITICAL_WORD_DIFFERENCE = 0.9
# The probe is fitted again on this many articles at most, and scored on as many.
REFIT_ARTICLES = 1500


def class_phrases(evidence: Evidence) -> Finding:
    found = [mark for mark in evidence.marks if not mark.is_house_style]
    if not found:
        return Finding("passed", "No dateline, credit, tag or stock sentence is common in only one class.")
    kinds = some(dict.fromkeys(mark.sign.name for mark in found), 4)
    return _finding(
        evidence,
        found,
        f"{counted(len(found), 'piece of text gives', 'pieces of text give')} a class away ({kinds}).",
        MarkCutter(found),
        "Cut them out of every article. A model that reads them learns who published a story, not what it says.",
        lambda mark: {"text": excerpt(mark.example), "kind": mark.sign.name},
    )


def class_formatting(evidence: Evidence) -> Finding:
    if not (found := evidence.habits):
        return Finding("passed", "The classes are alike in quote marks, spacing, capitals and markup.")
    habits = some((f"{own.sign.name} in the {own.field}" for own in found), 3)
    mendable = [own for own in found if own.is_mendable]
    return _finding(
        evidence,
        found,
        f"The classes are formatted differently: {habits}.",
        habit_mender(mendable) if mendable else None,
        "Format every class alike. TF-IDF reads little of this, but a transformer reads all of it. "
        "The clean command evens out quote marks, spacing and HTML. For capitals, use an uncased encoder.",
        lambda own: {"habit": own.sign.name, "in": own.field},
    )


def class_words(evidence: Evidence) -> Finding:
    if len((sample := evidence.class_sample).classes) < 2:
        raise InputError("Fewer than two classes have articles that are not junk or copies.")
    counts = count_words(sample.table, evidence.inputs[-1])
    holds = (counts.matrix > 0).tocsc()
    shares = np.array([holds[sample.labels == label].mean(axis=0) for label in range(len(sample.classes))])
    differences = np.ptp(shares, axis=0)
    in_phrases = set(re.findall(r"\w+", " ".join(mark.example for mark in evidence.marks).lower()))
    found = {}
    for column in np.argsort(-differences, kind="stable")[: (differences >= WORD_DIFFERENCE).sum()]:
        word, holders = counts.vocabulary[int(column)].as_py(), holds[:, [column]].nonzero()[0]
        if word not in in_phrases and (spread := sample.spread(holders, 0)):
            found[word] = spread[0]
    if not found:
        return Finding("passed", "No single word all but tells the classes apart.")
    strongest = next(iter(found.values()))
    examples = [
        {"word": word} | {f"of {label}": share for label, share in own.items()} for word, own in found.items()
    ]
    difference = max(strongest.values()) - min(strongest.values())
    return Finding(
        graded(difference, WORD_DIFFERENCE, CRITICAL_WORD_DIFFERENCE),
        f"{counted(len(examples), 'word gives', 'words give')} a class away: "
        f"{some(found, 4)}. "
        f"{'The strongest' if len(examples) > 1 else 'It'} {_in_classes(strongest)}.",
        "If it is a publisher's name or a trace of scraping, cut it out of every article. If it is a topic, "
        "collect that topic for every class.",
        numbers={"found": len(examples), "difference": difference},
        examples=examples[:MOST_EXAMPLES],
    )


def _in_classes(shares: dict[str, float]) -> str:
    most, least = (pick(shares, key=shares.__getitem__) for pick in (max, min))
    return f"is in {shares[most]:.0%} of the {most} articles and {shares[least]:.0%} of the {least} ones"


def _finding(
    evidence: Evidence,
    found: list[Giveaway],
    summary: str,
    editor: Editor | None,
    remedy: str,
    describe: Callable[[Giveaway], dict[str, Any]],
) -> Finding:
    first, sample = found[0], evidence.class_sample
    size, chance = Size(len(sample.table), len(set(filter(None, sample.sites)))), 1 / len(first.shares)
    summary += " The strongest" if len(found) > 1 else " It"
    summary += (
        f" {_in_classes(first.shares)}. Alone it scores {first.accuracy:.0%} ({size_in_words(size, 'article')}); "
        f"chance is {chance:.0%}."
    )
    numbers = {"found": len(found), "accuracy": first.accuracy, "chance": chance, **size._asdict()}
    if editor and not evidence.brief and (refit := _with_and_without(evidence, editor)):
        numbers["probe"], numbers["probe_without"], tested = refit
        summary += (
            f" On a random split, TF-IDF scores {numbers['probe']:.0%} on the text as it is, and "
            f"{numbers['probe_without']:.0%} once it is cleaned of them ({size_in_words(tested)})."
        )
    examples = [
        describe(own)
        | {f"of {label}": share for label, share in own.shares.items()}
        | {"accuracy_alone": own.accuracy, "sites": len(own.sites) or None}
        for own in found[:MOST_EXAMPLES]
    ]
    severity = graded(first.difference, WARNING_DIFFERENCE, CRITICAL_DIFFERENCE)
    return Finding(severity, summary, remedy, editor and evidence.clean_command(), numbers, examples)


def _with_and_without(evidence: Evidence, editor: Editor) -> tuple[float, float, Size] | None:
    """The probe's balanced accuracy before and after an edit, on the same articles of a random split."""
    probes, input = evidence.probes, evidence.inputs[-1]
    corpus, order = probes.corpus, shuffled_rows(probes.corpus.table)
    try:
        split = split_corpus(corpus, "random", 0, options_for("random", evidence.options))
        train, test = (
            order[np.isin(order, np.concatenate([split.parts[part] for part in parts]))][:REFIT_ARTICLES]
            for parts in (["train"], ["val", "test"])
        )
        rows = np.concatenate([train, test])
        texts = take_rows(corpus.table.select(["title", "body"]), rows).to_pydict()
        edited = pa.table({field: [editor(field, text)[0] for text in own] for field, own in texts.items()})
        scores = []
        for counts in (probes.counts(input)[rows], count_words(edited, input)):
            labels = split.labels[train]
            probe = LogisticProbe.fit(
                counts[np.arange(len(train))], labels, compute_sample_weight("balanced", labels)
            )
            if probe.classes != corpus.classes:
                return None
            probabilities = probe.probabilities(counts[np.arange(len(train), len(rows))])
            scores.append(over_seeds(tally_of(probes, test, probabilities), BALANCED))
    except InputError:  # too few articles to split, or no words are left
        return None
    before, after = scores
    sites = len(corpus.table["site"].take(test).unique().drop_null())
    return (before.mean, after.mean, Size(len(test), sites)) if before and after else None
