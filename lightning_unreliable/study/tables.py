"""The tables that compare a study's runs. Their captions can stand in a paper, without the report around them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations

import pandas as pd

from lightning_unreliable.analysis import Estimate
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.report.tables import Table, Value, value
from lightning_unreliable.splits import HOLDS_OUT_SITES
from lightning_unreliable.study.results import LEVELS, Results
from lightning_unreliable.terminal import counted, some

# strategy: (its heading, how it parts the articles)
STRATEGIES = {
    "random": ("random split", "articles are dealt at random, so evaluation sites are also training sites"),
    "time": ("later days", "evaluation articles are newer than training articles"),
    "site": ("unseen sites", "no evaluation site is a training site"),
    "site_fold": (
        "site folds",
        "cross-validation over sites, scored by balanced accuracy on the pooled folds",
    ),
    "site_time": ("unseen, later", "evaluation articles are of other sites and newer"),
    "random_label": ("permuted labels", "a random split after the sites' labels were shuffled"),
    "given": ("given split", "the parts that came with the corpus"),
}
PARTS = {"val": "validation", "test": "test"}
_LEVELS = {"article": "by article", "site": "by site vote"}
_VOTE = "A site's vote is the class predicted for most of its articles."


def accuracy_table(results: Results, part: str, level: str) -> Table:
    """The paper's Table 6."""
    plan = results.plan
    rows = [
        [plan.words[model], *(_accuracy(results, model, own, part, level) for own in plan.strategies)]
        for model in plan.models
    ]
    if level == "article":
        baseline = ["site lookup", *(_site_lookup(results, own, part) for own in plan.strategies)]
        meaning = "Site lookup answers with the usual label of the article's site in training."
    else:
        baseline = ["site majority", *(_site_majority(results, own, part) for own in plan.strategies)]
        meaning = f"{_VOTE} Site majority gives every site the commonest label."
    return Table(
        f"accuracy-{part}-{level}",
        f"Accuracy {_LEVELS[level]} on the {PARTS[part]} set of {plan.corpus['name']}.",
        f"{_statistics(results)} {_explained(results, plan.strategies)} {meaning}",
        ["model", *(STRATEGIES[own][0] for own in plan.strategies)],
        [*rows, baseline] if any(isinstance(cell, Value) for row in rows for cell in row) else [],
    )


def difference_table(results: Results) -> Table:
    """Each model against the reference, under each strategy."""
    plan = results.plan
    rows = [
        [STRATEGIES[strategy][0], plan.words[model], *cells]
        for strategy in plan.strategies
        for model in plan.models
        if model != plan.reference and (cells := _differences(results, model, plan.reference, strategy))
    ]
    title = f"Difference in accuracy from {plan.words[plan.reference]}, on the {PARTS[plan.part]} set."
    caption = " ".join(
        filter(None, [_statistics(results, paired=True), _explained(results, results.cautions), _VOTE])
    )
    return Table("differences", title, caption, ["split", "model", *_LEVELS.values()], rows, labels=2)


def pair_table(results: Results) -> Table:
    """The other models against each other, under the strategy in focus."""
    plan = results.plan
    rows = [
        [plan.words[later], plan.words[earlier], *cells]
        for earlier, later in combinations([name for name in plan.learners if name != plan.reference], 2)
        if (cells := _differences(results, later, earlier, plan.focus))
    ]
    title = f"Differences in accuracy between the other models, on the {PARTS[plan.part]} set."
    caption = f"{_statistics(results, paired=True)} {_explained(results, [plan.focus])} {_VOTE}"
    return Table("differences-between-models", title, caption, ["model", "minus", *_LEVELS.values()], rows, 2)


def gap_table(results: Results) -> Table:
    """The paper's gap between two splits, and the gap of one model, which has one training set."""
    plan, rows = results.plan, []
    for model in plan.learners if plan.focus in HOLDS_OUT_SITES else ():
        leaky = (model, "random", plan.part), (model, plan.focus, "seen")
        if any(gaps := [results.difference(own, (model, plan.focus, plan.part)) for own in leaky]):
            rows.append([plan.words[model], *(value(gap, True, plan.seeds) for gap in gaps)])
    caption = (
        f"{_statistics(results, paired=True)} The first column compares two models with different training sets. "
        "The second scores one model on new articles of its training sites, and on unseen sites."
    )
    heading = ["model", "random split minus unseen sites", "seen sites minus unseen sites"]
    return Table(
        "gap",
        f"How much accuracy comes from having seen a site, on the {PARTS[plan.part]} set.",
        caption,
        heading,
        rows,
    )


