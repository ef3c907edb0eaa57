"""From a study's options to its cells. Whatever can be refused before the first run is refused here."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lightning_unreliable.corpus import Corpus, ReadOptions, load_corpus, memory
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.grid import FOLDED, Cell, Draw, draws
from lightning_unreliable.probes import ProbeOptions
from lightning_unreliable.report.sections import remove_report
from lightning_unreliable.splits import Split, resolve_options, split_corpus
from lightning_unreliable.storage import cache_folder, write_parquet, writing
from lightning_unreliable.study.fits import Fit
from lightning_unreliable.study.options import CorpusOptions, Recipe, StudyOptions
from lightning_unreliable.study.plan import STUDY, StoredCell, StudyPlan
from lightning_unreliable.study.results import DIFFERENCES, RESULTS
from lightning_unreliable.terminal import counted, some
from lightning_unreliable.tracking import WandbOptions

log = logging.getLogger(__name__)

_REPORTED = ("cells", "transfer", "focus", "reference", "part")
"""The fields of a plan that its results and report depend on."""


@dataclass(frozen=True, eq=False)
class Study:
    """A plan, with what it takes to run it."""

    plan: StudyPlan
    options: StudyOptions
    corpus: Corpus
    others: dict[str, Corpus]
    fits: dict[str, Fit]
    """The neural models."""

    def split(self, cell: Cell) -> Split:
        needs_val = cell.model in self.fits and self.fits[cell.model].needs_val(cell.fold)
        return self._split(cell.draw, needs_val and cell.strategy == FOLDED)

    @lru_cache(maxsize=2)  # noqa: B019  (a split holds a label for every article, so few are kept)
    def _split(self, draw: Draw, needs_val: bool) -> Split:
        return split_corpus(self.corpus, draw.strategy, draw.seed, draw.options(self.options.data, needs_val))

    def save(self) -> None:
        """Write the plan, and the titles, so that the report needs no corpus."""
        folder = self.plan.folder
        earlier = earlier_plan(folder)
        if earlier and any(getattr(earlier, name) != getattr(self.plan, name) for name in _REPORTED):
            remove_report(folder)
            for name in (RESULTS, DIFFERENCES):
                with writing(folder / name):
                    (folder / name).unlink(missing_ok=True)
            if left := sum(map(earlier.fitted, set(earlier.cells) - set(self.plan.cells))):
                log.warning(
                    "The options or the articles have changed, which takes %s out of this study's results. They "
                    "stay on disk, and count again if you change back.",
                    counted(left, "finished run"),
                )
        self.plan.write()
        titles = self.corpus.table.select(["id", "site", "title"]).replace_schema_metadata()
        write_parquet(folder / self.plan.corpus["file"], titles)


def prepare_study(
    options: StudyOptions,
    folder: Path,
    wandb: WandbOptions,
    fits: Mapping[str, Fit] | None = None,
    more: tuple[Cell, ...] = (),
) -> Study:
    """Read the corpora and draw the splits. Nothing is written to `folder`.

    `fits` has the neural models whose options are resolved already, and `more` any cells beyond the grid.
    """
    earlier = earlier_plan(folder)
    transfer = {name: replace(own, path=as_path(own.path)) for name, own in options.transfer.items()}
    data = replace(options.data, path=as_path(options.data.path))
    if options.part == "val" and data.val_share is None:  # under site_fold, every model then needs a val part
        data.val_share = resolve_options(FOLDED)["val_share"]
    options = replace(options, data=data, transfer=transfer)
    recipes, models, identities, resolved = options.chosen, {}, {}, {}
    # A study stays on the commit of a Hub encoder that it began with, so that it can always go on.
    revisions = dict(own["pinned"] for own in earlier.models.values() if "pinned" in own) if earlier else {}
    for name, recipe in recipes.items():
        try:
            if recipe.probe:
                identities[name] = models[name] = {"kind": recipe.probe, "options": _probe_options(recipe)}
            else:
                fit = fits[name] if fits else Fit.of_recipe(recipe, options)
                resolved[name] = fit = fit.checked(options.strategies).pinned(revisions)
                identities[name], models[name] = fit.identity(), fit.description()
        except InputError as error:
            raise (error if fits else InputError(f"The model {name}: {error}")) from None

    corpus = load_corpus(options.data.path, options.data)
    if earlier and corpus.synthetic and not earlier.corpus["synthetic"]:
        raise InputError(
            f"{folder} holds a study of {earlier.corpus['name']}, which the demo corpus would replace. To go on "
            f"with it, repeat its whole command, with {option('path')}. For the demo, give another --out."
        )
    others = {name: _read_other(name, own, corpus, options) for name, own in options.transfer.items()}
    group = f"{folder.resolve().name[:64]}-{digest(str(folder.resolve()))[:6]}"
    plan = StudyPlan(
        folder=folder,
        group=wandb.group or (earlier.group if earlier else group),
        corpus=_own_facts(corpus),
        transfer={name: _other_facts(other) for name, other in others.items()},
        models=models,
        cells=[],
        focus=options.focus_strategy,
        reference=options.reference_model,
        part=options.part,
        wandb=asdict(wandb),
    )
    study = Study(plan, options, corpus, others, resolved)
    grid = [
        Cell(name, *draw)
        for draw in draws(options.strategies, options.seed_list, options.data)
        for name, recipe in recipes.items()
        if draw.strategy in (recipe.strategies or options.strategies)
    ]
    plan.cells.extend(_stored(cell, study, identities[cell.model]) for cell in (*grid, *more))
    return study


def earlier_plan(folder: Path) -> StudyPlan | None:
    """The plan of the study in `folder`. A folder that holds something else is refused."""
    try:
        # Listed first: another shard may be writing its drafts, and then the plan before all else.
        used = folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be opened: {error.strerror}. Give another --out.") from error
    if used and not (folder / STUDY).exists():
        raise InputError(f"{folder} holds files that are no study. Give --out a new or empty folder.")
    return StudyPlan.read(folder) if used else None


def as_path(articles: Any) -> Any:
    """Paths as text. A table in memory goes into the cache, since a fit can be another process."""
    if isinstance(articles, str | os.PathLike):
        return os.fspath(articles)
    if isinstance(articles, list | tuple):
        return [as_path(path) for path in articles]
    sources = memory.sources(articles)
    path = cache_folder("tables") / memory.stamp(articles) / f"{memory.NAME}.parquet"
    tables = [
        table.append_column("part", pa.repeat(source.part, len(table))) if source.part else table
        for source in sources
        for table in source.tables
    ]
    write_parquet(path, pa.concat_tables(tables, promote_options="default") if tables else pa.table({}))
    return str(path)


def digest(content: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())[:12]


def _stored(cell: Cell, study: Study, identity: dict[str, Any]) -> StoredCell:
    try:
        articles, refusal = study.split(cell).digest, None
    except InputError as error:
        articles, refusal = "", str(error)
    outlets = study.options.data.outlets  # they are a column of the predictions
    own = digest([articles, cell.strategy, cell.seed, identity, *([outlets] if outlets else [])])
    fold = "" if cell.fold is None else f"-fold{cell.fold}"
    path = f"runs/{cell.model}/{cell.strategy}/seed{cell.seed}{fold}-{own}"
    return StoredCell(**asdict(cell), digest=own, path=path, refusal=refusal)


def _probe_options(recipe: Recipe) -> dict[str, Any]:
    """A probe's options, with the defaults filled in."""
    known = [field.name for field in fields(ProbeOptions)] if recipe.probe == "logistic" else []
    if unknown := [name for name in recipe.options if name not in known]:
        raise InputError(
            f"the {recipe.probe} probe has no option {some(unknown)}. It has {some(known) or 'none'}."
        )
    if listed := [name for name, value in recipe.options.items() if isinstance(value, list)]:
        raise InputError(f"{some(listed)} takes one value. To compare several, list them under vary.")
    return asdict(ProbeOptions(**recipe.options)) if known else {}


