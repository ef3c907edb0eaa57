"""The report of a study, from its folder alone."""

from collections import Counter
from typing import Any

from lightning_unreliable.analysis import ROUGH_BELOW_SITES
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.grid.estimates import usual_metric
from lightning_unreliable.report.sections import Bar, Bars, Block, Folded, Report, Section
from lightning_unreliable.splits import HOLDS_OUT_SITES
from lightning_unreliable.study import tables
from lightning_unreliable.study.breakdown import Run, month_blocks, size_section, word_section
from lightning_unreliable.study.results import LEVELS, Results
from lightning_unreliable.study.similarity import similarity_tables
from lightning_unreliable.terminal import counted

METHOD = [
    "A seed draws the split and seeds the training. All models share each seed's split, so their differences are "
    "paired. Checkpoints are chosen on the validation set.",
    "Seeds score many of the same sites, so they are not independent samples. An interval treats the sites as the "
    "sample, each with all the seeds that scored it, and adds what the seeds vary beyond their sites. The sites of "
    f"one publisher count as one. It is for new sites like this corpus's, and is marked as rough under "
    f"{ROUGH_BELOW_SITES} sites. A difference in bold has an interval without zero; none is corrected for the number "
    "of comparisons.",
    "Labels by site are weak labels: a prediction is a statistical guess, not a fact check.",
]
_BAR_TONES: dict[str, Any] = dict.fromkeys(HOLDS_OUT_SITES, "honest") | {"random": "leaky", "time": "leaky"}
_TONES = {"done": "good", "failed": "critical", "started": "warning", "to do": "warning"}
_TESTED_ON = {
    "random": "a random split",
    "site_time": "unseen sites and later days",
    "site_fold": "unseen sites",
}


def study_report(results: Results) -> Report:
    plan, corpus = results.plan, results.plan.corpus
    where = f"the {tables.PARTS[plan.part]} set ({tables.STRATEGIES[plan.focus][0]})"
    runs = _runs(results, plan.part)
    months: list[Block] = month_blocks(runs, where) if runs else []
    transfer: list[Block] = []
    for name in plan.transfer:
        if later := _runs(results, f"transfer/{name}/unseen"):
            months += month_blocks(later, f"{name} without the training sites", f"transfer-{name}-months")
        sites = Folded(
            f"The sites of {name}, and which were in training", [tables.transfer_sites(results, name)]
        )
        transfer += [tables.transfer_table(results, name), sites]
    parts = [plan.part, "val" if plan.part == "test" else "test"]
    accuracy = [tables.accuracy_table(results, part, level) for part in parts for level in LEVELS]
    coverage, unscored = tables.coverage(results)
    method: list[Block] = [*METHOD, tables.size_table(results), coverage]
    method += [Folded("The sites that no seed evaluated", [unscored]), tables.model_table(results)]
    sections = [
        Section("failures", "Failures", [tables.failure_table(results)]),
        Section("accuracy", "Accuracy", [_bars(results), *accuracy]),
        Section("leak", "What seen sites add", [tables.gap_table(results), tables.permuted_table(results)]),
        Section("differences", "Differences", [tables.difference_table(results), tables.pair_table(results)]),
        Section("transfer", "Other corpora", transfer),
        Section("similarity", "Site similarity", similarity_tables(results)),
        Section("months", "Months", months),
        word_section(runs, results.titles, where),
        size_section(runs, where, plan.focus in HOLDS_OUT_SITES),
        Section("method", "Method", method),
    ]
    facts = [
        f"{corpus['articles']:,} articles",
        counted(corpus["sites"], "site"),
        f"{len(corpus['classes'])} classes",
    ]
    headline, *notes = _headline(results)
    statuses = Counter(results.status.values())
    return Report(
        "Study",
        corpus["name"] + " (synthetic)" * corpus["synthetic"],
        [*facts, f"{plan.seeds} seed{'s' * (plan.seeds > 1)}"],
        headline,
        notes + ["The corpus is synthetic: these results say nothing about real news."] * corpus["synthetic"],
        sections,
        [
            (f"{number} run{'s' * (number > 1)} {status}", _TONES[status])
            for status, number in statuses.items()
        ],
        list(results.cautions.values()),
    )


