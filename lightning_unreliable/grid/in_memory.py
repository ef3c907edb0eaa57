"""A grid of probes, which are so quick that nothing needs storing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from lightning_unreliable.errors import InputError
from lightning_unreliable.grid.cells import Cell, Draw, draws
from lightning_unreliable.grid.estimates import Estimates
from lightning_unreliable.probes import Probes, Scorer
from lightning_unreliable.splits import Split, SplitOptions, split_corpus
from lightning_unreliable.text.words import in_threads


def run_probes(
    probes: Probes,
    models: Mapping[str, Callable[[Split], Scorer]],
    strategies: Sequence[str],
    seeds: Sequence[int],
    options: SplitOptions | None = None,
    equal_classes: bool = False,
) -> Estimates:
    """Fit each model on each split. A strategy that the corpus cannot have is noted in `refused`.

    With `equal_classes`, every training part is subsampled as the random strategy subsamples its own.

    >>> from lightning_unreliable.corpus import read_corpus
    >>> probes = Probes(read_corpus("demo"))
    >>> found = run_probes(probes, {"lookup": probes.site_lookup}, ["random", "site"], seeds=[0, 1])
    >>> found.accuracy("lookup", "random").mean, found.accuracy("lookup", "site").mean
    (1.0, 0.5)
    """
    options = options or SplitOptions()
    # A given split is the same with every seed, and so are the probes.
    wanted = [d for d in draws(strategies, seeds, options) if d.strategy != "given" or d.seed == seeds[0]]
    splits, refused = {}, {}
    for draw in wanted:
        try:
            own = draw.options(options, needs_val=False)
            split = split_corpus(probes.corpus, draw.strategy, draw.seed, own)
            splits[draw] = _with_equal_classes(split) if equal_classes else split
        except InputError as error:
            refused[draw.strategy] = str(error)

    def fit(draw: Draw) -> dict[Cell, dict[str, pa.Table]]:
        split, found = splits[draw], {}
        for name, model in models.items():
            try:
                found[Cell(name, *draw)] = probes.predict_parts(model(split), split)
            except InputError as error:
                refused[draw.strategy] = str(error)
        return found

    # The cores are better spent on several fits than on the short vector operations of one.
    with threadpool_limits(1):
        tables = {
            c: parts for own in in_threads(fit, list(splits), "fitting probes") for c, parts in own.items()
        }
    return Estimates(
        [Cell(name, *draw) for draw in wanted for name in models],
        {cell: splits[cell.draw].manifest for cell in tables},
        lambda cell, part: tables[cell].get(part),
        refused,
    )


def _with_equal_classes(split: Split) -> Split:
    train, parts = split.parts["train"], split.manifest["parts"]
    labels, least = split.labels[train], min(parts["train"]["labels"].values())
    rng, kept = np.random.default_rng(split.manifest["seed"]), np.zeros(len(train), bool)
    for label in split.manifest["classes"]:
        kept[rng.permutation(np.flatnonzero(labels == label))[:least]] = True
    parts = parts | {"train": parts["train"] | {"articles": int(kept.sum())}}
    return replace(
        split, parts=split.parts | {"train": train[kept]}, manifest=split.manifest | {"parts": parts}
    )