def _facts(corpus: Corpus) -> dict[str, Any]:
    return {"name": corpus.name, "fingerprint": corpus.fingerprint, "classes": corpus.classes}


def _own_facts(corpus: Corpus) -> dict[str, Any]:
    sizes = {"articles": len(corpus), "sites": pc.count_distinct(corpus.table["site"]).as_py()}
    file = f"titles/{corpus.fingerprint[:12]}.parquet"
    return _facts(corpus) | sizes | {"synthetic": corpus.synthetic, "file": file}


def _other_facts(corpus: Corpus) -> dict[str, Any]:
    sites = corpus.table["site"].unique().drop_null().sort().to_pylist()
    return _facts(corpus) | {"site_names": sites, "domains": corpus.domains}


def _read_other(name: str, reading: CorpusOptions, corpus: Corpus, options: StudyOptions) -> Corpus:
    """Read a corpus as `predict` will, which prefers the columns that the model was trained with."""
    own = ReadOptions(**{field.name: getattr(reading, field.name) for field in fields(ReadOptions)})
    other = load_corpus(reading.path, own, labelled=False, preferred=options.data.columns)
    if not set(other.classes) & set(corpus.classes):
        raise InputError(
            f"The corpus {name} in --transfer shares no class with {corpus.name}: it has "
            f"{some(other.classes) or 'no labels'}, and not {some(corpus.classes)}. Classes are matched by "
            "name, so give it a label_map, site_labels or columns.label."
        )
    return other
