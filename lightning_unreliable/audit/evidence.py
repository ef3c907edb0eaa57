"""What the checks share. Each piece is computed once, when a check first asks for it."""

import json
import logging
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lightning_unreliable.audit.finding import excerpt
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.corpus import Corpus, read_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.probes import Grid, Input, ProbeResult, Probes, run_grid
from lightning_unreliable.probes.salience import SalientWord, salient_words
from lightning_unreliable.splits import STRATEGIES, options_for, split_corpus
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.copies import copy_groups
from lightning_unreliable.text.sampling import shuffled_rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evidence:
    corpus: Corpus
    options: AuditOptions
    source: Sequence[str]
    """The path and reading options, as a command line spells them."""

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every column but the text, indexed by row and in the order of the ids, so that ties fall alike."""
        table = self.corpus.table.drop_columns(["title", "body"])
        return table.to_pandas(date_as_object=False).sort_values("id")

    @cached_property
    def site_labels(self) -> pd.DataFrame:
        """Articles by site (rows, the largest first) and class."""
        counts = self.frame.groupby(["site", "label"]).size().unstack(fill_value=0)
        if counts.empty:
            raise InputError("No article has a site. Name the column of sites with --data.columns.site.")
        return counts.loc[counts.sum(axis=1).sort_values(ascending=False, kind="stable").index]

    @property
    def purity(self) -> float:
        """The share of articles that have their site's usual label."""
        return float(self.site_labels.max(axis=1).sum() / self.site_labels.to_numpy().sum())

    @property
    def labels_follow_sites(self) -> bool:
        return self.purity >= 0.9

    @cached_property
    def copy_group(self) -> pd.Series:
        """Each article's group of copies, in the order of `frame`."""
        return pd.Series(
            copy_groups(self.corpus, self.options.copy_threshold)[self.frame.index], self.frame.index
        )

    def originals(self, corpus: Corpus) -> np.ndarray:
        """One row from each group of copies, since a story that is printed twice is no house style."""
        order = shuffled_rows(corpus.table)
        return order[np.unique(copy_groups(corpus, self.options.copy_threshold)[order], return_index=True)[1]]

    @cached_property
    def probes(self) -> Probes:
        """The probes, on a sample of the corpus if it is large."""
        corpus, size = self.corpus, self.options.probe_articles
        if len(corpus) <= size:
            return Probes(corpus)
        log.info("The probes run on a random sample of %s articles (--probe_articles):", f"{size:,}")
        sample = read_corpus(take_rows(corpus.table, np.sort(shuffled_rows(corpus.table, seed=1)[:size])))
        return Probes(replace(sample, name=corpus.name, ambiguous_date=corpus.ambiguous_date))

    @cached_property
    def inputs(self) -> list[Input]:
        """The inputs that the corpus has text for. The last is the fullest."""
        columns: dict[Input, str] = {"title": "title", "pair": "body"}
        table = self.corpus.table
        return [input for input, name in columns.items() if pc.max(pc.binary_length(table[name])).as_py()]

    @cached_property
    def grid(self) -> Grid:
        strategies = [name for name in STRATEGIES if name != "given" or "part" in self.frame]
        baselines = ["majority", "site_lookup"][: 1 + self.frame.site.notna().any()]
        return self._run(strategies, self.inputs, baselines)

    @cached_property
    def shortcuts(self) -> Grid:
        """The probes that should find nothing."""
        dated = self.frame.date.notna().any() and not self.corpus.ambiguous_date
        return self._run(["random", "site"], [], ["date", "length"] if dated else ["length"])

    def _run(self, strategies: list[str], inputs: list[Input], baselines: list[str]) -> Grid:
        # No val part is drawn from a given train part: nothing is tuned.
        has_val = "part" in self.frame and (self.frame.part == "val").any()
        options = self.options if has_val else replace(self.options, val_share=0)
        return run_grid(self.probes, strategies, range(options.seeds), inputs, baselines, options)

    def logistic(self, strategy: str) -> ProbeResult:
        """The probe on the fullest input."""
        return self.grid.require("logistic", strategy, self.inputs[-1])

    @cached_property
    def salient(self) -> dict[Input, dict[str, dict[str, list[SalientWord]]]]:
        """By input, measure and class."""
        articles, top = self.probes.corpus.table, self.options.top_words
        if len(self.probes.corpus.classes) < 2:
            return {}
        counts = {input: self.probes.counts(input) for input in self.inputs}
        return {input: salient_words(own, articles, top) for input, own in counts.items() if own.matrix.nnz}

    def text(self, row: int, *columns: str) -> str:
        """The start of the first of these columns that is not empty."""
        return excerpt(next(filter(None, (self.corpus.table[name][row].as_py() for name in columns)), ""))

    def split_command(self, *strategies: str) -> str | None:
        """The command that writes a split by the first of these strategies that the corpus allows."""
        return next(filter(None, map(self._split_commands.get, strategies)), None)

    @cached_property
    def _split_commands(self) -> dict[str, str]:
        commands, usual = {}, vars(AuditOptions())
        for strategy in ("site_time", "site", "time"):
            options = options_for(strategy, self.options)
            with suppress(InputError):
                split_corpus(self.corpus, strategy, options=options)
                chosen = flags({name: value for name, value in vars(options).items() if value != usual[name]})
                words = ["split", *self.source, *chosen, "--strategy", strategy, "--out", f"{strategy}_split"]
                commands[strategy] = f"lightning-unreliable {shlex.join(words)}"
        return commands


def flags(options: Mapping[str, Any], prefix: str = "--") -> list[str]:
    """Options as a command line spells them.

    >>> flags({"columns": {"site": "outlet", "id": None}, "label_map": {1: "fake"}}, "--data.")
    ['--data.columns.site', 'outlet', '--data.label_map', '{"1": "fake"}']
    """
    words = []
    for name, value in options.items():
        if name == "columns" and value:
            words += flags(value if isinstance(value, Mapping) else vars(value), f"{prefix}columns.")
        elif isinstance(value, str | PathLike):
            words += [f"{prefix}{name}", str(value)]
        elif value is not None:
            words += [f"{prefix}{name}", json.dumps(value, ensure_ascii=False, default=str)]
    return words
