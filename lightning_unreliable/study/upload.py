"""A study in W&B: a run for each cell and for each seed's pooled folds, the summary run, and the dashboard."""

import logging
import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from lightning_unreliable.analysis import score
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import FOLDED, Cell, group_by_seed
from lightning_unreliable.grid.estimates import SCORED_PARTS, usual_metric
from lightning_unreliable.report.sections import Report
from lightning_unreliable.results import gap_metrics
from lightning_unreliable.storage import VERSION_KEY, read_json, write_json
from lightning_unreliable.study.plan import FORMAT_VERSION, StoredCell, StudyPlan
from lightning_unreliable.study.results import Results
from lightning_unreliable.terminal import PROGRAM, short_path
from lightning_unreliable.tracking import WandbOptions, bounded, in_sweep, start_run, sync_command, wandb_mode

log = logging.getLogger(__name__)

STATE = "wandb.json"
"""What has been logged, and the ids of the dashboards, so that nothing is made twice."""
DASHBOARD_SECONDS = 60


def run_options(plan: StudyPlan, cell: Cell, digest: str) -> WandbOptions:
    """A sweep's trial is a single run, which is the summary."""
    options = WandbOptions(**plan.wandb)
    name = f"{cell.model}-{cell.strategy}-seed{cell.seed}" + f"-fold{cell.fold}" * (cell.fold is not None)
    config = (options.config or {}) | {"model": cell.model, "cell": digest}
    config |= {} if cell.fold is None else {"fold": cell.fold}
    return replace(
        options, mode="disabled" if in_sweep() else options.mode, group=plan.group, name=name, config=config
    )


def destination(plan: StudyPlan) -> str:
    """The entity, project and group that the study logs to."""
    entity = plan.wandb["entity"] or os.environ.get("WANDB_ENTITY", "")
    return f"{entity}/{WandbOptions(**plan.wandb).project_name}/{plan.group}"


def log_run(plan: StudyPlan, cell: Cell, digest: str, folder: Path, metrics: Mapping[str, float]) -> bool:
    """Log a run that is no `fit`, with the same config as one. Returns whether W&B is on."""
    config = {"corpus": plan.corpus["name"], "synthetic": plan.corpus["synthetic"], "strategy": cell.strategy}
    config |= {"seed": cell.seed, "options": plan.models[cell.model]["options"]}
    job_type = "pooled" if cell.strategy == FOLDED else "fit"
    if run := start_run(run_options(plan, cell, digest), folder, job_type=job_type, config=config):
        with run:
            run.log(metrics)
    return run is not None


def publish(
    results: Results, report: Report, folder: Path, metrics: Mapping[str, float] | None = None
) -> str | None:
    """Log what has not been logged of the pooled folds and of the report in `folder`, and say where it all is."""
    plan, page = results.plan, report.html()
    if (earlier := _state(plan)).get("destination", there := destination(plan)) != there:
        kept = {name: earlier[name] for name in (VERSION_KEY, "dashboards") if name in earlier}
        write_json(plan.folder / STATE, kept | {"destination": there})
    _log_pooled(results)
    state, digest = _state(plan), xxhash.xxh3_64_hexdigest(page.encode())
    if state.get("digest") != digest or in_sweep():
        options = replace(WandbOptions(**plan.wandb), group=plan.group)
        options.name = options.name or (None if in_sweep() else "summary")
        config = {"corpus": plan.corpus["name"], "synthetic": plan.corpus["synthetic"], "models": plan.models}
        if not (run := start_run(options, plan.folder, job_type="summary", config=config)):
            return None
        with run:
            run.log({**(metrics or {}), **_media(results, report, page, folder)})
            state |= {
                "digest": digest,
                "summary": run.id,
                "entity": run.entity or None,
                "project": run.project,
            }
        state["tables"] = ["results", *(_key("tables", table.name) for table in report.tables)]
        state["pictures"] = [_key("figures", picture.name) for picture in report.pictures]
        write_json(plan.folder / STATE, state)
        if not run.offline and not in_sweep():
            try:
                state["url"] = save_dashboard(plan)
            except InputError as error:  # the results are safe, and `dashboard` can try again
                log.warning("%s", error)
    dashboard = f"{PROGRAM} dashboard {shlex.quote(short_path(folder))}"
    if sync := sync_command(plan.folder):
        return f"W&B logged offline. To upload it and create its dashboard:\n  wandb login && {sync}\n  {dashboard}"
    return None if in_sweep() else f"W&B dashboard: {state.get('url') or f'create it with {dashboard}'}"


