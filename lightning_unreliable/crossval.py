"""Cross-validation over outlets: a study of one model and its baseline, whose folds are scored together."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable import launcher
from lightning_unreliable.corpus import Columns
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.grid import FOLDED, Cell
from lightning_unreliable.grid.estimates import SCORED_PARTS
from lightning_unreliable.report.sections import REPORT
from lightning_unreliable.results import METRICS, read_metrics, write_parts
from lightning_unreliable.scoring import Comparison, System, comparison_report, comparison_text
from lightning_unreliable.splits import SplitOptions, options_for
from lightning_unreliable.storage import replacing, writing
from lightning_unreliable.study.fits import Fit, fit_args
from lightning_unreliable.study.options import DataOptions, Recipe, StudyOptions
from lightning_unreliable.study.plan import STUDY, StoredCell, StudyPlan, in_words, reads_bodies
from lightning_unreliable.study.prepare import Study, as_path, digest, prepare_study
from lightning_unreliable.study.results import Results
from lightning_unreliable.study.runner import Runner, RunOptions, clear
from lightning_unreliable.study.upload import publish
from lightning_unreliable.terminal import short_path, some
from lightning_unreliable.text.junk import junk_warning
from lightning_unreliable.tracking import WandbOptions, in_sweep

log = logging.getLogger(__name__)

FOLDS = "folds"
"""The study's folder within crossval's."""
MODEL = "model"
BEST = Path("checkpoints", "best.ckpt")


@dataclass(kw_only=True)
class CrossvalOptions(RunOptions):
    """What crossval takes beside the options of fit."""

    out: str | None = None
    """A new folder, or that of the same command to go on with. Unless set, one under runs/ that the options name."""
    folds: int | None = None
    """How many folds the outlets are dealt into: 5 unless set, and at most one for each outlet."""
    final_fit: bool = True
    """End by fitting on all sites, so that predict --ckpt_path can take the folder."""
    keep_checkpoints: bool = False
    """Keep the weights of each fold too."""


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


def cross_validate(
    articles: Any = None,
    config: str | PathLike | Sequence[str | PathLike] = (),
    options: Mapping[str, Any] | None = None,
    **crossval: Any,
) -> CrossValidation:
    """Score a model on every outlet once, beside tuned TF-IDF, and then fit it on all of them.

    Args:
        articles: A DataFrame, `datasets.Dataset` or path. Unless given, the config's `data.path`.
        config: One or more configs of `fit`, such as "robust.yaml".
        options: Options of `fit` without their dashes, such as {"model": MyModule, "trainer.max_epochs": 2}.
        crossval: The `CrossvalOptions`, such as `out`, `folds` and `final_fit`.
    """
    given = [*(options or {}).items(), *([] if articles is None else [("data.path", as_path(articles))])]
    configs = [config] if isinstance(config, str | PathLike) else config
    return run_crossval(fit_args(configs, given), CrossvalOptions(**crossval))


@launcher.alone()
def run_crossval(args: list[str], options: CrossvalOptions) -> CrossValidation:
    """`cross_validate`, from the arguments of `fit`."""
    study = _prepare(Fit.of_args(args), options)
    plan, folder = study.plan, study.plan.folder.parent
    study.save()
    for cell in plan.cells:
        run = plan.run_folder(cell)
        if (
            cell.fold == "all"
            and plan.fitted(cell)
            and not ((run / BEST).exists() or (folder / BEST).exists())
        ):
            clear(run)  # its weights have been deleted
    Runner(study, options).run()
    with plan.lock("report"):
        return _conclude(study, folder)


def _prepare(fit: Fit, options: CrossvalOptions) -> Study:
    config, own = fit.config, fit.config["data"]["init_args"]
    data = DataOptions(**{field.name: own[field.name] for field in fields(DataOptions)})
    data = replace(data, columns=Columns(**own["columns"]), fold=None)
    data.folds = data.folds if options.folds is None else options.folds
    if own["fold"] == "all" and data.val_share == 0:  # the config.yaml of an earlier crossval
        data.val_share = None
    used = asdict(options_for(FOLDED, data))
    if unused := [
        f.name for f in fields(SplitOptions) if getattr(data, f.name) is not None and used[f.name] is None
    ]:
        log.warning("crossval tests every article, so it has no use for %s.", some(map(option, unused)))
    if type(seed := config["seed_everything"]) is not int:
        raise InputError(f"crossval needs a number as seed_everything (--seed_everything), not {seed}.")
    baseline = "tfidf" if reads_bodies(fit.description()) else "tfidf_title"
    grid = StudyOptions(
        data=data,
        models=[MODEL, baseline],
        recipes={MODEL: Recipe()},
        strategies=[FOLDED],
        seeds=[seed if own["split_seed"] is None else own["split_seed"]],
        part="val" if in_sweep() else "test",
    )
    folder = Path(options.out or config["trainer"]["default_root_dir"]).expanduser()
    if not options.out or in_sweep():  # the trials of a sweep share their --out
        folder /= f"crossval-{digest([fit.identity(), str(data), grid.seeds])}"
    final = options.final_fit and config["trainer"]["enable_checkpointing"] is not False
    more = (Cell(MODEL, FOLDED, grid.seed_list[0], "all"),) if final else ()
    _require_own(folder)
    study = prepare_study(grid, folder / FOLDS, WandbOptions(**config["wandb"]), {MODEL: fit}, more)
    if refusal := next((cell.refusal for cell in study.plan.cells if cell.refusal), None):
        raise InputError(refusal)
    _require_same(study.plan, folder)
    tested = np.flatnonzero(pc.is_valid(study.corpus.table["site"]))
    if junk := junk_warning(study.corpus, tested, "test", study.options.data.path):
        log.warning("%s", junk)
    return study


def _require_own(folder: Path) -> None:
    if folder.is_file() or (not (folder / FOLDS).is_dir() and any(folder.glob("[!.]*"))):
        raise InputError(
            f"{folder} holds other files, and is never overwritten. Give out (--out) a new folder."
        )


def _require_same(plan: StudyPlan, folder: Path) -> None:
    """Other options may replace an attempt in which no fit has finished, but never a result."""
    if (plan.folder / STUDY).exists():
        earlier = StudyPlan.read(plan.folder)
        if _folds(earlier) != _folds(plan) and any(map(earlier.fitted, _folds(earlier))):
            raise InputError(
                f"{folder} holds a cross-validation of other articles, options or code, and is never overwritten. "
                "Give out (--out) a new folder, or repeat the earlier command to go on with it."
            )


def _folds(plan: StudyPlan) -> list[StoredCell]:
    return [cell for cell in plan.cells if cell.model == MODEL and cell.fold != "all"]


def _conclude(study: Study, folder: Path) -> CrossValidation:
    plan, results = study.plan, Results(study.plan)
    failures = [f"{cell}: {error}" for cell, error in results.failures.items()]
    if len(results.models) < len(plan.models) or results.waiting:
        if failures:
            raise FoldsFailed(
                f"{len(failures)} of the fits failed; the same command retries them. {failures[0]}"
            )
        note = f"{results.waiting} of {len(plan.cells)} fits are left to other shards. The last writes the results."
        return CrossValidation(folder, None, [note])

    pooled = {model: _pooled(results, model) for model in plan.models}
    words = {name: in_words(model, with_input=False) for name, model in plan.models.items()}
    systems = {words[model]: System(parts["test"], parts.get("seen")) for model, parts in pooled.items()}
    comparison = Comparison(systems, reference=words[plan.reference])
    metrics = write_parts(folder, pooled[MODEL])
    write_parts(folder / "baseline", pooled[plan.reference])
    comparison.save(folder)
    notes = _notes(study, len(pooled[MODEL]["test"]))
    facts = [f"{len(_folds(plan))} folds", f"seed {plan.cells[0].seed}"]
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


def _notes(study: Study, tested: int) -> list[str]:
    model, baseline = map(in_words, study.plan.models.values())
    notes = [f"The model is {model}. The baseline is {baseline}."]
    if study.corpus.synthetic:
        notes.append("The demo corpus is synthetic: these results say nothing about real news.")
    if lacking := study.corpus.table["site"].null_count:
        notes.append(f"{lacking:,} articles have no site, so they were neither tested nor trained on.")
    if missing := len(study.corpus) - lacking - tested:
        notes.append(
            f"The model gave no prediction for {missing:,} articles. Is trainer.limit_test_batches set?"
        )
    return notes


def _method(results: Results) -> list[str]:
    train, val, seen = (results.size(FOLDED, part, MODEL) for part in ("train", "val", "seen"))
    return [
        "Outlets, which are publishers with all of their sites, are dealt into folds within their label. Each fold is "
        "tested once, on all of its articles, by a model that has seen none of its outlets and no copy of its "
        "articles. The scores are computed once, on the predictions of all folds together.",
        f"On average, a fold's model trained on {train}, with the classes weighted equally."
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
        notes.append(
            f"The model was then fitted on all sites. To use it: predict --ckpt_path {short_path(folder)}"
        )
    return notes
