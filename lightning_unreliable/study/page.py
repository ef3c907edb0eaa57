"""The report of a study, from its folder alone."""

from collections import Counter
from typing import Any

from lightning_unreliable.analysis import ROUGH_BELOW_SITES
from lightning_unreliable.analysis.seeds import seed_means
from lightning_unreliable.study import tables
from lightning_unreliable.study.breakdown import Runs, month_blocks, size_section, word_section
from lightning_unreliable.study.results import LEVELS, Results
from lightning_unreliable.study.sections import Block, Folded, Report, Section
from lightning_unreliable.study.similarity import similarity_tables

# strategy: (what it tests on, its colour in a bar chart)
_STRATEGIES = {
    "random": ("a random split", "leaky"),
    "time": ("later days", "leaky"),
    "site": ("unseen sites", "honest"),
    "site_time": ("unseen sites and later days", "honest"),
    "random_label": ("permuted labels", "neutral"),
    "given": ("the given split", "neutral"),
}
METHOD = [
    "A seed draws the split and seeds the training. All models share each seed's split, so their differences are "
    "paired. Checkpoints are chosen on val.",
    "Seeds score many of the same sites, so they are not independent samples. An interval treats the sites as the "
    "sample, each with all the seeds that scored it, and adds what the seeds vary beyond their sites. It is for "
    f"new sites like this corpus's, and is marked as rough under {ROUGH_BELOW_SITES} sites. A difference in bold "
    "has an interval without zero; none is corrected for the number of comparisons.",
    "Labels by site are weak labels: a verdict is a statistical guess, not a fact check.",
]


def study_report(results: Results) -> Report:
    plan = results.plan
    where = f"the {plan.part} part of the {plan.focus} split"
    runs = _runs(results, plan.part)
    months: list[Block] = month_blocks(runs, where) if runs else []
    for name in plan.transfer:
        if later := _runs(results, f"transfer/{name}/unseen"):
            months += month_blocks(later, f"{name} without the training sites", f"transfer-{name}-months")
    parts = [plan.part, "val" if plan.part == "test" else "test"]
    accuracy = [tables.accuracy_table(results, part, level) for part in parts for level in LEVELS]
    transfer: list[Block] = []
    for name in plan.transfer:
        sites = Folded(
            f"The sites of {name}, and which were in training", [tables.transfer_sites(results, name)]
        )
        transfer += [tables.transfer_table(results, name), sites]
    coverage, unscored = tables.coverage(results)
    sections = [
        Section("failures", "Failures", [tables.failure_table(results)]),
        Section("accuracy", "Accuracy", accuracy),
        Section("leak", "What seen sites add", [tables.gap_table(results), tables.permuted_table(results)]),
        Section("differences", "Differences", [tables.difference_table(results), tables.pair_table(results)]),
        Section("transfer", "Other corpora", transfer),
        Section("similarity", "Site similarity", similarity_tables(results)),
        Section("months", "Months", months),
        word_section(runs, results.titles, where),
        size_section(runs, where),
        Section(
            "method",
            "Method",
            [
                *METHOD,
                coverage,
                Folded("The sites that no seed evaluated", [unscored]),
                tables.model_table(results),
                Folded("Every run", [tables.run_table(results)]),
            ],
        ),
    ]
    return Report(_head(results), sections)


def _runs(results: Results, part: str) -> Runs:
    found = {model: results.predictions(model, results.plan.focus, part) for model in results.plan.learners}
    return {model: seeds for model, seeds in found.items() if seeds}


def _head(results: Results) -> dict[str, Any]:
    plan, corpus = results.plan, results.plan.corpus
    counts = {"articles": corpus["articles"], "sites": corpus["sites"], "classes": len(corpus["classes"])}
    bars = []
    for model in plan.learners:
        for strategy in dict.fromkeys(["random", plan.focus]):
            if (scores := results.tally(model, strategy, plan.part)) is not None:
                note, tone = _STRATEGIES.get(strategy, (strategy, "neutral"))
                chance = results.metric(strategy, f"{plan.part}/majority_baseline").mean()
                means = seed_means(scores)
                bars.append(
                    {
                        "label": model,
                        "note": note,
                        "tone": tone,
                        "value": means.mean(),
                        "points": [*means],
                        "chance": chance,
                    }
                )
    verdict, *notes = _verdict(results)
    return {
        "kind": "Study",
        "name": corpus["name"] + " (synthetic)" * corpus["synthetic"],
        "facts": [f"{number:,} {noun}" for noun, number in counts.items()]
        + [f"{plan.seeds} seed{'s' * (plan.seeds > 1)}"],
        "verdict": verdict,
        "notes": notes
        + ["The corpus is synthetic: these results say nothing about real news."] * corpus["synthetic"],
        "statuses": Counter(results.status.values()),
        "bars": bars,
        "part": plan.part,
    }


def _verdict(results: Results) -> list[str]:
    """A sentence on the model that does best on val, and some that qualify it."""
    plan = results.plan
    on_val = {model: results.accuracy(model, plan.focus, "val") for model in plan.learners or plan.models}
    ranked = sorted((-found.mean, model) for model, found in on_val.items() if found)
    if not ranked or not (accuracy := results.accuracy(best := ranked[0][1], plan.focus, plan.part)):
        return [f"No run has finished under the {plan.focus} strategy."]
    verdict = f"On {_STRATEGIES.get(plan.focus, [plan.focus])[0]}, {best} scores {accuracy.mean:.0%}"
    if plan.focus != "random" and (leaky := results.accuracy(best, "random", plan.part)):
        verdict += f"; on a random split, {leaky.mean:.0%}"
    notes = [f"That is its mean accuracy on {plan.part}"]
    notes[0] += (
        "."
        if accuracy.low is None
        else f", with a 95% interval of {accuracy.low:.0%} to {accuracy.high:.0%}."
    )
    notes += [f"Of {len(ranked)} models, it does best on val."] * (len(ranked) > 1)
    gap = results.difference((best, plan.focus, plan.part), (plan.reference, plan.focus, plan.part))
    if best != plan.reference and gap and gap.low is not None and gap.high is not None:
        side = "above" if gap.mean >= 0 else "below"
        doubt = ", which could be chance" if gap.low <= 0 <= gap.high else ""
        notes.append(f"It is {100 * abs(gap.mean):.1f} points {side} {plan.reference}{doubt}.")
    return [f"{verdict}.", *notes]