def permuted_table(results: Results) -> Table:
    """The paper's Table 7."""
    plan, rows = results.plan, []
    for model in (model for model in plan.models if results.cells(model, "random_label")):
        cells = [_accuracy(results, model, own, plan.part, "article") for own in ("random", "random_label")]
        drop = results.difference((model, "random", plan.part), (model, "random_label", plan.part))
        rows.append([plan.words[model], *cells, value(drop, True, plan.seeds)])
    caption = (
        f"{_statistics(results)} Both use a random split. Labels that are shuffled between sites mean nothing, so "
        "what a model scores on them above chance comes from telling sites apart."
    )
    title = f"Accuracy with true and with permuted labels, on the {PARTS[plan.part]} set."
    return Table(
        "permuted-labels", title, caption, ["model", "true labels", "permuted labels", "difference"], rows
    )


def transfer_table(results: Results, name: str) -> Table:
    plan, corpus, rows = results.plan, results.plan.transfer[name], []
    for model in plan.models:
        for part, sites in ((f"transfer/{name}/unseen", "not in training"), (f"transfer/{name}", "all")):
            metrics = ("accuracy", "balanced_accuracy", "macro_f1", "site_accuracy")
            if any(found := [results.accuracy(model, plan.focus, part, metric) for metric in metrics]):
                majority = _spread(results.by_seed(model, plan.focus, [part])[f"{part}/majority_baseline"])
                cells = [value(own, seeds=plan.seeds) for own in found]
                rows.append([plan.words[model], sites, cells[0], majority, *cells[1:]])
    caption = f"{_statistics(results)} Every article is scored, without balancing the classes."
    if unmatched := [label for label in corpus["classes"] if label not in plan.corpus["classes"]]:
        caption += f" Its articles of other classes ({some(unmatched)}) are left out."
    if unknown := sum(None in marks for marks in results.transfer_marks(name).values()):
        caption += (
            f" For lack of a domain, {unknown:,} of its sites could be training sites under another name. "
            "They count as not in training."
        )
    heading = ["model", "sites", "accuracy", "majority class", "balanced accuracy", "macro-F1", "site vote"]
    title = f"Transfer from {plan.corpus['name']} to {corpus['name']}."
    return Table(f"transfer-{name}", title, caption, heading, rows, labels=2)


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


def size_table(results: Results) -> Table:
    parts, rows = ("train", "val", "test", "seen"), []
    for strategy in results.strategies:
        sizes = [results.size(strategy, part) for part in parts]
        cells = [
            Value(f"{own.articles:,}", f"of {counted(own.sites, 'site')}" * bool(own.sites)) if own else "-"
            for own in sizes
        ]
        rows.append([STRATEGIES[strategy][0], *cells])
    caption = "Means over the seeds. Seen articles are kept back from the training sites."
    caption += " With site folds, the test sets of all folds count together." * (FOLDED in results.strategies)
    heading = ["split", "training", "validation", "test", "seen"]
    return Table(
        "part-sizes", f"The articles in each part of {results.plan.corpus['name']}.", caption, heading, rows
    )


def coverage(results: Results) -> tuple[str, Table]:
    """How many sites the seeds evaluated between them, and a list of the others."""
    plan = results.plan
    manifests = (own for cell, own in results.manifests.items() if cell.strategy == plan.focus)
    scored = {site for own in manifests for site in own["parts"].get(plan.part, {}).get("sites", ())}
    sizes = results.titles["site"].to_pandas().value_counts().sort_index()
    rows = [[site, Value(f"{size:,}")] for site, size in sizes.items() if scored and site not in scored]
    sentence = f"The seeds of the {plan.focus} strategy evaluate {len(scored):,} of the {len(sizes):,} sites."
    sentence += f" The results say nothing about the other {len(rows):,}." * bool(rows)
    title = f"The sites that were in no seed's {PARTS[plan.part]} set."
    return sentence * bool(scored), Table("sites-not-evaluated", title, "", ["site", "articles"], rows)