def _runs(results: Results, part: str) -> list[Run]:
    plan = results.plan
    found = [
        Run(model, plan.words[model], results.predictions(model, plan.focus, part)) for model in plan.learners
    ]
    return [run for run in found if run.seeds]


def _bars(results: Results) -> Bars:
    plan, bars = results.plan, []
    strategies = [own for own in dict.fromkeys(["random", "site", plan.focus]) if own in results.strategies]
    for model in plan.learners:
        for strategy in strategies:
            if not (found := results.accuracy(model, strategy, plan.part)):
                continue
            seeds = results.by_seed(model, strategy, [plan.part]).rename(
                columns=lambda name: name.split("/")[1]
            )
            chance = (
                1 / len(plan.corpus["classes"]) if strategy == FOLDED else seeds["majority_baseline"].mean()
            )
            note = f"{tables.STRATEGIES[strategy][0]}: {results.size(strategy, plan.part, model)}"
            tone = _BAR_TONES.get(strategy, "neutral")
            points = list(seeds[usual_metric([strategy])])
            bars.append(Bar(plan.words[model], note, found.mean, tone, chance, points, found.low, found.high))
    trained = "; ".join(f"{tables.STRATEGIES[own][0]}, {results.size(own, 'train')}" for own in strategies)
    caption = (
        "A bar is the mean over the seeds, the black line its 95% interval, and a dot one seed. The dashed line is "
        "what always answering with the largest class scores. Beside each bar is the size of what a seed scores. "
        f"The training sets are: {trained}."
    )
    return Bars(f"Accuracy on the {tables.PARTS[plan.part]} set.", caption, bars)


def _headline(results: Results) -> list[str]:
    """A sentence on the best model, and some that qualify it."""
    plan = results.plan
    finished = [own for own in plan.learners or plan.models if results.accuracy(own, plan.focus, plan.part)]
    if not finished:
        return [f"No run has finished under the {plan.focus} strategy."]
    # Under site_fold, a model that chooses nothing has no val part.
    chosen_on = "val" if all(results.accuracy(own, plan.focus, "val") for own in finished) else plan.part
    ranked = [
        (found.mean, own) for own in finished if (found := results.accuracy(own, plan.focus, chosen_on))
    ]
    best = max(ranked, key=lambda pair: pair[0])[1]
    accuracy = results.accuracy(best, plan.focus, plan.part)
    assert accuracy
    tested_on = _TESTED_ON.get(plan.focus, tables.STRATEGIES[plan.focus][0]).replace("given", "the given")
    headline = f"On {tested_on}, {plan.words[best]} scores {accuracy.mean:.0%}"
    if plan.focus != "random" and (leaky := results.accuracy(best, "random", plan.part)):
        headline += f"; on a random split, {leaky.mean:.0%}"
    interval = (
        "" if accuracy.low is None else f", with a 95% interval of {accuracy.low:.0%} to {accuracy.high:.0%}"
    )
    metric = usual_metric([plan.focus]).replace("_", " ")
    notes = [f"That is its mean {metric} on the {tables.PARTS[plan.part]} set{interval}."]
    if len(ranked) > 1:
        bias = ", so being picked flatters it a little" * (chosen_on == plan.part)
        notes.append(f"Of {len(ranked)} models, it does best on the {tables.PARTS[chosen_on]} set{bias}.")
    gap = results.difference((best, plan.focus, plan.part), (plan.reference, plan.focus, plan.part))
    if best != plan.reference and gap:
        side, doubt = "above" if gap.mean >= 0 else "below", "" if gap.clear else ", which could be chance"
        notes.append(f"It is {100 * abs(gap.mean):.1f} points {side} {plan.words[plan.reference]}{doubt}.")
    return [f"{headline}.", *notes]
