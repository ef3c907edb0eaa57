"""A study in the terminal."""

from collections import Counter
from collections.abc import Sequence

from lightning_unreliable.study.plan import Cell, Plan
from lightning_unreliable.study.results import Results
from lightning_unreliable.study.tables import accuracy_table, difference_table, failure_table
from lightning_unreliable.terminal import aligned


def cell_list(plan: Plan, cells: Sequence[Cell]) -> str:
    """The cells, how far each has come, and why those that cannot run will fail."""
    statuses = [plan.status(cell) for cell in cells]
    rows = [[c.model, c.strategy, str(c.seed), status] for c, status in zip(cells, statuses, strict=True)]
    tally = ", ".join(f"{number} {status}" for status, number in Counter(statuses).items())
    refusals = dict.fromkeys(f"{cell.strategy}: {cell.refusal}" for cell in cells if cell.refusal)
    return "\n".join(
        [aligned([["model", "strategy", "seed", "status"], *rows]), "", tally or "no cells", *refusals]
    )


def summary(results: Results) -> str:
    """Accuracy and differences on the chosen part alone, so that choosing on val shows nothing of test."""
    plan = results.plan
    tables = [accuracy_table(results, plan.part, "article"), accuracy_table(results, plan.part, "site")]
    blocks = [table.text() for table in [*tables, difference_table(results)] if table]
    blocks += [f"FAILED: {cells}. {error}" for cells, error in failure_table(results).rows]
    if waiting := results.waiting:
        blocks.append(
            f"{waiting} of {len(plan.cells)} cells have not finished, and are not in these tables. "
            "The shard that ends last writes the report."
        )
    if plan.corpus["synthetic"]:
        blocks.append("The demo corpus is synthetic: these results say nothing about real news.")
    return "\n\n".join(blocks)
