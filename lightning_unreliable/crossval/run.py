"""From the options of `fit` to the study that cross-validates it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from lightning_unreliable import launcher
from lightning_unreliable.corpus import Columns
from lightning_unreliable.crossval.outputs import BEST, MODEL, CrossValidation, conclude, model_folds
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.grid import FOLDED, Cell
from lightning_unreliable.splits import options_for
from lightning_unreliable.study.fits import Fit, fit_args
from lightning_unreliable.study.options import DataOptions, Recipe, StudyOptions
from lightning_unreliable.study.plan import FOLDS, STUDY, StudyPlan, reads_bodies
from lightning_unreliable.study.prepare import Study, as_path, digest, prepare_study
from lightning_unreliable.study.runner import Runner, RunOptions, clear
from lightning_unreliable.terminal import some
from lightning_unreliable.tracking import WandbOptions, in_sweep

log = logging.getLogger(__name__)

# Each fold has a model of its own, so these cannot be pooled. A config or flag can turn them on again.
_DEFAULTS = ["--distances.enabled=false", "--embeddings.per_site=0"]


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
    study = _prepare(Fit.of_args([*_DEFAULTS, *args]), options)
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
        return conclude(study)


def _prepare(fit: Fit, options: CrossvalOptions) -> Study:
    config, own = fit.config, fit.config["data"]["init_args"]
    data = DataOptions(**{field.name: own[field.name] for field in fields(DataOptions)})
    data = replace(data, columns=Columns(**own["columns"]), fold=None)
    data.folds = data.folds if options.folds is None else options.folds
    if own["fold"] == "all" and data.val_share == 0:  # the config.yaml of an earlier crossval
        data.val_share = None
    used = asdict(options_for(FOLDED, data))
    if unused := [name for name, value in used.items() if value is None and getattr(data, name) is not None]:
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
    wandb = WandbOptions(**config["wandb"])
    if config["trainer"]["logger"] not in (None, True):  # as in fit, that takes the place of W&B
        wandb.mode = "disabled"
    study = prepare_study(grid, folder / FOLDS, wandb, {MODEL: fit}, more)
    if refusal := next((cell.refusal for cell in study.plan.cells if cell.refusal), None):
        raise InputError(refusal)
    _require_same(study.plan, folder)
    return study


def _require_own(folder: Path) -> None:
    others = any(path.name != FOLDS for path in folder.glob("[!.]*"))
    if folder.is_file() or (others and not (folder / FOLDS / STUDY).exists()):
        raise InputError(
            f"{folder} holds other files, and is never overwritten. Give out (--out) a new folder."
        )


def _require_same(plan: StudyPlan, folder: Path) -> None:
    """Other options may replace an attempt in which no fit has finished, but never a result."""
    if (plan.folder / STUDY).exists():
        earlier = StudyPlan.read(plan.folder)
        if model_folds(earlier) != model_folds(plan) and any(map(earlier.fitted, model_folds(earlier))):
            raise InputError(
                f"{folder} holds a cross-validation of other articles, options or code, and is never overwritten. "
                "Give out (--out) a new folder, or repeat the earlier command to go on with it."
            )
