"""The `clean` command."""

import dataclasses
from collections.abc import Sequence

from lightning_unreliable.audit.commands import command_line
from lightning_unreliable.cleaning import CleanOptions, clean_corpus
from lightning_unreliable.cleaning.result import CARD, CHANGED
from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.cli.reading import add_corpus_arguments
from lightning_unreliable.parsing import Parser
from lightning_unreliable.terminal import printable, short_path


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder for the corpus")
    parser.add_class_arguments(CleanOptions)
    add_corpus_arguments(parser)
    arguments = parser.parse_args(args)

    paths, reading = arguments.path, vars(parser.instantiate(arguments).data)
    options = CleanOptions(
        **{field.name: arguments[field.name] for field in dataclasses.fields(CleanOptions)}
    )
    cleaned = clean_corpus(paths if len(paths) > 1 else paths[0], arguments.out, options, **reading)
    out = short_path(cleaned.folder)
    told = f"\nWritten to {out}. {CHANGED} lists every change, and {CARD} the limits that remain."
    if options.text and not cleaned.no_folds:
        crossval = command_line(
            "crossval", "--config", "robust.yaml", "--data.path", out, "--out", "crossval"
        )
        told += f" To train on it:\n  {crossval}"
    print(cleaned, printable(told), sep="\n")
