"""The `study` command."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from lightning_unreliable import launcher
from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.errors import InputError
from lightning_unreliable.parsing import Parser, with_shipped_configs
from lightning_unreliable.report.sections import REPORT
from lightning_unreliable.study.options import StudyOptions
from lightning_unreliable.study.plan import STUDY, StoredCell, StudyPlan, find_study
from lightning_unreliable.study.prepare import prepare_study
from lightning_unreliable.study.results import Results
from lightning_unreliable.study.run import conclude
from lightning_unreliable.study.runner import Runner, RunOptions
from lightning_unreliable.study.single import run_report
from lightning_unreliable.terminal import aligned, printable, some
from lightning_unreliable.tracking import WandbOptions

_ANALYSE = (
    "run nothing, and write the report of a study's folder or a single run's; takes --part and --reference"
)


@launcher.alone()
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
    parser.add_argument("--model.revision", type=str | None, help="its branch, tag or commit on the Hub")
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
    shared = {f"model.{name}": value for name, value in values.model.items() if value}
    options.fit.options = options.fit.options | shared
    study = prepare_study(options, Path(arguments.out).expanduser(), values.wandb)
    plan, cells = study.plan, running.cells(study.plan)
    if arguments.dry_run:
        _say([_cell_list(plan, cells)])
        return

    study.save()
    Runner(study, running).run()
    _say(conclude(plan, arguments.report))
    if any(plan.status(cell) == "failed" for cell in cells):
        sys.exit(1)


def _analyse(parser: Parser, args: Sequence[str]) -> None:
    parser.add_argument("--part", choices=["test", "val"])
    parser.add_argument("--reference")
    arguments = parser.parse_args(args)
    folder = find_study(arguments.analyse)
    if not (folder / STUDY).exists():
        run_report(folder, arguments.part).save(folder)
        print(printable(f"The report is {folder / REPORT}."))
        return
    plan = StudyPlan.read(folder)
    plan = replace(plan, part=arguments.part or plan.part, reference=arguments.reference or plan.reference)
    if plan.reference not in plan.models:
        raise InputError(f"--reference must be one of {some(plan.models, 40)}, not {plan.reference}.")
    results = Results(plan)
    if results.size(plan.focus, "test") and not results.size(plan.focus, plan.part):
        raise InputError(
            f"The {plan.focus} runs of this study have no val part, since its models choose nothing. Leave out "
            "--part, or run the study again with --part val."
        )
    _say(conclude(plan, report=True, analysing=True))


def _cell_list(plan: StudyPlan, cells: Sequence[StoredCell]) -> str:
    """The cells, how far each has come, and why those that cannot run will fail."""
    statuses = [plan.status(cell) for cell in cells]
    rows = [
        [cell.model, cell.strategy, str(cell.seed) + f", fold {cell.fold}" * (cell.fold is not None), status]
        for cell, status in zip(cells, statuses, strict=True)
    ]
    tally = ", ".join(f"{number} {status}" for status, number in Counter(statuses).items())
    refusals = dict.fromkeys(f"{cell.strategy}: {cell.refusal}" for cell in cells if cell.refusal)
    return "\n".join(
        [aligned([["model", "strategy", "seed", "status"], *rows]), "", tally or "no cells", *refusals]
    )


def _say(texts: Iterable[str]) -> None:
    for text in texts:
        print(printable(text), flush=True)


def _filled(kind: Any, values: Any) -> Any:
    return kind(**{field.name: values[field.name] for field in fields(kind)})
