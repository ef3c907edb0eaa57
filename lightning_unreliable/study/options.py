"""The options of a study, and the models that it knows by name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any, Literal

from lightning_unreliable.corpus import ReadOptions
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.probes import TUNED
from lightning_unreliable.splits import SplitOptions, options_for, resolve_options
from lightning_unreliable.terminal import some

MOST_SEEDS = 1000
MOST_VARIANTS = 200
# A name becomes a folder, also on file systems that ignore case.
_NAME = re.compile(r"[a-z0-9][a-z0-9_+.-]{0,47}(?<!\.)")


@dataclass(kw_only=True, eq=False)
class CorpusOptions(ReadOptions):
    """A corpus, and how to read it."""

    path: str | list[str]
    """A file, folder, archive or glob, or a list of them."""


@dataclass(kw_only=True, eq=False)
class DataOptions(SplitOptions, CorpusOptions):
    """The study's corpus. An option of the splits goes to the strategies that it applies to."""

    path: str | list[str] = "demo"
    """A file, folder, archive or glob, or a list of them; demo is the synthetic corpus."""


@dataclass(kw_only=True)
class FitOptions:
    """What `fit` is given."""

    configs: list[str] = field(default_factory=list)
    """Configs, stacked in this order, such as [ddp.yaml]."""
    options: dict[str, Any] = field(default_factory=dict)
    """Options without their dashes, such as '{trainer.max_epochs: 1}'."""
    vary: dict[str, list[Any]] = field(default_factory=dict)
    """Options with several values, such as '{model.c: [0.01, 0.1]}'. Each combination becomes a model."""


@dataclass(kw_only=True)
class Recipe(FitOptions):
    """One model of a study: a probe with its options, or what `fit` is given."""

    probe: Literal["majority", "logistic"] | None = None
    """The probe to fit, in place of a neural model."""
    strategies: list[str] | None = None
    """Run it under only these of the study's strategies."""

    def variants(self, name: str, shared: FitOptions) -> dict[str, Recipe]:
        """A recipe for each combination of the values to vary, named after them where they can name a folder.

        >>> list(Recipe(probe="logistic", vary={"c": [0.1, 10]}).variants("probe", FitOptions()))
        ['probe-0.1', 'probe-10']
        """
        vary = self.vary if self.probe else shared.vary | self.vary
        if not 0 < prod(map(len, vary.values())) <= MOST_VARIANTS:
            raise InputError(
                f"vary must give the model {name} from 1 to {MOST_VARIANTS} combinations of values."
            )
        combinations = list(product(*vary.values()))
        names = ["-".join([name, *map(str, values)]).lower() for values in combinations]
        if len(set(names)) < len(names) or not all(map(_NAME.fullmatch, names)):
            names = [f"{name[:44]}-{number}" for number in range(1, len(names) + 1)]
        return {
            own: replace(self, options=self.options | dict(zip(vary, values, strict=True)), vary=vary)
            for own, values in zip(names, combinations, strict=True)
        }


RECIPES = {
    "majority": Recipe(probe="majority"),
    "probe": Recipe(probe="logistic", options={"input": "title"}),
    "probe_pair": Recipe(probe="logistic", options={"input": "pair"}),
    "tfidf_title": Recipe(probe="logistic", options={"input": "title", **TUNED}),
    "tfidf": Recipe(probe="logistic", options={"input": "pair", **TUNED}),
    "frozen_title": Recipe(configs=["frozen.yaml"], options={"model.pair": False}),
    "frozen": Recipe(configs=["frozen.yaml"]),
    "title": Recipe(configs=["site_split.yaml"]),
    "pair": Recipe(configs=["site_split.yaml", "pair.yaml"]),
}


