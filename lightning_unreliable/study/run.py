"""A whole study as one call."""

import logging
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from lightning_unreliable import launcher
from lightning_unreliable.report.sections import REPORT
from lightning_unreliable.study.options import StudyOptions
from lightning_unreliable.study.page import study_report
from lightning_unreliable.study.plan import StudyPlan
from lightning_unreliable.study.prepare import prepare_study
from lightning_unreliable.study.results import RESULTS, Results
from lightning_unreliable.study.runner import Runner, RunOptions
from lightning_unreliable.study.tables import summary
from lightning_unreliable.study.upload import publish
from lightning_unreliable.tracking import WandbOptions

log = logging.getLogger(__name__)


def run_study(
    options: StudyOptions,
    out: str | PathLike,
    running: RunOptions | None = None,
    wandb: WandbOptions | None = None,
    report: bool = True,
) -> Results:
    """Run the cells that `out` does not hold yet, and write the results and the report there.

    `options.data.path` can also be a DataFrame. A cell that fails does not stop the others: see `Results.failures`.
    """
    with launcher.alone():
        study = prepare_study(options, Path(out).expanduser(), wandb or WandbOptions())
        study.save()
        Runner(study, running or RunOptions()).run()
        for text in conclude(study.plan, report):
            log.info("%s", text)
    return Results(study.plan)


def conclude(plan: StudyPlan, report: bool, analysing: bool = False) -> Iterator[str]:
    """Write the results, and yield what there is to say. Of several shards, the last to end writes the report."""
    with plan.lock("report"):
        results, folder = Results(plan), plan.folder
        results.save(folder)
        yield f"{summary(results)}\n\nEach run's metrics are in {folder / RESULTS}."
        if report and (analysing or not results.waiting):
            (written := study_report(results)).save(folder)
            yield f"The report is {folder / REPORT}, with tables/ and figures/ beside it."
            if not analysing and (where := publish(results, written, folder)):
                yield where
