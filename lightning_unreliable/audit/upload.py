"""An audit as a W&B run."""

from pathlib import Path

from lightning_unreliable.audit.page import audit_page
from lightning_unreliable.audit.result import Audit
from lightning_unreliable.tracking import WandbOptions, start_run, whereabouts

PROBE_COLUMNS = ["model", "input", "strategy", "accuracy", "accuracy_sd", "chance", "site_accuracy"]
FINDING_COLUMNS = ["check", "severity", "message", "remedy"]


def log_audit(audit: Audit, folder: Path, options: WandbOptions | None = None) -> str | None:
    """Log the report, the probes and the findings, and say where the run is. Its files go under `folder`."""
    options = options or WandbOptions()
    audit = audit if options.upload_text else audit.without_text()
    content = audit.as_json()
    corpus = {key: audit.corpus[key] for key in ("name", "fingerprint", "synthetic", "articles", "sites")}
    config = {"corpus": corpus, **content["options"]}
    if not (
        run := start_run(options, folder, name=f"audit-{corpus['name']}", job_type="audit", config=config)
    ):
        return None
    import wandb

    def table(rows: list[dict], columns: list) -> wandb.Table:
        return wandb.Table(columns, [[row[column] for column in columns] for row in rows])

    with run:
        probes = content["probes"] + content["shortcut_probes"]
        accuracies = {
            "/".join(filter(None, (row["strategy"], row["model"], row["input"], "accuracy"))): row["accuracy"]
            for row in probes
        }
        run.log(
            {
                "report": wandb.Html(audit_page(audit), inject=False, data_is_not_path=True),
                "probes": table(probes, PROBE_COLUMNS),
                "findings": table(content["findings"], FINDING_COLUMNS),
                "verdict": audit.headline,
                **accuracies,
            }
        )
    return whereabouts(run)
