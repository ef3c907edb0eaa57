"""What holds for the package as a whole."""

import ast
import re
import socket
from pathlib import Path

import pytest

import lightning_unreliable
from lightning_unreliable.cli import main
from tests.running import run

PACKAGE = Path(lightning_unreliable.__file__).parent

# A stage imports only from those before it.
STAGES = [
    "_lazy",
    "errors",
    "terminal",
    "parsing",
    "tables",
    "storage",
    "spilling",
    "pruning",
    "launcher",
    "tracking",
    "corpus",
    "text",
    "splits",
    "analysis",
    "debias",
    "probes",
    "grid",
    "verdicts",
    "results",
    "report",
    "scoring",
    "audit",
    "cleaning",
    "distances",
    "metrics",
    "training_data",
    "checkpoints",
    "datamodules",
    "models",
    "callbacks",
    "runs",
    "study",
    "crossval",
    "cli",
]
WITHOUT_TORCH = STAGES[: STAGES.index("distances")]


def imports(stage):
    for path in [*PACKAGE.glob(f"{stage}.py"), *PACKAGE.glob(f"{stage}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_every_module_has_a_stage():
    assert {path.stem for path in PACKAGE.glob("[!_]*") if path.name not in ("configs", "py.typed")} <= set(
        STAGES
    )


@pytest.mark.parametrize("stage", STAGES)
def test_imports_point_to_earlier_stages_and_early_stages_need_no_torch(stage):
    names = [name for name in imports(stage) if name != ["pickle", "UnpicklingError"]]
    own = {name[1] for name in names if name[0] == "lightning_unreliable"}
    assert own & set(STAGES[STAGES.index(stage) + 1 :]) == set()
    banned = {"pickle", "dill", "joblib"} | (
        {"torch", "transformers", "pytorch_lightning"} if stage in WITHOUT_TORCH else set()
    )
    assert {name[0] for name in names} & banned == set()


def test_only_the_known_inner_parts_of_lightning_are_used():
    """Each is exercised by the tests of interruptions, and setup.cfg bounds Lightning's version for their sake."""
    inner = re.compile(
        r"\b(?:trainer|pl_module|module|strategy)\.(_[a-z]\w*|\w+_loop\.\w+)|\[\"(loops)\"\]|get\(\"(loops)"
    )
    found = {
        (str(path.relative_to(PACKAGE)), "".join(names))
        for path in PACKAGE.rglob("*.py")
        for names in inner.findall(path.read_text(encoding="utf-8"))
    }
    assert found == {
        ("callbacks/resumable.py", "_signal_connector"),
        ("callbacks/resumable.py", "fit_loop.total_batch_idx"),
        ("callbacks/resumable.py", "loops"),
        ("checkpoints.py", "loops"),
        ("models/classifier.py", "fit_loop.setup_data"),
    }


def test_a_researchers_whole_job_runs_with_sockets_blocked(small_corpus, tiny_roberta, tmp_path, monkeypatch):
    attempts, connect = [], socket.socket.connect

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise OSError("blocked by the test")

    # W&B talks to its own helper process through a socket file.
    monkeypatch.setattr(
        socket.socket,
        "connect",
        lambda own, to: (connect if own.family == socket.AF_UNIX else refuse)(own, to),
    )
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path / "cache"))
    main(["audit", small_corpus, "--out", str(tmp_path / "audit")])
    main(["split", small_corpus, "--strategy", "site", "--out", str(tmp_path / "split")])
    given = ["--config", "given_split.yaml", "--data.path", tmp_path / "split", "--trainer.max_steps", "2"]
    folder = run("fit", tmp_path / "run", *given, "--model.encoder", tiny_roberta)
    verdicts = run("predict", tmp_path / "verdicts", "--ckpt_path", folder, "--data.path", small_corpus)
    main(["export", "--ckpt_path", str(folder), "--out", str(tmp_path / "model")])
    assert (verdicts / "predict/sites.parquet").exists()
    assert attempts == []
