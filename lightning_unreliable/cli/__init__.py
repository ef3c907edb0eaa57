"""The `lightning-unreliable` command: picks a subcommand, and imports only what that one needs."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from lightning_unreliable import __version__
from lightning_unreliable.errors import InputError
from lightning_unreliable.terminal import PROGRAM, printable

# command: (module in this package with a `main(command, args)`, summary)
COMMANDS = {
    "fit": ("lightning", "train a classifier, and score it on sites that it has not seen"),
    "crossval": ("crossval", "score a classifier on every site in turn, beside a tuned baseline"),
    "validate": ("lightning", "score a checkpoint on the validation part of its run"),
    "test": ("lightning", "score a checkpoint on the test part of its run"),
    "predict": ("lightning", "give a verdict for each article and each site"),
    "export": ("export", "save a checkpoint as a folder that plain transformers loads"),
    "split": ("split", "write the parts of a split, with a manifest"),
    "audit": ("audit", "report what a model could cheat on in a corpus"),
    "clean": ("clean", "write a corpus without its junk, copies and shortcuts, with folds and a card"),
    "score": ("score", "score anyone's predictions with intervals over sites, and compare systems"),
    "study": ("study", "run models over strategies and seeds, and compare them"),
    "dashboard": ("dashboard", "create the W&B dashboard of a study whose runs are synced"),
    "cache": ("cache", "show the size of the cache, and prune it"),
}


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _close_stderr() -> None:
    """Frozen objects are not freed at exit, which saves two seconds. Triton would then print a page about leaks."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main(args: Sequence[str] | None = None) -> None:
    """Run one command. Bad input ends in a message on stderr and exit status 2."""
    own_process = args is None
    args = list(sys.argv[1:] if args is None else args)
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Train and evaluate unreliable-news classifiers on sites that they have never seen.",
        epilog=f"Try: {PROGRAM} fit --config site_split.yaml. COMMAND --help lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    command = parser.parse_args(args[:1]).command

    log = logging.getLogger("lightning_unreliable")
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    if not log.handlers:  # a study runs commands within its own
        log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if own_process:  # the imports make a million lasting objects, which every collection would walk
            gc.disable()
            atexit.register(_close_stderr)  # before the libraries register theirs, so that it runs after them
        module = import_module(f"{__name__}.{COMMANDS[command][0]}")
        if own_process:
            gc.freeze()
            gc.enable()
        module.main(command, args[1:])
    except InputError as error:
        parser.exit(2, f"error: {printable(str(error))}\n")
    finally:
        log.removeHandler(handler)
