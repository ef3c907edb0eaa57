"""A run's scored parts and metrics.json, and the table that the commands print from it."""

import textwrap
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from lightning_unreliable.analysis import ROUGH_BELOW_SITES, TrainingSites, accuracy_gap, score
from lightning_unreliable.splits import leak_warning
from lightning_unreliable.storage import VERSION_KEY, read_json, write_json, write_parquet
from lightning_unreliable.terminal import aligned, some

FORMAT_VERSION = 1
METRICS, PREDICTIONS, SITES = "metrics.json", "predictions.parquet", "sites.parquet"

_ROWS = {
    "articles": "articles",
    "sites": "sites",
    "outlets": "  outlets",
    "accuracy": "accuracy",
    "majority_baseline": "  majority baseline",
    "site_lookup_baseline": "  site lookup baseline",
    "balanced_accuracy": "balanced accuracy",
    "site_mean_accuracy": "site-mean accuracy",
    "macro_f1": "macro-F1",
    "mcc": "MCC",
    "calibration_error": "calibration error",
    "site_accuracy": "site vote",
    "site_majority_baseline": "  majority baseline",
    "site_accuracy_5plus": "  with 5 articles or more",
    "worst_sites_accuracy": "worst fifth of sites",
}
# A row is left out where it only repeats another.
_USUALLY_SAME = {"outlets": "sites", "balanced_accuracy": "accuracy"}


def gap_metrics(parts: Mapping[str, pa.Table]) -> dict[str, float]:
    """`seen/gap` and its kin, if there are predictions for the seen and the test part."""
    gaps = accuracy_gap(parts["seen"], parts["test"]) if {"seen", "test"} <= parts.keys() else {}
    return {f"seen/{name}": value for name, value in gaps.items()}


def write_parts(
    folder: Path, parts: Mapping[str, pa.Table], training: TrainingSites | None = None
) -> dict[str, float]:
    """Score each part, and write its predictions and sites. The metrics go into metrics.json, and are returned."""
    metrics: dict[str, float] = {}
    for part, predictions in parts.items():
        scores = score(predictions, training)
        write_parquet(folder / part / PREDICTIONS, predictions)
        write_parquet(folder / part / SITES, scores.sites)
        metrics |= {f"{part}/{name}": value for name, value in scores.metrics.items()}
    metrics |= gap_metrics(parts)
    update_metrics(folder, metrics)
    return metrics


def read_metrics(folder: Path | str) -> dict[str, float]:
    """The metrics of a run, named PART/NAME."""
    metrics = read_json(Path(folder) / METRICS, FORMAT_VERSION)
    del metrics[VERSION_KEY]
    return metrics


def update_metrics(folder: Path, metrics: Mapping[str, float], without: Collection[str] = ()) -> None:
    """Replace the stored metrics of the parts that `metrics` has. The others stay, unless they are in `without`."""
    parts = tuple({name.partition("/")[0] + "/" for name in (*metrics, *without)})
    earlier = read_metrics(folder) if (folder / METRICS).exists() else {}
    kept = {name: value for name, value in earlier.items() if not name.startswith(parts)}
    write_json(folder / METRICS, {VERSION_KEY: FORMAT_VERSION, **kept, **metrics})


def remove_parts(folder: Path, parts: Collection[str]) -> None:
    """Remove these parts' metrics, and the tables that the callbacks wrote on them."""
    tables = PREDICTIONS, SITES, "embeddings.parquet", "distances.parquet", "similarity.parquet"
    if written := [path for part in parts for name in tables if (path := folder / part / name).exists()]:
        update_metrics(folder, {}, without=parts)
        for path in written:
            path.unlink()


def metrics_table(metrics: Mapping[str, float], manifest: Mapping[str, Any] | None = None) -> str:
    """A column for each scored part, the gap, and what the numbers mean."""
    parts = [part for part in ("test", "val", "seen", "predict") if f"{part}/accuracy" in metrics]
    rows = [["", *parts]]
    if manifest:
        rows.append(["", *(_whose_sites(metrics, manifest, part) for part in parts)])
    for name, heading in _ROWS.items():
        cells = [_cell(metrics, f"{part}/{name}") for part in parts]
        if any(cells) and cells != [_cell(metrics, f"{part}/{_USUALLY_SAME.get(name)}") for part in parts]:
            rows.append([heading, *cells])
    lines = [aligned(rows), ""]
    if manifest:
        lines += [textwrap.fill(warning, 100) for part in parts if (warning := leak_warning(manifest, part))]
        lines += [
            f"Only {metrics[f'{part}/articles']:,} of the {size:,} {part} articles were scored."
            for part in parts
            if metrics[f"{part}/articles"] < (size := manifest["parts"][part]["articles"])
        ]
    # Only a model that always gives one answer has an interval of no width.
    bounds = {
        part: [metrics.get(f"{part}/balanced_accuracy_{end}") for end in ("low", "high")] for part in parts
    }
    if constant := [part for part, (low, high) in bounds.items() if low is not None and low == high]:
        lines.append(
            f"The model gave one class to every article of {some(constant)}, so it tells nothing apart there."
        )
    if "seen/balanced_gap" in metrics:
        test = "the test part" if metrics.get("test/outlets_in_training") else "unseen test sites"
        lines.append(
            f"Gap in balanced accuracy between seen sites and {test}: {_cell(metrics, 'seen/balanced_gap')} points."
        )
    rough = [part for part in parts if 0 < metrics.get(f"{part}/sites", 0) < ROUGH_BELOW_SITES]
    caveat = f"; rough for {' and '.join(rough)}, with under {ROUGH_BELOW_SITES} sites" if rough else ""
    unit = "outlets" if any(metrics.get(f"{part}/sites") for part in parts) else "articles"
    lines.append(f"Percent, with 95% intervals over {unit}{caveat}.")
    return "\n".join(lines)


def _whose_sites(metrics: Mapping[str, float], manifest: Mapping[str, Any], part: str) -> str:
    shared, total, unit = manifest["overlap"][part]["sites"], len(manifest["parts"][part]["sites"]), "sites"
    if metrics.get(f"{part}/outlets_in_training"):
        shared, total, unit = (
            metrics[f"{part}/outlets_in_training"],
            int(metrics[f"{part}/outlets"]),
            "outlets",
        )
    if shared == "unknown":
        return "sites unknown"
    if shared == 0:
        return "unseen sites"
    return "seen sites" if shared == total else f"{shared} of {total} {unit} seen"


def _cell(metrics: Mapping[str, float], name: str) -> str:
    if name not in metrics:
        return ""
    if name.endswith(("/articles", "/sites", "/outlets")):
        return f"{metrics[name]:,}"
    value, low, high = (100 * metrics.get(name + suffix, 0) for suffix in ("", "_low", "_high"))
    return f"{value:.1f} [{low:.1f}, {high:.1f}]" if f"{name}_low" in metrics else f"{value:.1f}"
