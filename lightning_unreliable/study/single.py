"""The month, word and site-size analyses of one run of fit, test or predict."""

from dataclasses import fields
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from lightning_unreliable.analysis import read_predictions, score
from lightning_unreliable.analysis.predictions import labelled
from lightning_unreliable.corpus import Columns, ReadOptions, load_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.report.sections import Report, Section
from lightning_unreliable.results import PREDICTIONS, SITES, read_metrics
from lightning_unreliable.study.breakdown import Run, month_blocks, size_section, word_section
from lightning_unreliable.study.plan import STUDY


def run_report(folder: Path, part: str | None = None) -> Report:
    """Titles are not kept in a run's folder, so for the words its corpus is read again."""
    parts = [
        name
        for name in ([part] if part else ["test", "val", "predict"])
        if (folder / name / PREDICTIONS).exists()
    ]
    if not parts:
        raise InputError(
            f"{folder} has neither a {STUDY} nor {part or 'a part'} with {PREDICTIONS}. Give --analyse the folder "
            "of a study, or one that fit, test or predict printed."
        )
    part = parts[0]
    if not len(predictions := labelled(read_predictions(folder / part / PREDICTIONS))):
        raise InputError(f"The articles of {folder} have no labels, so there is no accuracy to analyse.")
    where, shared = f"the {part} part", read_metrics(folder).get(f"{part}/outlets_in_training")
    if shared and part == "predict":  # as in its own metrics, since these may be the training articles
        sites = pq.read_table(folder / part / SITES).filter(pc.field("in_training"))["site"]
        predictions, shared = predictions.filter(pc.invert(pc.is_in(predictions["site"], sites))), 0
        where += " without its training outlets"
        if not len(predictions):
            raise InputError(f"Every outlet in {folder} trained the model. Analyse a run on other outlets.")
    runs = [Run(part, "the model", {_config(folder).get("seed_everything", 0): predictions})]
    try:
        words = word_section(runs, _titles(folder, part), where)
    except InputError as error:
        words = Section("words", "Words", [f"The run's corpus could not be read for its titles. {error}"])
    metrics = score(predictions).metrics
    notes = [f"Always answering with the largest class scores {metrics['majority_baseline']:.0%}."]
    if "accuracy_low" in metrics:
        notes.insert(
            0,
            f"Its 95% interval over sites is {metrics['accuracy_low']:.0%} to {metrics['accuracy_high']:.0%}.",
        )
    facts = [f"{metrics[noun]:,} {noun}" for noun in ("articles", "sites")]
    sections = [
        Section("months", "Months", month_blocks(runs, where)),
        words,
        size_section(runs, where, shared == 0),
    ]
    headline = f"Accuracy on {where} is {metrics['accuracy']:.0%}."
    return Report("Run", folder.resolve().name, facts, headline, notes, sections)


def _config(folder: Path) -> dict:
    try:
        return dict(yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8")))
    except OSError, ValueError, TypeError, yaml.YAMLError:
        return {}


def _titles(folder: Path, part: str) -> pa.Table:
    if not (data := _config(folder).get("data", {}).get("init_args")):
        raise InputError("The folder has no config.yaml that names it.")
    reading = {field.name: data[field.name] for field in fields(ReadOptions) if field.name in data}
    reading["columns"] = Columns(**data.get("columns", {}))
    options = ReadOptions(**reading)
    return load_corpus(data["path"], options, labelled=part != "predict").table.select(
        ["id", "site", "title"]
    )