def model_table(results: Results) -> Table:
    rows = []
    for name, model in results.plan.models.items():
        listed = ", ".join(f"{key} {own}" for key, own in model["options"].items() if own is not None)
        rows.append([results.plan.words[name], name, listed])
    return Table("models", "The models and their options.", "", ["model", "name", "options"], rows, 3)


def failure_table(results: Results) -> Table:
    cells = defaultdict(list)
    for cell, error in results.failures.items():
        cells[error].append("/".join(str(own) for own in (cell.model, *cell.draw) if own is not None))
    rows = [[some(own, 5), error] for error, own in cells.items()]
    return Table(
        "failures", "Failed runs.", "Run the study again to retry.", ["runs", "error"], rows, labels=2
    )


def summary(results: Results) -> str:
    """For the terminal. It has the chosen part alone, so that choosing on val shows nothing of test."""
    plan = results.plan
    tables = [*(accuracy_table(results, plan.part, level) for level in LEVELS), difference_table(results)]
    blocks = [table.text() for table in tables if table]
    blocks += [_statistics(results)] * bool(blocks)
    blocks += results.cautions.values()
    blocks += [f"FAILED: {cells}. {error}" for cells, error in failure_table(results).rows]
    if waiting := results.waiting:
        blocks.append(
            f"{waiting} of {len(plan.cells)} runs have not finished, and are not in these tables. "
            "Unless another shard is running them, run the study again to finish them."
        )
    if plan.corpus["synthetic"]:
        blocks.append("The demo corpus is synthetic: these results say nothing about real news.")
    return "\n\n".join(blocks)


def _statistics(results: Results, paired: bool = False) -> str:
    unit, seeds = "Percentage points, on the same seeds" if paired else "Percent", results.plan.seeds
    mean = f"the mean (standard deviation) of {seeds} seeds" if seeds > 1 else "one seed"
    return f"{unit}: {mean}, with a 95% interval over sites."


def _explained(results: Results, strategies: Iterable[str]) -> str:
    return " ".join(
        f"{STRATEGIES[own][0].capitalize()}: {STRATEGIES[own][1]}."
        + " It uses so little of the corpus that its scores say little." * (own in results.cautions)
        for own in strategies
    )


def _accuracy(results: Results, model: str, strategy: str, part: str, level: str) -> Value | str:
    planned = {
        c: status for c, status in results.status.items() if (c.model, c.strategy) == (model, strategy)
    }
    if estimate := results.accuracy(model, strategy, part, LEVELS[level]):
        return value(estimate, seeds=len({cell.seed for cell in planned}))
    return "failed" if "failed" in planned.values() else "to do" if {*planned.values()} - {"done"} else "-"


def _differences(results: Results, model: str, other: str, strategy: str) -> list[Value | str]:
    places = [(own, strategy, results.plan.part) for own in (model, other)]
    found = [results.difference(places[0], places[1], metric) for metric in LEVELS.values()]
    return [value(own, True, results.plan.seeds) for own in found] if any(found) else []


def _site_lookup(results: Results, strategy: str, part: str) -> Value | str:
    """A run stores it as plain accuracy, which cannot stand beside the folds' balanced accuracy."""
    runs = results.runs[results.runs["strategy"].eq(strategy) & (strategy != FOLDED)]
    name = f"{part}/site_lookup_baseline"
    return _spread(runs.reindex(columns=["seed", name]).groupby("seed")[name].first())


def _site_majority(results: Results, strategy: str, part: str) -> Value | str:
    found = (
        results.by_seed(own, strategy, [part]).get(f"{part}/site_majority_baseline") for own in results.models
    )
    return next((_spread(own) for own in found if own is not None), "-")


def _spread(by_seed: pd.Series) -> Value | str:
    """The mean and standard deviation alone."""
    if not (seeds := int(by_seed.count())):
        return "-"
    return value(Estimate(by_seed.mean(), by_seed.std() if seeds > 1 else None, None, None, seeds, 0))
