"""The `crossval` command."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields

from lightning_unreliable import runs  # noqa: F401  (what a command imports at once, the collector skips)
from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.crossval import CrossvalOptions, FoldsFailed, run_crossval
from lightning_unreliable.parsing import Parser
from lightning_unreliable.terminal import printable


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(
        prog=f"{PROGRAM} {command}",
        usage="%(prog)s --config robust.yaml --data.path PATH --out DIR [OPTION ...]",
        description=f"{COMMANDS[command][1].capitalize()}. It takes every config and option of fit: see fit --help.",
    )
    parser.add_class_arguments(CrossvalOptions)
    if {"-h", "--help"} & set(args):
        parser.parse_args(["--help"])
    sorter = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for field in fields(CrossvalOptions):
        sorter.add_argument(f"--{field.name}", default=argparse.SUPPRESS)
    own, of_fit = sorter.parse_known_args(args)
    options = parser.parse_args([f"--{name}={value}" for name, value in vars(own).items()])
    try:
        print(printable(f"\n{run_crossval(of_fit, CrossvalOptions(**options.as_dict()))}"))
    except FoldsFailed as error:
        sys.exit(printable(f"error: {error}"))
