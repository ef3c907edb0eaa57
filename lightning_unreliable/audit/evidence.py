"""What the checks share. Each piece is computed once, when a check first asks for it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lightning_unreliable.audit.commands import changed_flags, command_line
from lightning_unreliable.audit.finding import excerpt
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.audit.scores import Result, run_all
from lightning_unreliable.corpus import Corpus, ReadOptions, load_corpus
from lightning_unreliable.corpus.identity import shuffled_rows
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.probes import Input, Probes
from lightning_unreliable.probes.salience import SalientWord, salient_words
from lightning_unreliable.splits import HOLDS_OUT_SITES, STRATEGIES, narrow_warning, options_for
from lightning_unreliable.tables import take_rows
from lightning_unreliable.terminal import counted
from lightning_unreliable.text.boilerplate import Boilerplate, find_boilerplate
from lightning_unreliable.text.copies import copy_groups
from lightning_unreliable.text.giveaways import ClassSample, Giveaway
from lightning_unreliable.text.junk import NOTEWORTHY_SHARE, junk_kinds, text_keys
from lightning_unreliable.text.self_naming import SelfNaming, find_self_naming

log = logging.getLogger(__name__)

LEAST_TEST_ARTICLES = 20
LEAST_OUTLETS = 3
DOMINANT_SHARE = 2 / 3


@dataclass(frozen=True)
class Evidence:
    corpus: Corpus
    options: AuditOptions
    source: Sequence[str]
    """The path and reading options, as a command line spells them."""
    brief: bool = False
    """Whether to fit only the probes of the headline, and to leave out the curve of more sites."""

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every column but the text, indexed by row and in the order of the ids, so that ties fall alike."""
        frame = self.corpus.table.drop_columns(["title", "body"]).to_pandas(date_as_object=False)
        return frame.assign(outlet=frame.site.map(self.corpus.outlets)).sort_values("id")

    @cached_property
    def site_labels(self) -> pd.DataFrame:
        """Articles by site (rows, the largest first) and class."""
        counts = self.frame.groupby(["site", "label"]).size().unstack(fill_value=0)
        if counts.empty:
            raise InputError(
                f"No article has a site. Name the column of sites with {option('columns.site')}."
            )
        return counts.loc[counts.sum(axis=1).sort_values(ascending=False, kind="stable").index]

    @cached_property
    def outlet_shares(self) -> dict[str, pd.Series]:
        """For each class, the share that each outlet has in its articles with a site, the largest first."""
        counts = self.site_labels.groupby(self.corpus.outlets).sum()
        return {
            label: own[own > 0].sort_values(ascending=False, kind="stable") / own.sum()
            for label, own in counts.items()
        }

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
        """One row from each group of copies, in a random order. A story printed twice is no habit."""
        order = shuffled_rows(corpus.table)
        first = np.unique(copy_groups(corpus, self.options.copy_threshold)[order], return_index=True)[1]
        return order[np.sort(first)]

    @cached_property
    def text_keys(self) -> pd.DataFrame:
        return text_keys(self.corpus.table)

    @cached_property
    def junk(self) -> np.ndarray:
        """The kind of junk that each row is, or ""."""
        return junk_kinds(self.corpus)

    @cached_property
    def class_sample(self) -> ClassSample:
        if len(self.corpus.classes) < 2:
            raise InputError("It takes two classes to find what tells them apart.")
        rows = self.originals(self.corpus)
        return ClassSample(self.corpus.table, rows[self.junk[rows] == ""])

    @cached_property
    def marks(self) -> list[Giveaway]:
        return self.class_sample.marks()

    @cached_property
    def habits(self) -> list[Giveaway]:
        return self.class_sample.habits()

    @cached_property
    def boilerplate(self) -> list[Boilerplate]:
        return find_boilerplate(self.corpus.table, self.originals(self.corpus))

    @cached_property
    def self_naming(self) -> list[SelfNaming]:
        return find_self_naming(self.corpus.table, self.corpus.domains, self.originals(self.corpus))

    @cached_property
    def probes(self) -> Probes:
        """The probes, on a sample of the corpus if it is large."""
        corpus, size = self.corpus, self.options.probe_articles
        if len(corpus) <= size:
            return Probes(corpus)
        log.info("The probes run on a random sample of %s articles (--probe_articles).", f"{size:,}")
        rows = np.sort(shuffled_rows(corpus.table, seed=1)[:size])
        as_they_are = ReadOptions(label_map={name: name for name in corpus.classes})
        sample = load_corpus(take_rows(corpus.table, rows), as_they_are, quiet=True)
        kept = {
            name: getattr(corpus, name) for name in ("name", "ambiguous_date", "domains", "outlet_choices")
        }
        return Probes(replace(sample, **kept))

    @cached_property
    def inputs(self) -> list[Input]:
        """The inputs that the corpus has text for. The last is the fullest."""
        columns: dict[Input, str] = {"title": "title", "pair": "body"}
        table = self.corpus.table
        return [input for input, name in columns.items() if pc.max(pc.binary_length(table[name])).as_py()]

    @cached_property
    def _grid(self) -> tuple[dict[tuple[str, str], Result], dict[str, str]]:
        if self.brief:
            return run_all(self.probes, self.inputs[-1:], ["random"], self.options)
        strategies = [
            name for name in STRATEGIES if name != FOLDED and (name != "given" or "part" in self.frame)
        ]
        return run_all(self.probes, self.inputs, strategies, self.options)

    @property
    def results(self) -> dict[tuple[str, str], Result]:
        """By model and strategy."""
        return self._grid[0]

    @property
    def refused(self) -> dict[str, str]:
        return self._grid[1]

    def result(self, strategy: str, model: str | None = None) -> Result:
        """That of TF-IDF on the fullest input, unless a model is named. Without one, `InputError` says why."""
        if found := self.results.get((model or self.inputs[-1], strategy)):
            return found
        raise InputError(self.refused.get(strategy, f"The {strategy} split was not scored."))

    def lack(self, strategy: str) -> str | None:
        """What the corpus lacks for a strategy's score to speak for it, or None."""
        try:
            lack = self._too_few_outlets() if strategy in HOLDS_OUT_SITES else None
            result = None if lack else self.result(strategy)
        except InputError as error:
            return str(error)
        if result and (size := result.size().articles) < LEAST_TEST_ARTICLES:
            return f"The {strategy} split has only {counted(size, 'test article')}. Add articles."
        return next(filter(None, map(narrow_warning, result.manifests)), None) if result else lack

    def _too_few_outlets(self) -> str | None:
        if (without := self.frame.site.isna().mean()) > 0.5 and len(self.site_labels):
            return f"{without:.0%} of the articles have no site. Name a fuller {option('columns.site')}."
        for label, shares in self.outlet_shares.items():
            if len(shares) < LEAST_OUTLETS:
                sites = counted(len(shares), "site")
                return f"The class {label} comes from {sites}, and needs {LEAST_OUTLETS} or more."
            if shares.iloc[0] >= DOMINANT_SHARE:
                return (
                    f"One site, {shares.index[0]}, wrote {shares.iloc[0]:.0%} of the class {label}, so a score "
                    "would speak for that site alone. Add sites, or cap each one with clean --max_per_site."
                )
        return None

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

    def clean_command(self, *more: str) -> str:
        threshold = changed_flags(AuditOptions(copy_threshold=self.options.copy_threshold), AuditOptions())
        return command_line("clean", *self.source, *threshold, *more, "--out", "cleaned")

    @property
    def has_junk(self) -> bool:
        return bool((self.junk != "").mean() > NOTEWORTHY_SHARE)

    def split_command(self, *strategies: str) -> str | None:
        """The command that writes a split by the first of these strategies that the corpus supports.

        A split keeps junk, so a corpus that has much of it is cleaned first.
        """
        if not (strategy := next((own for own in strategies if not self.lack(own)), None)):
            return None
        chosen = changed_flags(options_for(strategy, self.options), options_for(strategy, AuditOptions()))
        words = [*chosen, "--strategy", strategy, "--out", f"{strategy}_split"]
        if self.has_junk:
            return f"{self.clean_command()} && {command_line('split', 'cleaned', *words)}"
        return command_line("split", *self.source, *words)

    @property
    def site_split_command(self) -> str | None:
        return self.split_command("site", FOLDED)