def save_dashboard(plan: StudyPlan, entity: str | None = None, project: str | None = None) -> str:
    """Create the study's dashboard, or update the one that it has, and return its address."""
    if wandb_mode() != "online":
        raise InputError(
            "The dashboard is saved on W&B's server. Run wandb login, unset WANDB_MODE, and try again."
        )
    import wandb

    from lightning_unreliable.report.dashboard import build_dashboard

    state = _state(plan)
    project = project or state.get("project") or WandbOptions(**plan.wandb).project_name
    try:
        entity = (
            entity
            or state.get("entity")
            or plan.wandb["entity"]
            or os.environ.get("WANDB_ENTITY")
            or bounded(lambda: wandb.Api().default_entity, DASHBOARD_SECONDS)
        )
        dashboard = build_dashboard(
            entity=str(entity),
            project=project,
            title=f"Study {plan.group}",
            group=plan.group,
            scored=[_pooled_digest(cells) for cells in group_by_seed(plan.cells).values()],
            trained=[cell.digest for cell in plan.cells if cell.fold != "all"],
            metric=usual_metric(plan.strategies),
            part=plan.part,
            summary=state.get("summary"),
            tables=state.get("tables", []),
            pictures=state.get("pictures", []),
        )
        dashboard.id = state.get("dashboards", {}).get(f"{entity}/{project}", "")
        url = bounded(dashboard.save, DASHBOARD_SECONDS).url
    except Exception as error:  # the library raises plain Exception, among others
        raise InputError(
            f"W&B did not save the dashboard in the project {project}: {' '.join(str(error).split())[:300]} Sync "
            "the study's runs first, check --entity and --project, and then run lightning-unreliable dashboard."
        ) from error
    dashboards = state.get("dashboards", {}) | {f"{entity}/{project}": dashboard.id}
    write_json(plan.folder / STATE, state | {"dashboards": dashboards, "url": url})
    return url


def _log_pooled(results: Results) -> None:
    """The mean of the folds' scores is not the score of their pooled predictions, so that gets a run of its own."""
    plan, state = results.plan, _state(results.plan)
    for model in results.models:
        seeds = {seed: _pooled_digest(cells) for seed, cells in results.cells(model, FOLDED).items()}
        if not (
            new := {
                seed: own for seed, own in seeds.items() if f"{model}/{own}" not in state.get("pooled", [])
            }
        ):
            continue
        tables = {part: results.predictions(model, FOLDED, part) for part in SCORED_PARTS}
        for seed, digest in new.items():
            parts = {part: own[seed] for part, own in tables.items() if seed in own}
            metrics = {
                f"{part}/{k}": v for part, table in parts.items() for k, v in score(table).metrics.items()
            }
            if not log_run(
                plan, Cell(model, FOLDED, seed), digest, plan.folder, metrics | gap_metrics(parts)
            ):
                return
            state.setdefault("pooled", []).append(f"{model}/{digest}")
            write_json(plan.folder / STATE, state)


def _pooled_digest(cells: list[StoredCell]) -> str:
    digests = "".join(cell.digest for cell in cells)
    return digests if cells[0].fold is None else xxhash.xxh3_64_hexdigest(digests.encode())[:12]


def _key(section: str, name: str) -> str:
    return f"{section}/{name.replace('.', '_')}"  # W&B nests a key at its dots


def _state(plan: StudyPlan) -> dict[str, Any]:
    path: Path = plan.folder / STATE
    return (
        read_json(path, FORMAT_VERSION)
        if path.exists()
        else {VERSION_KEY: FORMAT_VERSION, "destination": destination(plan)}
    )


def _media(results: Results, report: Report, page: str, folder: Path) -> dict[str, Any]:
    import wandb

    media = {
        "report": wandb.Html(page, inject=False, data_is_not_path=True),
        "results": wandb.Table(dataframe=results.runs.drop(columns="error").astype({"fold": float})),
    }
    for table in report.tables:
        media[_key("tables", table.name)] = wandb.Table(
            [name or "score" for name in table.heading], [[*map(str, row)] for row in table.rows]
        )
    for picture in report.pictures:
        path = folder / "figures" / f"{picture.name}.png"
        media[_key("figures", picture.name)] = wandb.Image(str(path), caption=picture.description)
    return media
