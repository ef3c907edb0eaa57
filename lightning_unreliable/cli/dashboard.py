"""The `dashboard` command."""

from collections.abc import Sequence

from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.parsing import Parser
from lightning_unreliable.study.plan import StudyPlan, find_study
from lightning_unreliable.study.upload import save_dashboard
from lightning_unreliable.terminal import printable


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("folder", metavar="DIR", help="the --out of the study or crossval")
    parser.add_argument(
        "--entity", help="the team or user, if the runs were synced to another than the study's"
    )
    parser.add_argument("--project", help="the project, if the runs were synced to another than the study's")
    arguments = parser.parse_args(args)
    plan = StudyPlan.read(find_study(arguments.folder))
    print(printable(f"W&B dashboard: {save_dashboard(plan, arguments.entity, arguments.project)}"))
