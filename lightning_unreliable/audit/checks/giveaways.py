"""Text that gives a class away and says nothing of the story: datelines, credits, tags and formatting."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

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


def _finding(
    evidence: Evidence,
    found: list[Giveaway],
    summary: str,
    editor: Editor | None,
    remedy: str,
    describe: Callable[[Giveaway], dict[str, Any]],
) -> Finding:
    first, sample = found[0], evidence.class_sample
    most, least = (pick(first.shares, key=first.shares.__getitem__) for pick in (max, min))
    size, chance = Size(len(sample.table), len(set(filter(None, sample.sites)))), 1 / len(first.shares)
    summary += " The strongest" if len(found) > 1 else " It"
    summary += (
        f" is in {first.shares[most]:.0%} of the {most} articles and {first.shares[least]:.0%} "
        f"of the {least} ones. Alone it scores {first.accuracy:.0%} ({size_in_words(size, 'article')}); "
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
            probe = LogisticProbe.fit(counts[np.arange(len(train))], split.labels[train])
            if probe.classes != corpus.classes:
                return None
            probabilities = probe.probabilities(counts[np.arange(len(train), len(rows))])
            scores.append(over_seeds(tally_of(probes, test, probabilities), BALANCED))
    except InputError:  # too few articles to split, or no words are left
        return None
    before, after = scores
    sites = len(corpus.table["site"].take(test).unique().drop_null())
    return (before.mean, after.mean, Size(len(test), sites)) if before and after else None
