"""The export command."""

from lightning_unreliable.cli import COMMANDS, PROGRAM
from lightning_unreliable.parsing import Parser


def main(command: str, args: list[str]) -> None:
    parser = Parser(prog=f"{PROGRAM} {command}", description=f"{COMMANDS[command][1].capitalize()}.")
    parser.add_argument("--ckpt_path", required=True, help="A checkpoint, or the folder of a run.")
    parser.add_argument("--out", required=True, help="A new or empty folder.")
    options = parser.parse_args(args)

    from lightning_unreliable.models import export, load_classifier
    from lightning_unreliable.runs.commands import quieten_libraries

    quieten_libraries()
    export(load_classifier(options.ckpt_path), options.out)
    print(f"Wrote {options.out}. Load it with AutoModelForSequenceClassification and AutoTokenizer.")