@dataclass(kw_only=True)
class StudyOptions:
    """What a study runs and compares."""

    data: DataOptions = field(default_factory=DataOptions)
    """The corpus and its splits, which all models share."""
    models: list[str] = field(default_factory=lambda: ["majority", "probe"])
    """The models, by name: majority, probe, probe_pair, tfidf_title, tfidf, frozen_title, frozen, title, pair,
    or your recipes."""
    recipes: dict[str, Recipe] = field(default_factory=dict)
    """Models of your own, as in '{slow: {configs: [site_split.yaml], options: {trainer.max_epochs: 9}}}'."""
    fit: FitOptions = field(default_factory=FitOptions)
    """Given to every neural model, after its recipe's configs and before its recipe's options."""
    strategies: list[str] = field(default_factory=lambda: ["random", "site"])
    """The split strategies."""
    seeds: int | list[int] = 5
    """How many seeds, from 0, or a list of them. A seed sets the split, or the deal of the folds, and the training."""
    transfer: dict[str, CorpusOptions] = field(default_factory=dict)
    """Other corpora to score, as in '{later: {path: 2019.csv}}'. Classes are matched by name."""
    focus: str | None = None
    """The strategy whose runs the figures, the site distances and transfer are about. Unless set, site_fold
    or else site."""
    reference: str | None = None
    """The model that the others are compared with. The first logistic probe unless set."""
    part: Literal["test", "val"] = "test"
    """The part that is compared and analysed. Use val for as long as you choose between models."""

    def __post_init__(self) -> None:
        require_names("--recipes", self.recipes)
        require_names("--transfer", self.transfer)
        if unknown := [name for name in self.models if name not in RECIPES | self.recipes]:
            raise InputError(
                f"There is no model {some(unknown)}. The models are {some(RECIPES | self.recipes, 40)}. "
                "Define your own under --recipes."
            )
        if not 0 < (self.seeds if isinstance(self.seeds, int) else len(self.seeds)) <= MOST_SEEDS:
            raise InputError(f"--seeds must be a number from 1 to {MOST_SEEDS}, or a list such as '[0, 7]'.")
        listed: dict[str, list] = {
            "models": self.models,
            "strategies": self.strategies,
            "seeds": self.seed_list,
        }
        for name, values in listed.items():
            if not values or len(set(values)) < len(values):
                raise InputError(f"--{name} must list at least one, and none twice, not {values}.")
        if self.data.fold is not None:
            raise InputError(f"A study runs every fold of site_fold. Remove {option('fold')}.")
        for strategy in self.strategies:
            resolve_options(strategy, min(self.seed_list), options_for(strategy, self.data))
        for name, recipe in self.chosen.items():
            if recipe.probe and recipe.configs:
                raise InputError(f"The recipe {name} has both a probe and configs for fit. Remove one.")
            for strategy in recipe.strategies or ():
                resolve_options(strategy)
            if recipe.strategies is not None and not set(recipe.strategies) & set(self.strategies):
                raise InputError(f"The recipe {name} runs under none of --strategies. Add one of its own.")
        for name, choices in (("focus", self.strategies), ("reference", list(self.chosen))):
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"--{name} must be one of {some(choices, 40)}, not {getattr(self, name)}.")
        if self.transfer and self.focus_strategy == "random_label":
            raise InputError(
                "Permuted labels do not transfer. Give another --focus, or leave out --transfer."
            )

    @property
    def chosen(self) -> dict[str, Recipe]:
        """The recipe of each model, after those with values to vary have been spelled out."""
        chosen: dict[str, Recipe] = {}
        for name in self.models:
            variants = (RECIPES | self.recipes)[name].variants(name, self.fit)
            if twice := chosen.keys() & variants.keys():
                raise InputError(f"Two models would be named {some(sorted(twice))}. Rename one recipe.")
            chosen |= variants
        return chosen

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds)) if isinstance(self.seeds, int) else self.seeds

    @property
    def focus_strategy(self) -> str:
        preferred = [self.focus, "site_fold", "site", "site_time", "given", "time", "random"]
        return next((name for name in preferred if name and name in self.strategies), self.strategies[0])

    @property
    def reference_model(self) -> str:
        probes = [name for name, recipe in self.chosen.items() if recipe.probe == "logistic"]
        return self.reference or [*probes, *self.chosen][0]


def require_names(option: str, names: Iterable[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(str(name)):
            raise InputError(
                f"'{name}' in {option} cannot name a folder. Use up to 48 small letters, digits and _+.-"
            )
