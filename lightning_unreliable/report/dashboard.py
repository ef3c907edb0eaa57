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
    scored: Sequence[str],
    trained: Sequence[str],
    metric: str,
    part: str,
    summary: str | None,
    tables: Sequence[str],
    pictures: Sequence[str],
) -> wr.Report:
    """Build the report without a request. `summary` is the id of the run that has the tables and pictures.

    Runs are picked by the digests of their cells, since a group can also hold runs of earlier options. `scored`
    has a run for each seed, in which folds are pooled, and `trained` the runs that have curves.
    """

    def seeds(cells: Sequence[str], panels: list[Any]) -> wr.PanelGrid:
        chosen = f"Group == {_literal(group)} and Config('cell') in {list(cells)!r}"
        runs = wr.Runset(
            entity, project, "Seeds", filters=chosen, groupby=["config.strategy", "config.model"]
        )
        return wr.PanelGrid([runs], panels=panels)

    spread: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stddev", "aggregate": True}
    bars = [
        wr.BarPlot(title=key, metrics=[key], range_x=(0, 1), max_bars_to_show=100, **spread)
        for name in (metric, "site_accuracy", "macro_f1")
        for key in dict.fromkeys([f"{part}/{name}", f"val/{name}"])
    ]
    gap = "seen/balanced_gap" if metric == "balanced_accuracy" else "seen/gap"
    bars.append(wr.BarPlot(title="seen minus unseen sites", metrics=[gap], max_bars_to_show=100, **spread))
    curves = [
        wr.LinePlot(title=key, x="trainer/global_step", y=[key], **spread)
        for key in ("train/loss", f"val/{metric}")
    ]
    blocks: list[Any] = [
        wr.H1("Across seeds"),
        wr.P(
            "The mean and standard deviation of each strategy and model. Seeds score many of the same sites, so "
            "take intervals from the tables, which allow for that."
        ),
        seeds(scored, _tiled(bars, height=12)),
        wr.H1("Training"),
        seeds(trained, _tiled(curves, height=8)),
    ]
    if summary:
        panels = [wr.WeavePanelSummaryTable(table_name=name) for name in tables]
        panels += [wr.MediaBrowser(title=name, media_keys=[name]) for name in pictures]  # type: ignore[misc]
        run = wr.Runset(entity, project, "Summary", filters=f"ID == {_literal(summary)}")
        blocks += [wr.H1("Tables and figures"), wr.PanelGrid([run], panels=_tiled(panels, height=9))]
    return wr.Report(project, entity, title, blocks=blocks, width="fluid")


def _literal(text: str) -> str:
    r"""A Python string with every character escaped. The library rewrites = and < in a filter, even within quotes.

    >>> print(_literal("c=1"))
    '\U00000063\U0000003d\U00000031'
    """
    return "'" + "".join(f"\\U{ord(character):08x}" for character in text) + "'"


def _tiled(panels: Sequence[Any], height: int) -> list[Any]:
    """Two to a row of W&B's 24 columns."""
    for index, panel in enumerate(panels):
        panel.layout = wr.Layout(x=12 * (index % 2), y=height * (index // 2), w=12, h=height)
    return list(panels)
