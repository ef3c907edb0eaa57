"""What a cross-validation leaves in its folder: the pooled scores, the report and the fit on all sites."""

import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.grid.estimates import SCORED_PARTS
from lightning_unreliable.report.sections import REPORT
from lightning_unreliable.results import METRICS, read_metrics, write_parts
from lightning_unreliable.scoring import Comparison, System, comparison_report, comparison_text
from lightning_unreliable.storage import replacing, writing
from lightning_unreliable.study.fits import OURS
from lightning_unreliable.study.plan import FOLDS, StoredCell, StudyPlan, in_words
from lightning_unreliable.study.prepare import Study
from lightning_unreliable.study.results import Results
from lightning_unreliable.study.upload import publish
from lightning_unreliable.terminal import PROGRAM, counted, short_path
from lightning_unreliable.text.junk import junk_warning

MODEL = "model"
BEST = Path("checkpoints", "best.ckpt")


@dataclass(frozen=True)
class CrossValidation:
    """What crossval found. Printed, it is the command's table."""

    folder: Path
    comparison: Comparison | None
    """The model beside its baseline, with the DataFrames `scores`, `differences` and `sites`. None while other
    shards have folds to run."""
    notes: Sequence[str]

    @property
    def metrics(self) -> dict[str, float]:
        """The content of metrics.json, such as test/balanced_accuracy with its _low and _high."""
        return read_metrics(self.folder)

    def __str__(self) -> str:
        table = [comparison_text(self.comparison), ""] if self.comparison else []
        return "\n".join([*table, *self.notes])


class FoldsFailed(InputError):
    """Some fits failed. Those that finished are kept for the next attempt."""


def model_folds(plan: StudyPlan) -> list[StoredCell]:
    return [cell for cell in plan.cells if cell.model == MODEL and cell.fold != "all"]


def conclude(study: Study) -> CrossValidation:
    """Write the results, if every fold has finished."""
    plan, results, folder = study.plan, Results(study.plan), study.plan.folder.parent
    failures = [f"{cell}: {error}" for cell, error in results.failures.items()]
    if len(results.models) < len(plan.models) or results.waiting:
        if len(errors := {results.failures.get(cell) for cell in model_folds(plan)}) == 1 and all(errors):
            raise InputError(*errors)  # every fold refuses the same option
        if failures:
            raise FoldsFailed(
                f"{len(failures)} of the fits failed; the same command retries them. {failures[0]}"
            )
        note = f"{results.waiting} of {len(plan.cells)} fits are left to other shards. The last writes the results."
        return CrossValidation(folder, None, [note])

    pooled = {model: _pooled(results, model) for model in plan.models}
    words = {name: in_words(model, with_input=False) for name, model in plan.models.items()}
    cautions = _cautions(study, len(pooled[MODEL]["test"]))
    systems = {
        words[name]: System(own["test"], own.get("seen"), notes=cautions) for name, own in pooled.items()
    }
    comparison = Comparison(systems, reference=words[plan.reference])
    metrics = write_parts(folder, pooled[MODEL])
    write_parts(folder / "baseline", pooled[plan.reference])
    comparison.save(folder)
    model, baseline = map(in_words, plan.models.values())
    notes = [f"The model is {model}. The baseline is {baseline}."]
    facts = [f"{len(model_folds(plan))} folds", f"seed {plan.cells[0].seed}"]
    report = comparison_report(
        comparison, "Cross-validation", plan.corpus["name"], facts, notes, _method(results)
    )
    report.save(folder)
    notes += _place_final_fit(study, folder, pooled[MODEL]["test"])
    notes.append(f"Files: {short_path(folder)} ({REPORT}, {METRICS}, test/, {FOLDS}/)")
    notes += filter(None, [publish(results, report, folder, metrics)])
    if failures:
        raise FoldsFailed(
            f"The folds' results are in {folder / REPORT}, but the last fit failed. {failures[0]}"
        )
    return CrossValidation(folder, comparison, notes)


def _pooled(results: Results, model: str) -> dict[str, pa.Table]:
    return {
        part: table for part in SCORED_PARTS for table in results.predictions(model, FOLDED, part).values()
    }


def _cautions(study: Study, tested: int) -> list[str]:
    rows = np.flatnonzero(pc.is_valid(study.corpus.table["site"]))
    notes = [*filter(None, [junk_warning(study.corpus, rows, "test", study.options.data.path)])]
    if study.corpus.synthetic:
        notes.append("The demo corpus is synthetic: these results say nothing about real news.")
    if lacking := study.corpus.table["site"].null_count:
        notes.append(f"Training and testing left out {counted(lacking, 'article')} without a site.")
    if missing := len(study.corpus) - lacking - tested:
        notes.append(
            f"The model gave no prediction for {counted(missing, 'article')}. Is trainer.limit_test_batches set?"
        )
    return notes


def _method(results: Results) -> list[str]:
    train, val, seen = (results.size(FOLDED, part, MODEL) for part in ("train", "val", "seen"))
    return [
        "Outlets, which are publishers with all of their sites, are dealt into folds within their label. Each fold is "
        "tested once, on all of its articles, by a model that has seen none of its outlets and no copy of its "
        "articles. The scores are computed once, on the predictions of all folds together.",
        f"On average, a fold's model trained on {train}, with weights that make the classes count equally."
        + f" Another {val} were held out as its validation set." * bool(val)
        + f" Its score on seen sites is from {seen} that it did not train on." * bool(seen),
        "The baseline is logistic regression on TF-IDF, on the same folds. It uses sublinear term frequencies, weighs "
        "large sites down and the classes equally, and chooses its penalty on held-out training sites.",
    ]


def _place_final_fit(study: Study, folder: Path, predictions: pa.Table) -> list[str]:
    """Make `folder` the run's folder of the fit on all sites. Its weights are moved, since they can be large."""
    from lightning_unreliable.runs.calibrating import calibrate_run

    notes = []
    for cell in (cell for cell in study.plan.cells if cell.fold == "all" and study.plan.fitted(cell)):
        if (run := study.plan.run_folder(cell)).joinpath(BEST).exists():
            notes.append(calibrate_run(run, predictions, study.corpus))
            for path in filter(Path.is_file, run.glob("[!.]*")):
                with replacing(folder / path.name) as draft:
                    shutil.copyfile(path, draft)
            with writing(folder / BEST):
                (run / BEST).replace(folder / BEST)
        # The classes of another package are loaded only if the user names them.
        ours = study.fits[MODEL].config["model"]["class_path"].startswith(OURS)
        config = [] if ours else ["--config", short_path(folder / "config.yaml")]
        command = shlex.join(
            [PROGRAM, "predict", "--ckpt_path", short_path(folder), *config, "--data.path", "PATH"]
        )
        notes.append(f"The model was then fitted on all sites. To use it:\n  {command}")
    return notes
