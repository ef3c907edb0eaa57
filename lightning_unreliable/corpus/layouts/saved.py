"""Folders that a program wrote: our own `split` or `clean` command, or `datasets`' save_to_disk."""

import json
from pathlib import Path
from typing import Any

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.articles import PARTS
from lightning_unreliable.corpus.columns import NAMES
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.labels import fold_label
from lightning_unreliable.corpus.sources import Layout, Plan, Source
from lightning_unreliable.storage import VERSION_KEY, check_version

MANIFEST_VERSION = 1
CLEANED = "articles.parquet"
_NOT_ARTICLES = {
    "manifest.json",
    "state.json",
    "dataset_info.json",
    "dataset_infos.json",
    "dataset_dict.json",
    "sample_submission.csv",  # Kaggle's
    "submit.csv",
}


def claim(plan: Plan, wanted: formats.Wanted, reading: Reading) -> None:
    by_name = {file.name: file for file in plan.files}
    for file in by_name.values():
        folder = file.name.removesuffix(file.basename)
        is_map_result = file.basename.startswith("cache-") and f"{folder}state.json" in by_name
        if is_map_result or (file.basename in _NOT_ARTICLES and not file.named):
            plan.take([file])
        if file.basename == "manifest.json" and (manifest := _manifest(file)):
            parts: dict[str | None, File] = {
                part: by_name[name] for part in PARTS if (name := f"{folder}{part}.parquet") in by_name
            }
            if is_cleaned := "cleaning" in manifest and f"{folder}{CLEANED}" in by_name:
                parts = {None: by_name[f"{folder}{CLEANED}"]}
                plan.take(other for name, other in by_name.items() if name.startswith(folder))
            plan.take(parts.values())
            plan.synthetic |= bool(manifest["corpus"].get("synthetic"))
            plan.domains |= manifest["corpus"].get("domains", {})
            plan.outlet_choices |= manifest["corpus"].get("outlet_choices") or {}
            layout = Layout(
                "a cleaned corpus" if is_cleaned else "a split",
                # The user's own columns lie beside ours, and have been read already.
                columns={role: [] if role == "url" else [role] for role in NAMES},
                codes={"label": {fold_label(name): name for name in manifest["classes"]}},
            )
            for part, member in parts.items():
                plan.sources.append(
                    Source(member.name, formats.read_file(member, wanted, reading), layout, part=part)
                )


def _manifest(file: File) -> dict[str, Any] | None:
    """Our own manifest, or None if another program wrote this file."""
    try:
        manifest = json.loads(Path(file.path).read_bytes())
    except OSError, ValueError, RecursionError:
        return None
    if not isinstance(manifest, dict) or not {VERSION_KEY, "corpus", "classes"} <= manifest.keys():
        return None
    check_version(Path(file.name), manifest[VERSION_KEY], MANIFEST_VERSION)
    return manifest
