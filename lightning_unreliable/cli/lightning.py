"""The commands fit, validate, test and predict."""

from lightning_unreliable.cli import COMMANDS
from lightning_unreliable.runs import run


def main(command: str, args: list[str]) -> None:
    run(command, args, f"{COMMANDS[command][1].capitalize()}.")
