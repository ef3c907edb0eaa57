"""The `split` command."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.cli.reading import add_corpus_arguments
from lightning_unreliable.parsing import Parser
from lightning_unreliable.splits import STRATEGIES, SplitOptions, resolve_options, split_corpus, write_parts
from lightning_unreliable.splits.files import require_unused
from lightning_unreliable.terminal import printable


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder for the parts")
    parser.add_argument("--strategy", choices=list(STRATEGIES), default="site", help="what is held out")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same split")
    parser.add_class_arguments(SplitOptions)
    read_corpus = add_corpus_arguments(parser)
    arguments = parser.parse_args(args)

    out = Path(arguments.out).expanduser()
    options = SplitOptions(
        **{field.name: arguments[field.name] for field in dataclasses.fields(SplitOptions)}
    )
    # Reading can take minutes, so whatever can fail without the corpus fails first.
    resolve_options(arguments.strategy, arguments.seed, options)
    require_unused(out)

    corpus = read_corpus(arguments)
    split = split_corpus(corpus, arguments.strategy, arguments.seed, options)
    write_parts(split, corpus, out)
    told = f"{split.summary()}\n\nWritten to {out}."
    if "test" in split.parts:
        told += (
            f" To train on it:\n  {PROGRAM} fit --config given_split.yaml --data.path {shlex.quote(str(out))}"
        )
    print(printable(told))
