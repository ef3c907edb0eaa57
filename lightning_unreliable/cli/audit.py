"""The `audit` command."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

from lightning_unreliable.audit import AuditOptions, audit_corpus
from lightning_unreliable.audit.finding import SEVERITIES
from lightning_unreliable.audit.run import JSON, REPORT
from lightning_unreliable.audit.upload import log_audit
from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.cli.reading import add_corpus_arguments
from lightning_unreliable.parsing import Parser
from lightning_unreliable.terminal import printable
from lightning_unreliable.tracking import WandbOptions


def main(command: str, args: Sequence[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder for the report")
    parser.add_argument(
        "--fail_on", choices=SEVERITIES, help="exit with 1 if a finding is at least this grave"
    )
    parser.add_argument("--log_to_wandb", action="store_true", help="log the audit to Weights & Biases")
    parser.add_class_arguments(AuditOptions)
    add_corpus_arguments(parser)
    parser.add_class_arguments(WandbOptions, "wandb")
    arguments = parser.parse_args(args)

    out, paths, groups = Path(arguments.out).expanduser(), arguments.path, parser.instantiate(arguments)
    options = AuditOptions(
        **{field.name: arguments[field.name] for field in dataclasses.fields(AuditOptions)}
    )
    audit = audit_corpus(paths if len(paths) > 1 else paths[0], out, options, **vars(groups.data))
    print(audit, printable(f"\nThe report is {out / REPORT}, and its numbers are in {out / JSON}."), sep="\n")

    wanted = arguments.log_to_wandb or groups.wandb != WandbOptions()
    if wanted and (where := log_audit(audit, out, groups.wandb)):
        print(where)
    if arguments.fail_on and any(finding.reaches(arguments.fail_on) for finding in audit.findings):
        print(f"Failed: a finding reaches --fail_on {arguments.fail_on}.", file=sys.stderr)
        sys.exit(1)
