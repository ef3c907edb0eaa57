"""The tables that compare a study's runs."""

from collections import defaultdict

import pandas as pd

from lightning_unreliable.analysis import ROUGH_BELOW_SITES
from lightning_unreliable.analysis.seeds import Estimate
from lightning_unreliable.report.tables import Table, Value
from lightning_unreliable.study.results import LEVELS, Level, Results
from lightning_unreliable.terminal import some

MEANS = "Percent, as mean (standard deviation) over the seeds, with the 95% interval of the mean."
DIFFERENCES = "Points, paired by seed, as mean (standard deviation), with the 95% interval of the mean."
_LEVELS = {"article": "by article", "site": "by site vote"}
_BASELINES = {
    "article": (
        "site lookup",
        "site_lookup_baseline",
        "Site lookup gives a site its usual label in training.",
    ),
    "site": ("site majority", "site_majority_baseline", "Site majority gives all sites the commonest label."),
}


def value(estimate: Estimate | None, difference: bool = False, seeds: int = 0) -> Value | str:
    """An estimate in percent. It says so if it has fewer than `seeds` seeds, or too few sites.

    >>> str(value(Estimate(0.042, 0.03, -0.0001, 0.09, seeds=3, sites=40), difference=True, seeds=5))
    '+4.2 (3.0) [0.0, 9.0], 3 of 5 seeds'
    """
    if estimate is None:
        return "-"
    text = f"{100 * estimate.mean:{'+' * difference}z.1f}"
    text += "" if estimate.sd is None else f" ({100 * estimate.sd:.1f})"
    notes, clear = [], False
    if estimate.low is not None and estimate.high is not None:
        notes.append(f"[{100 * estimate.low:z.1f}, {100 * estimate.high:z.1f}]")
        notes += ["rough"] * (estimate.sites < ROUGH_BELOW_SITES)
        clear = difference and (estimate.low > 0 or estimate.high < 0)
    notes += [f"{estimate.seeds} of {seeds} seeds"] * (estimate.seeds < seeds)
    return Value(text, ", ".join(notes), clear)


def spread(by_seed: pd.Series) -> Value | str:
    """The mean and standard deviation alone."""
    if not (seeds := int(by_seed.count())):
        return "-"
    return value(Estimate(by_seed.mean(), by_seed.std() if seeds > 1 else None, None, None, seeds, 0))


def accuracy_table(results: Results, part: str, level: Level) -> Table:
    """The paper's Table 6."""
    plan, rows = results.plan, []
    for model in plan.models:
        cells = [accuracy_cell(results, model, strategy, part, level) for strategy in plan.strategies]
        rows.append([model, *cells])
    label, metric, meaning = _BASELINES[level]
    rows.append([label, *(spread(results.metric(own, f"{part}/{metric}")) for own in plan.strategies)])
    if not any(isinstance(cell, Value) for row in rows for cell in row):
        rows = []
    title = f"Accuracy on {part}, {_LEVELS[level]}."
    return Table(
        f"accuracy-{part}-{level}",
        title,
        f"As the paper's Table 6. {MEANS} {meaning}",
        ["model", *plan.strategies],
        rows,
    )


def accuracy_cell(results: Results, model: str, strategy: str, part: str, level: Level) -> Value | str:
    planned = [status for c, status in results.status.items() if (c.model, c.strategy) == (model, strategy)]
    if estimate := results.accuracy(model, strategy, part, level):
        return value(estimate, seeds=len(planned))
    return "failed" if "failed" in planned else "to do" if set(planned) - {"done"} else "-"


def difference_table(results: Results) -> Table:
    """Each model against the reference, under each strategy."""
    plan = results.plan
    title = f"Each model less {plan.reference}, on {plan.part}."
    return _differences(results, "differences", title, to_reference=True)


def pair_table(results: Results) -> Table:
    """The other models against each other, under the strategy in focus."""
    title = f"The other models against each other, on {results.plan.part}."
    return _differences(results, "differences-between-models", title, to_reference=False)


def _differences(results: Results, name: str, title: str, to_reference: bool) -> Table:
    plan, frame, rows = results.plan, results.differences, []
    frame = frame[(frame["reference"] == plan.reference) == to_reference].astype(object)
    found: dict[tuple[str, str, str], dict[str, Estimate]] = defaultdict(dict)
    for row in frame.where(frame.notna(), None).to_dict("records"):
        estimate = Estimate(*(row[key] for key in Estimate.__annotations__))
        found[row["strategy"], row["model"], row["reference"]][row["level"]] = estimate
    for strategy, model, reference in sorted(found, key=lambda key: plan.strategies.index(key[0])):
        cells = [value(found[strategy, model, reference].get(level), True, plan.seeds) for level in LEVELS]
        rows.append([strategy, model if to_reference else f"{model} less {reference}", *cells])
    return Table(name, title, DIFFERENCES, ["strategy", "model", *_LEVELS.values()], rows, labels=2)


def failure_table(results: Results) -> Table:
    cells = defaultdict(list)
    for cell, status in results.status.items():
        if status == "failed":
            cells[results.plan.error(cell) or ""].append(f"{cell.model}/{cell.strategy}/{cell.seed}")
    rows = [[some(own, 5), error] for error, own in cells.items()]
    return Table(
        "failures", "Failed cells.", "Run the study again to retry.", ["cells", "error"], rows, labels=2
    )


