"""The `cache` command."""

from collections.abc import Sequence
from math import inf

from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.errors import InputError
from lightning_unreliable.parsing import Parser
from lightning_unreliable.pruning import KINDS, Entry, entries, prune
from lightning_unreliable.storage import cache_root
from lightning_unreliable.terminal import aligned, printable


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("--keep_days", type=float, help="delete what has not been used for this many days")
    parser.add_argument("--keep_gb", type=float, help="delete the longest unused until this many GB are left")
    parser.add_argument("--clear", action="store_true", help="delete all that no running job uses")
    options = parser.parse_args(args)
    days, gigabytes = (inf if limit is None else limit for limit in (options.keep_days, options.keep_gb))
    if not (days >= 0 and gigabytes >= 0):
        raise InputError("--keep_days and --keep_gb must be 0 or more.")

    if is_pruning := options.clear or min(days, gigabytes) < inf:
        deleted, spared = prune(days, -1 if options.clear else gigabytes * 1e9)
        print(f"Deleted {_megabytes(deleted)} MB.")
        if spared:
            print(f"Kept {_megabytes(spared)} MB that a running job may need. Prune again when it has ended.")

    present = entries()
    groups = {words: [entry for entry in present if entry.kind == kind] for kind, words in KINDS.items()}
    groups = {words: own for words, own in groups.items() if own} | {"all": present}
    rows = [[words, f"{len(own):,}", _megabytes(own)] for words, own in groups.items()]
    print(printable(f"The cache is {cache_root()}"), aligned([["holds", "entries", "MB"], *rows]), sep="\n")
    if present and not is_pruning:
        print("To prune it, add --keep_days 30, --keep_gb 10 or --clear.")


def _megabytes(own: Sequence[Entry]) -> str:
    return f"{sum(entry.size for entry in own) / 1e6:,.1f}"
