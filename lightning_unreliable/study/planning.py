"""From a study's options to its cells. Whatever can be refused before the first run is refused here."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import xxhash

from lightning_unreliable.corpus import Corpus, ReadOptions, load_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import Split, options_for, split_corpus
from lightning_unreliable.storage import write_parquet
from lightning_unreliable.study.fits import Commands, describe_fit, fit_identity, resolve_fit
from lightning_unreliable.study.options import CorpusOptions, StudyOptions
from lightning_unreliable.study.plan import STUDY, Cell, Plan
from lightning_unreliable.study.probe import probe_options
from lightning_unreliable.study.sections import remove_report
from lightning_unreliable.terminal import some
from lightning_unreliable.tracking import WandbOptions


@dataclass(frozen=True)
class Study:
    """A plan, with what it takes to run it."""

    plan: Plan
    options: StudyOptions
    corpus: Corpus
    others: dict[str, Corpus]
    split: Callable[[str, int], Split]
    fits: dict[str, dict[str, Any]]
    """All options of `fit` for each neural model."""

    def save(self) -> None:
        """Write the plan, and the titles, so that the report needs no corpus."""
        folder = self.plan.folder
        if (folder / STUDY).exists() and Plan.read(folder).cells != self.plan.cells:
            remove_report(folder)  # it is of other data or options
        self.plan.write()
        titles = self.corpus.table.select(["id", "site", "title"]).replace_schema_metadata()
        write_parquet(folder / self.plan.corpus["file"], titles)


def plan_study(options: StudyOptions, folder: Path, wandb: WandbOptions, commands: Commands) -> Study:
    """Read the corpora and draw the splits. Nothing is written to `folder`."""
    group = _earlier_group(folder)
    models, identities, fits = {}, {}, {}
    for name, recipe in options.chosen.items():
        try:
            if recipe.probe:
                identities[name] = {"kind": recipe.probe, "options": probe_options(recipe)}
                models[name] = identities[name]
            else:
                fits[name] = resolve_fit(recipe, options, commands)
                identities[name] = fit_identity(fits[name])
                models[name] = describe_fit(fits[name])
        except InputError as error:
            raise InputError(f"The model {name}: {error}") from error

    corpus = load_corpus(options.data.path, options.data)
    others = {name: _read_other(name, own, corpus, options) for name, own in options.transfer.items()}

    @lru_cache(maxsize=1)  # a split holds a label for every article
    def split(strategy: str, seed: int) -> Split:
        return split_corpus(corpus, strategy, seed, options_for(strategy, options.data))

    cells = []
    for strategy in options.strategies:
        runners = [name for name in models if strategy in options.strategies_of(name)]
        for seed in options.seed_list if runners else ():
            try:
                articles, refusal = split(strategy, seed).digest, None
            except InputError as error:
                articles, refusal = "", str(error)
            for name in runners:
                digest = _digest([articles, strategy, seed, identities[name]])
                path = f"runs/{name}/{strategy}/seed{seed}-{digest}"
                cells.append(Cell(name, strategy, seed, digest, path, refusal))

    plan = Plan(
        folder=folder,
        group=wandb.group or group or f"{folder.resolve().name[:64]}-{_digest(str(folder.resolve()))[:6]}",
        corpus=_own_facts(corpus),
        transfer={name: _other_facts(other) for name, other in others.items()},
        models=models,
        cells=cells,
        focus=options.focus_strategy,
        reference=options.reference_model,
        part=options.part,
        wandb=asdict(wandb),
    )
    return Study(plan, options, corpus, others, split, fits)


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


def _earlier_group(folder: Path) -> str | None:
    """The W&B group of the study in `folder`. A folder that holds something else is refused."""
    try:
        # Listed first: another shard may be writing its drafts, and then the plan before all else.
        used = folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be opened: {error.strerror}. Give another --out.") from error
    if used and not (folder / STUDY).exists():
        raise InputError(f"{folder} holds files that are no study. Give --out a new or empty folder.")
    return Plan.read(folder).group if used else None


def _digest(content: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())[:12]
