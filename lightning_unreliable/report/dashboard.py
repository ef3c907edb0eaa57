"""A W&B report that shows a study's runs: their mean and spread across seeds, by model and strategy."""

from collections.abc import Sequence
from typing import Any

import wandb_workspaces.reports.v2 as wr


def build_dashboard(
    *,
    entity: str,
    project: str,
    title: str,
    group: str,
    cells: Sequence[str],
    part: str,
    summary: str | None,
    tables: Sequence[str],
    pictures: Sequence[str],
) -> wr.Report:
    """Build the report without a request. `summary` is the id of the run that has the tables and pictures.

    Runs are picked by their `cells`, since a group can also hold runs of earlier options.
    """
    chosen = f"Group == {group!r} and Config('cell') in {list(cells)!r}"

    def seeds(*panels: Any) -> wr.PanelGrid:
        runs = wr.Runset(
            entity, project, "Seeds", filters=chosen, groupby=["config.strategy", "config.model"]
        )
        return wr.PanelGrid([runs], panels=list(panels))

    spread: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stddev", "aggregate": True}
    bars = [
        wr.BarPlot(title=metric, metrics=[metric], range_x=(0, 1), max_bars_to_show=100, **spread)
        for name in ("accuracy", "site_accuracy", "macro_f1")
        for metric in dict.fromkeys([f"{part}/{name}", f"val/{name}"])
    ]
    bars.append(
        wr.BarPlot(title="seen less unseen sites", metrics=["seen/gap"], max_bars_to_show=100, **spread)
    )
    curves = [
        wr.LinePlot(title=metric, x="trainer/global_step", y=[metric], **spread)
        for metric in ("train/loss", "val/accuracy")
    ]
    blocks: list[Any] = [
        wr.H1("Across seeds"),
        wr.P(
            "The mean and standard deviation of each strategy and model. Seeds score many of the same sites, so "
            "take intervals from the tables, which allow for that."
        ),
        seeds(*_tiled(bars, height=12)),
        wr.H1("Training"),
        seeds(*_tiled(curves, height=8)),
    ]
    if summary:
        panels = [wr.WeavePanelSummaryTable(table_name=name) for name in tables]
        panels += [wr.MediaBrowser(title=name, media_keys=[name]) for name in pictures]  # type: ignore[misc]
        run = wr.Runset(entity, project, "Summary", filters=f"ID == {summary!r}")
        blocks += [wr.H1("Tables and figures"), wr.PanelGrid([run], panels=_tiled(panels, height=9))]
    return wr.Report(project, entity, title, blocks=blocks, width="fluid")


def _tiled(panels: Sequence[Any], height: int) -> list[Any]:
    """Two to a row of W&B's 24 columns."""
    for index, panel in enumerate(panels):
        panel.layout = wr.Layout(x=12 * (index % 2), y=height * (index // 2), w=12, h=height)
    return list(panels)
