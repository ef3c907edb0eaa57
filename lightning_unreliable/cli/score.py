"""The `score` command."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.corpus import ReadOptions
from lightning_unreliable.parsing import Parser
from lightning_unreliable.report.sections import REPORT
from lightning_unreliable.scoring import ScoreOptions, score_systems
from lightning_unreliable.terminal import printable


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument(
        "systems",
        nargs="+",
        metavar="SYSTEM",
        help="a table of predictions, or the folder of a run or of crossval",
    )
    parser.add_argument("--out", metavar="DIR", help="a new or empty folder for the report and the tables")
    parser.add_class_arguments(ScoreOptions)
    parser.add_class_arguments(ReadOptions, "data")
    parser.add_argument(
        "--data.path", type=str | list[str] | None, help="the corpus, unless the tables have their own labels"
    )
    arguments = parser.parse_args(args)

    corpus = arguments.pop("data.path")
    options = {field.name: arguments[field.name] for field in dataclasses.fields(ScoreOptions)}
    print(score_systems(arguments.systems, corpus, arguments.out, **options, **arguments.data.as_dict()))
    if arguments.out:
        print(printable(f"\nThe report is {Path(arguments.out) / REPORT}, and its numbers are beside it."))
