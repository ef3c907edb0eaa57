"""The points of a grid, and the splits that they are trained and scored on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lightning_unreliable.splits import SplitOptions, options_for, resolve_options

FOLDED = "site_fold"
"""The strategy that has several splits for each seed, whose predictions are pooled."""

Fold = int | Literal["all"] | None


class Draw(NamedTuple):
    """Names one split of a corpus."""

    strategy: str
    seed: int
    fold: Fold = None

    def options(self, shared: SplitOptions, needs_val: bool) -> SplitOptions:
        """The split's own options. A model that chooses nothing on val trains on all the other folds."""
        own = options_for(self.strategy, shared)
        if self.strategy != FOLDED:
            return own
        return replace(own, fold=self.fold, val_share=own.val_share if needs_val or own.val_share else 0)


@dataclass(frozen=True)
class Cell:
    """One model on one split."""

    model: str
    strategy: str
    seed: int
    fold: Fold = None

    @property
    def draw(self) -> Draw:
        return Draw(self.strategy, self.seed, self.fold)

    def __str__(self) -> str:
        fold = {None: "", "all": ", all sites"}.get(self.fold, f", fold {self.fold}")  # type: ignore[arg-type]
        return f"{self.model}, {self.strategy}, seed {self.seed}{fold}"


def group_by_seed[C: Cell](cells: Iterable[C]) -> dict[tuple[str, str, int], list[C]]:
    """For each model, strategy and seed, the cells that are scored together: one, or one for each fold."""
    grouped = defaultdict(list)
    for cell in cells:
        if cell.fold != "all":
            grouped[cell.model, cell.strategy, cell.seed].append(cell)
    return grouped


def draws(strategies: Iterable[str], seeds: Sequence[int], options: SplitOptions) -> list[Draw]:
    """Every strategy with every seed, and under site_fold with every fold.

    >>> [tuple(draw) for draw in draws(["site", "site_fold"], [7], SplitOptions(folds=2))]
    [('site', 7, None), ('site_fold', 7, 0), ('site_fold', 7, 1)]
    """
    folds = range(resolve_options(FOLDED, options=options_for(FOLDED, options))["folds"])
    return [
        Draw(strategy, seed, fold)
        for strategy in strategies
        for seed in seeds
        for fold in (folds if strategy == FOLDED else [None])
    ]
