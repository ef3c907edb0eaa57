"""A study in W&B: the summary run, and the dashboard over all its runs."""

import logging
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import VERSION_KEY, read_json, write_json
from lightning_unreliable.study.plan import FORMAT_VERSION, Plan
from lightning_unreliable.study.results import Results
from lightning_unreliable.study.sections import Report
from lightning_unreliable.terminal import short_path
from lightning_unreliable.tracking import WandbOptions, start_run, wandb_mode

log = logging.getLogger(__name__)

STATE = "wandb.json"
"""The ids of the summary run and of the dashboard, so that neither is made twice."""
_OFFLINE = "wandb/offline-run-*"


def publish(results: Results, report: Report) -> str | None:
    """Log the summary run, unless this report has been logged, and say where the study is."""
    plan, page = results.plan, report.html()
    state, digest = _state(plan), xxhash.xxh3_64_hexdigest(page.encode())
    if state.get("digest") != digest:
        options = replace(WandbOptions(**plan.wandb), group=plan.group, name="summary")
        config = {"corpus": plan.corpus["name"], "synthetic": plan.corpus["synthetic"], "models": plan.models}
        if not (run := start_run(options, plan.folder, job_type="summary", config=config)):
            return None
        with run:
            run.log(_media(results, report, page))
            state |= {"digest": digest, "summary": run.id, "offline": run.offline}
            state |= {"entity": run.entity or None, "project": run.project}
        state["tables"] = ["results", *(f"tables/{table.name}" for table in report.tables)]
        state["pictures"] = [f"figures/{picture.name}" for picture in report.pictures]
        write_json(plan.folder / STATE, state)
        if not state["offline"]:
            try:
                save_dashboard(plan)
            except InputError as error:  # the results are safe, and `dashboard` can try again
                log.warning("%s", error)
            state = _state(plan)
    folder = shlex.quote(short_path(plan.folder))
    if state["offline"] and "url" not in state:
        return (
            "W&B logged offline. To upload it and create its dashboard:\n"
            f"  wandb login && wandb sync {folder}/runs/*/*/*/{_OFFLINE} {folder}/{_OFFLINE}\n"
            f"  lightning-unreliable dashboard {folder}"
        )
    return f"W&B dashboard: {state.get('url') or f'create it with lightning-unreliable dashboard {folder}'}"


def save_dashboard(plan: Plan, entity: str | None = None, project: str | None = None) -> str:
    """Create the study's dashboard, or update the one that it has, and return its address."""
    if wandb_mode() != "online":
        raise InputError(
            "The dashboard is saved on W&B's server. Run wandb login, unset WANDB_MODE, and try again."
        )
    import wandb

    from lightning_unreliable.report.dashboard import build_dashboard

    state = _state(plan)
    project = (
        project
        or state.get("project")
        or plan.wandb["project"]
        or os.environ.get("WANDB_PROJECT", "lightning-unreliable")
    )
    try:
        entity = (
            entity
            or state.get("entity")
            or plan.wandb["entity"]
            or os.environ.get("WANDB_ENTITY")
            or wandb.Api().default_entity
        )
        dashboard = build_dashboard(
            entity=str(entity),
            project=project,
            title=f"Study {plan.group}",
            group=plan.group,
            cells=[cell.digest for cell in plan.cells],
            part=plan.part,
            summary=state.get("summary"),
            tables=state.get("tables", []),
            pictures=state.get("pictures", []),
        )
        dashboard.id = state.get("dashboards", {}).get(f"{entity}/{project}", "")
        url = dashboard.save().url
    except Exception as error:  # the library raises plain Exception, among others
        raise InputError(
            f"W&B did not save the dashboard in the project {project}: {' '.join(str(error).split())[:300]} Sync "
            "the study's runs first, check --entity and --project, and then run lightning-unreliable dashboard."
        ) from error
    dashboards = state.get("dashboards", {}) | {f"{entity}/{project}": dashboard.id}
    write_json(plan.folder / STATE, state | {"dashboards": dashboards, "url": url})
    return url


def _state(plan: Plan) -> dict[str, Any]:
    path: Path = plan.folder / STATE
    return read_json(path, FORMAT_VERSION) if path.exists() else {VERSION_KEY: FORMAT_VERSION}


def _media(results: Results, report: Report, page: str) -> dict[str, Any]:
    import wandb

    media = {
        "report": wandb.Html(page, inject=False, data_is_not_path=True),
        "results": wandb.Table(dataframe=results.runs.drop(columns="error")),
    }
    for table in report.tables:
        media[f"tables/{table.name}"] = wandb.Table(
            list(table.heading), [[*map(str, row)] for row in table.rows]
        )
    for picture in report.pictures:
        path = results.plan.folder / "figures" / f"{picture.name}.png"
        media[f"figures/{picture.name}"] = wandb.Image(str(path), caption=picture.description)
    return media