def gap_table(results: Results) -> Table:
    """The paper's gap between two splits, and the gap of one model, which has one training set."""
    plan, rows = results.plan, []
    if plan.focus in ("site", "site_time"):
        for model in plan.learners:
            unseen = (model, plan.focus, plan.part)
            gaps = [
                results.difference(seen, unseen)
                for seen in ((model, "random", plan.part), (model, plan.focus, "seen"))
            ]
            if any(gaps):
                rows.append([model, *(value(gap, True, plan.seeds) for gap in gaps)])
    caption = (
        f"{DIFFERENCES} The random split also has more articles to train on. The last column has no such "
        "advantage: it scores one model on new articles of its training sites."
    )
    heading = ["model", f"random less {plan.focus}", f"seen less {plan.part}"]
    return Table("gap", "Accuracy on seen sites less that on unseen ones.", caption, heading, rows)


def permuted_table(results: Results) -> Table:
    """The paper's Table 7."""
    plan, rows = results.plan, []
    for model in plan.models:
        if results.cells(model, "random_label"):
            cells = [
                accuracy_cell(results, model, own, plan.part, "article") for own in ("random", "random_label")
            ]
            drop = results.difference((model, "random", plan.part), (model, "random_label", plan.part))
            rows.append([model, *cells, value(drop, True, plan.seeds)])
    caption = (
        f"As the paper's Table 7. {MEANS} Permuted labels mean nothing, so what a model scores on them comes "
        "from telling sites apart."
    )
    heading = ["model", "gold labels", "permuted labels", "difference"]
    return Table("permuted-labels", f"Gold against permuted labels, on {plan.part}.", caption, heading, rows)


def transfer_table(results: Results, name: str) -> Table:
    plan, corpus, rows = results.plan, results.plan.transfer[name], []
    for model in plan.models:
        runs = results.runs[(results.runs["model"] == model) & (results.runs["strategy"] == plan.focus)]
        for part, sites in ((f"transfer/{name}/unseen", "not in training"), (f"transfer/{name}", "all")):
            if accuracy := results.accuracy(model, plan.focus, part):
                vote = results.accuracy(model, plan.focus, part, "site")
                plain = [spread(runs[f"{part}/{metric}"]) for metric in ("majority_baseline", "macro_f1")]
                rows.append([model, sites, value(accuracy, seeds=plan.seeds), *plain, value(vote)])
    caption = f"{MEANS} The corpus is scored whole, without balancing, by the runs of the {plan.focus} split."
    if unmatched := [label for label in corpus["classes"] if label not in plan.corpus["classes"]]:
        caption += f" Its articles of other classes ({some(unmatched)}) are left out."
    if unknown := sum(None in marks for marks in results.transfer_marks(name).values()):
        caption += (
            f" For lack of a domain, {unknown:,} of its sites could be training sites under another name. "
            "They count as not in training."
        )
    heading = ["model", "sites", "accuracy", "majority baseline", "macro-F1", "site vote"]
    return Table(
        f"transfer-{name}", f"Transfer to {name} ({corpus['name']}).", caption, heading, rows, labels=2
    )


def transfer_sites(results: Results, name: str) -> Table:
    rows = []
    for site, marks in results.transfer_marks(name).items():
        seen = marks.count(True)
        rows.append(
            [site, f"in {seen} of {len(marks)} seeds" if seen else "unknown" if None in marks else "no"]
        )
    rows.sort(key=lambda row: not row[1].startswith("in"))
    caption = "Sites are matched by name and by domain."
    return Table(f"transfer-{name}-sites", f"The sites of {name}.", caption, ["site", "in training"], rows, 2)


def coverage(results: Results) -> tuple[str, Table]:
    """How many sites the seeds evaluated between them, and a list of the others."""
    plan = results.plan
    tallies = [
        own
        for model in plan.models
        if (own := results.tally(model, plan.focus, plan.part, "site")) is not None
    ]
    sentence, rows = "", []
    if tallies:
        seeds, sizes = (
            pd.concat(tallies).groupby("site")["seed"].nunique(),
            results.titles["site"].to_pandas().value_counts(),
        )
        others = sizes.drop(seeds.index).sort_index()
        rows = [[site, Value(f"{size:,}")] for site, size in others.items()]
        sentence = (
            f"Under the {plan.focus} strategy, {plan.part} held {len(seeds):,} of the {len(sizes):,} sites in some "
            f"seed, and {(seeds > 1).sum():,} of them in several."
        )
        sentence += f" The results say nothing about the other {len(others):,}." * bool(rows)
    title = f"The sites that no seed had in {plan.part}."
    return sentence, Table("sites-not-evaluated", title, "", ["site", "articles"], rows)


def model_table(results: Results) -> Table:
    rows = []
    for name, model in results.plan.models.items():
        listed = ", ".join(f"{key} {own}" for key, own in model["options"].items() if own is not None)
        rows.append([name, model["kind"], listed])
    return Table(
        "models",
        "The models.",
        "A neural run's config.yaml has all its options.",
        ["model", "kind", "options"],
        rows,
        3,
    )


def run_table(results: Results) -> Table:
    metrics = ["val/accuracy", "test/accuracy", "test/site_accuracy"]
    rows = [
        [
            model,
            strategy,
            status,
            Value(str(seed)),
            *("-" if pd.isna(own) else Value(f"{100 * own:.1f}") for own in scores),
        ]
        for model, strategy, status, seed, *scores in results.runs.reindex(
            columns=["model", "strategy", "status", "seed", *metrics]
        ).itertuples(index=False)
    ]
    return Table("runs", "Every run.", "Percent.", ["model", "strategy", "status", "seed", *metrics], rows, 3)
