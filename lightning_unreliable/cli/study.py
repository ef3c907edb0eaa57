"""The `study` command."""

import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from lightning_unreliable.cli import COMMANDS, PROGRAM, within
from lightning_unreliable.errors import InputError
from lightning_unreliable.parsing import Parser, with_shipped_configs
from lightning_unreliable.study.options import StudyOptions
from lightning_unreliable.study.page import study_report
from lightning_unreliable.study.plan import STUDY, Plan
from lightning_unreliable.study.planning import plan_study
from lightning_unreliable.study.results import RESULTS, Results
from lightning_unreliable.study.runner import Runner, RunOptions, lock
from lightning_unreliable.study.sections import REPORT
from lightning_unreliable.study.single import run_report
from lightning_unreliable.study.summary import cell_list, summary
from lightning_unreliable.study.upload import publish
from lightning_unreliable.terminal import printable, some
from lightning_unreliable.tracking import WandbOptions

_ANALYSE = (
    "run nothing, and write the report of a study's folder or a single run's; takes --part and --reference"
)


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("--analyse", metavar="FOLDER", help=_ANALYSE)
    if any(arg.partition("=")[0] == "--analyse" for arg in args) and not {"-h", "--help"} & set(args):
        _analyse(parser, args)
        return
    parser.add_argument("--config", "-c", action="config", help="a file of options, such as study.yaml")
    parser.add_argument("--out", metavar="DIR", help="a new folder, or that of a study to go on with")
    parser.add_argument("--dry-run", "--dry_run", action="store_true", help="list the cells, and run none")
    parser.add_argument("--report", type=bool, default=True, help="false writes the Parquet files alone")
    parser.add_argument("--model.encoder", type=str | None, help="the encoder of every neural model")
    parser.add_class_arguments(StudyOptions)
    parser.add_class_arguments(RunOptions)
    parser.add_class_arguments(WandbOptions, "wandb", skip={"name", "config"})
    arguments = parser.parse_args(with_shipped_configs(args))
    if not arguments.out or arguments.analyse:
        raise InputError(
            "Give --out a folder for the study, or --analyse, on the command line, one to report on."
        )

    values = parser.instantiate(arguments)
    options, running = _filled(StudyOptions, values), _filled(RunOptions, values)
    if values.model.encoder:
        options.fit.options = options.fit.options | {"model.encoder": values.model.encoder}
    study = plan_study(options, Path(arguments.out).expanduser(), values.wandb, within)
    plan = study.plan
    if arguments.dry_run:
        print(printable(cell_list(plan, running.cells(plan))))
        return

    study.save()
    failed = Runner(study, running, within).run()
    with lock(plan, "report"):
        results = Results(plan)
        # Of several shards, the one that ends last writes the report.
        _conclude(results, report=arguments.report and not results.waiting, upload=True)
    if failed:
        sys.exit(1)


def _analyse(parser: Parser, args: Sequence[str]) -> None:
    parser.add_argument("--part", choices=["test", "val"])
    parser.add_argument("--reference")
    arguments = parser.parse_args(args)
    folder = Path(arguments.analyse).expanduser()
    if not (folder / STUDY).exists():
        run_report(folder, arguments.part).save(folder)
        print(printable(f"The report is {folder / REPORT}."))
        return
    plan = Plan.read(folder)
    plan = replace(plan, part=arguments.part or plan.part, reference=arguments.reference or plan.reference)
    if plan.reference not in plan.models:
        raise InputError(f"--reference must be one of {some(plan.models, 40)}, not {plan.reference}.")
    with lock(plan, "report"):
        _conclude(Results(plan), report=True, upload=False)


def _conclude(results: Results, report: bool, upload: bool) -> None:
    folder = results.plan.folder
    results.save(folder)
    print(printable(f"{summary(results)}\n\nEach run's metrics are in {folder / RESULTS}."), flush=True)
    if report:
        (written := study_report(results)).save(folder)
        print(printable(f"The report is {folder / REPORT}, with tables/ and figures/ beside it."), flush=True)
        if upload and (where := publish(results, written)):
            print(printable(where))


def _filled(kind: Any, values: Any) -> Any:
    return kind(**{field.name: values[field.name] for field in fields(kind)})
