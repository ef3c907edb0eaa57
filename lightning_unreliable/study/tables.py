"""The tables that compare a study's runs."""

from collections import defaultdict

from lightning_unreliable.analysis import ROUGH_BELOW_SITES
from lightning_unreliable.analysis.seeds import Estimate
from lightning_unreliable.report.tables import Table, Value
from lightning_unreliable.study.results import LEVELS, Level, Results
from lightning_unreliable.terminal import some

MEANS = "Percent, as mean (standard deviation) over the seeds, with the 95% interval of the mean."
DIFFERENCES = "Points, paired by seed, as mean (standard deviation), with the 95% interval of the mean."
_LEVELS = {"article": "by article", "site": "by site vote"}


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


def accuracy_table(results: Results, part: str, level: Level) -> Table:
    """The paper's Table 6."""
    plan, rows = results.plan, []
    for model in plan.models:
        cells = [accuracy_cell(results, model, strategy, part, level) for strategy in plan.strategies]
        rows.append([model, *cells])
    if not any(isinstance(cell, Value) for row in rows for cell in row):
        rows = []
    title = f"Accuracy on {part}, {_LEVELS[level]}."
    return Table(f"accuracy-{part}-{level}", title, MEANS, ["model", *plan.strategies], rows)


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
