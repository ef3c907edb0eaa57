"""The `study` command."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from lightning_unreliable.cli import COMMANDS, PROGRAM, within
from lightning_unreliable.cli.parsing import Parser, with_shipped_configs
from lightning_unreliable.errors import InputError
from lightning_unreliable.study import Results
from lightning_unreliable.study.options import StudyOptions
from lightning_unreliable.study.planning import plan_study
from lightning_unreliable.study.runner import Runner, RunOptions, lock
from lightning_unreliable.study.summary import cell_list, summary
from lightning_unreliable.terminal import printable
from lightning_unreliable.tracking import WandbOptions

log = logging.getLogger(__name__)


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("--config", "-c", action="config", help="a file of options, such as study.yaml")
    parser.add_argument("--out", metavar="DIR", help="a new folder, or that of a study to go on with")
    parser.add_argument("--dry-run", "--dry_run", action="store_true", help="list the cells, and run none")
    parser.add_argument("--model.encoder", type=str | None, help="the encoder of every neural model")
    parser.add_class_arguments(StudyOptions)
    parser.add_class_arguments(RunOptions)
    parser.add_class_arguments(WandbOptions, "wandb", skip={"name", "config"})
    arguments = parser.parse_args(with_shipped_configs(args))
    if not arguments.out:
        raise InputError("Give --out a folder for the study.")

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
        results.save(plan.folder)
    print(printable(summary(results)))
    if failed:
        sys.exit(1)


def _filled(kind: Any, values: Any) -> Any:
    return kind(**{field.name: values[field.name] for field in fields(kind)})
