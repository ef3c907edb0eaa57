"""`score`: from systems' tables to their comparison and its files."""

import logging
from collections.abc import Mapping
from dataclasses import fields, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lightning_unreliable.analysis import TrainingSites, classes_of
from lightning_unreliable.analysis.predictions import NONE, labelled, with_outlets
from lightning_unreliable.corpus import Columns, Corpus, ReadOptions, load_corpus
from lightning_unreliable.corpus.columns import Header
from lightning_unreliable.corpus.outlets import group_outlets
from lightning_unreliable.corpus.sites import site_namer
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.scoring.answers import ClassNames, read_answers
from lightning_unreliable.scoring.comparison import Comparison, System
from lightning_unreliable.scoring.matching import Gold, match
from lightning_unreliable.scoring.options import ScoreOptions, flag
from lightning_unreliable.scoring.page import comparison_report
from lightning_unreliable.scoring.sources import (
    Source,
    listed_sites,
    named,
    own_gold,
    read_source,
    stored_source,
)
from lightning_unreliable.splits.files import require_unused
from lightning_unreliable.terminal import counted, printable, some

log = logging.getLogger(__name__)

MOST_CLASSES = 100


def score_systems(
    systems: Any, corpus: Any = None, out: Path | str | None = None, **options: Any
) -> Comparison:
    """Score anyone's predictions, with intervals over outlets, and compare them.

    >>> import pandas as pd
    >>> rows = {"site": ["a", "a", "b", "c"], "label": ["fake", "fake", "true", "true"], "p_fake": [0.9, 0.2, 0.1, 0.3]}
    >>> score_systems({"mine": pd.DataFrame(rows)}).scores[["system", "balanced_accuracy"]]
      system  balanced_accuracy
    0   mine               0.75

    Args:
        systems: A DataFrame, the path of a table, or a run's or crossval's folder; a list of them; or a dict of them
            by name.
        corpus: What `read_corpus` takes or returns. Tables with their own labels need none.
        out: A new or empty folder for the report and the tables.
        **options: The fields of `ScoreOptions`, and the options of `read_corpus`. `training_sites` can also be a list.

    Raises:
        InputError: A table or an option cannot be used.
    """
    own = ScoreOptions(**{f.name: options.pop(f.name) for f in fields(ScoreOptions) if f.name in options})
    reading, given = ReadOptions(**options), named(systems)
    if not isinstance(reading.columns, Columns):
        reading.columns = Columns(**reading.columns or {})
    folder = None if out is None else Path(out).expanduser()
    if folder:
        require_unused(folder)
    if not given:
        raise InputError("There is no system to score. Give a table of predictions.")
    sources = {
        name: read_source(name, one, reading, own.column, corpus is not None) for name, one in given.items()
    }
    headers = [Header(one.where, one.table.column_names) for one in sources.values()]
    if own.column and all(header.find(own.column, flag("column")) is None for header in headers):
        raise headers[0].lacks(own.column, f"Give {flag('column')} one of them.")
    corpus = None if corpus is None else load_corpus(corpus, reading)
    comparison = Comparison(_systems(sources, corpus, reading, own), own.reference)
    if folder:
        comparison.save(folder)
        comparison_report(comparison, "Scores", corpus.name if corpus else some(given, 3)).save(folder)
    return comparison


def _systems(
    sources: Mapping[str, Source], corpus: Corpus | None, reading: ReadOptions, options: ScoreOptions
) -> dict[str, System]:
    # A run is scored as it stored itself, unless its labels or sites are to come from elsewhere.
    anew = corpus or reading.label_map or reading.site_labels or reading.site_aliases or reading.outlets
    ready = {
        name: own.stored for name, own in sources.items() if own.stored and "label" in own.facts and not anew
    }
    tables = {name: own for name, own in sources.items() if name not in ready}
    if corpus:
        reading = ReadOptions(**corpus.read_with)
        columns = [
            name for name in ("id", "site", "date", "label", "part") if name in corpus.table.column_names
        ]
        whole = Gold(corpus.table.select(columns), corpus.classes, corpus.outlets, corpus.domains)
    else:
        whole = _gold(tables, ready, reading)
    if len(whole.classes) > MOST_CLASSES:
        raise InputError(
            f"The labels have {len(whole.classes):,} different values ({some(whole.classes, 3)}), and the most is "
            f"{MOST_CLASSES}. Name the column of classes with {option('columns.label')}."
        )
    names = ClassNames(whole.classes, options.answers, reading.label_map)
    if strange := [name for name in (options.answers or {}).values() if not ClassNames(whole.classes)(name)]:
        raise InputError(
            f"{flag('answers')} maps to {some(strange)}, but the classes are {some(whole.classes)}."
        )
    gold, notes = _expected(whole, [own for own in tables.values() if not own.is_run], options.sample)
    if corpus and corpus.synthetic:
        notes.append("The demo corpus is synthetic: these results say nothing about real news.")

    def matched(source: Source, gold: Gold, options: ScoreOptions) -> System:
        answers = read_answers(source.table, source.where, names, options)
        log.info(
            "%s",
            printable(f"{source.where}: {len(source.table):,} rows, {some([*source.columns, answers.how])}"),
        )
        return match(source.ids, answers, gold, source.where)

    def of_run(source: Source) -> System:
        """A run was meant to answer for its own part alone."""
        return matched(source, _listed(whole, [source]), ScoreOptions())

    systems, only_runs = {}, all(source.is_run for source in sources.values())
    for name, source in sources.items():
        if name in ready:
            system = ready[name]
        elif source.stored and source.is_run:
            seen = source.stored.seen and of_run(stored_source(source.where, source.stored.seen)).predictions
            own = of_run(source)
            system = replace(own, seen=seen, training=source.stored.training)
        else:
            system = matched(source, gold, options)
            system = replace(system, notes=[*system.notes, *notes])
        # A run knows its own training sites. A list for all systems is meant for it only if there is no other.
        is_meant = not system.training or isinstance(options.training_sites, Mapping) or only_runs
        if (sites := _training_sites(options, name, sources)) is not None and is_meant:
            system = _parted(system, sites, whole, reading)
        systems[name] = system
    if ready:
        _require_same_labels(systems)
    return systems


def _gold(tables: Mapping[str, Source], runs: Mapping[str, System], reading: ReadOptions) -> Gold:
    """The labels come from the tables that have some, or else from the first run."""
    by_site = reading.site_labels is not None
    if own := [one for one in tables.values() if "label" in one.facts or (by_site and "site" in one.facts)]:
        return own_gold(own, reading)
    if not runs:
        raise InputError(
            f"{some(one.where for one in tables.values())}: no column holds the true labels. Give the corpus as corpus "
            f"(--data.path), or name the column with {option('columns.label')}."
        )
    table = with_outlets(labelled(next(iter(runs.values())).predictions))
    outlets = table.group_by(["site", "outlet"]).aggregate([]).drop_null().to_pydict()
    return Gold(table, classes_of(table), dict(zip(outlets["site"], outlets["outlet"], strict=True)), {})


def _expected(whole: Gold, tables: list[Source], sample: bool) -> tuple[Gold, list[str]]:
    """The articles that the tables should have a row for, and a note if those are not all."""
    total = len(whole.articles)
    if not tables or not (sample or "part" in whole.articles.column_names):
        return whole, []
    gold = _listed(whole, tables)
    if sample:
        left = total - len(gold.articles)
        return gold, [f"Only a sample is scored: {left:,} of the {total:,} articles are in no table."] * bool(
            left
        )
    parts = gold.articles["part"].unique()
    gold = replace(whole, articles=whole.articles.filter(pc.is_in(whole.articles["part"], parts)))
    return gold, [
        f"The corpus has parts. Those that the tables have rows of are scored: {some(parts.to_pylist())}."
    ]


def _listed(whole: Gold, sources: list[Source]) -> Gold:
    """The articles that some source has a row for. If there is none, all, for `match` to say so."""
    rows = np.unique(np.concatenate([whole.rows(own.ids) for own in sources]))
    rows = rows[rows != NONE]
    return replace(whole, articles=whole.articles.take(rows)) if len(rows) else whole


def _training_sites(options: ScoreOptions, name: str, systems: Mapping[str, Source]) -> list[str] | None:
    given = options.training_sites
    if isinstance(given, Mapping):
        if strange := given.keys() - systems.keys():
            raise InputError(
                f"{flag('training_sites')} names {some(strange)}, but the systems are {some(systems)}."
            )
        given = given.get(name)
    return None if given is None else list(listed_sites(given))


def _parted(system: System, written: list[str], gold: Gold, reading: ReadOptions) -> System:
    """Score apart the articles whose outlet was in training."""
    trained_on = set(filter(None, map(site_namer(reading.site_aliases), written)))
    table = system.predictions
    sites = table["site"].unique().drop_null()
    if not trained_on or not len(sites):
        raise InputError(
            f"{flag('training_sites')} lists no site."
            if len(sites)
            else f"{flag('training_sites')} needs the articles' sites. Name their column with {option('columns.site')}."
        )
    joined = {site: outlet for site, outlet in gold.outlets.items() if site != outlet}
    outlets = group_outlets(
        {*trained_on, *gold.outlets, *sites.to_pylist()}, gold.domains, joined | (reading.outlets or {})
    )
    _require_same_spelling(trained_on, sites.to_pylist(), outlets, gold.domains)
    known = system.training.domains if system.training else {}
    training = TrainingSites(known | dict.fromkeys(trained_on), outlets=outlets)
    notes = list(system.notes)
    if siteless := table["site"].null_count:
        notes.append(
            f"There is no site for {counted(siteless, 'article')}. Such articles count as unseen, but may be of a "
            "training site."
        )
    if not any(training.contain(sites.to_pylist())):
        notes.append(
            f"None of the {len(trained_on):,} training sites ({some(sorted(trained_on), 3)}) is among the sites "
            f"that are scored ({some(sites.sort().to_pylist(), 3)})."
        )
    return replace(system.parted(training), notes=notes)


def _require_same_spelling(
    trained_on: set[str], scored: list[str], outlets: Mapping[str, str], domains: Mapping[str, str]
) -> None:
    """A domain finds its publisher's name only where the two are alike. The rest would pass for unseen sites."""
    matched = {outlets[site] for site in trained_on} & {outlets[site] for site in scored}
    listed, others = (
        [site for site in sorted(own) if outlets[site] not in matched] for own in (trained_on, scored)
    )

    def have_domains(sites: list[str]) -> bool:
        return 2 * sum("." in site or site in domains for site in sites) > len(sites)

    both_named = not any("." in site for site in (*listed, *others))
    if listed and others and not both_named and have_domains(listed) != have_domains(others):
        raise InputError(
            f"{flag('training_sites')} writes sites as {some(listed, 3)}, and the scored articles as "
            f"{some(others, 3)}. Domains and names cannot be matched safely, so training sites could pass for unseen "
            f"ones. Write the list as the articles do, or join the two with {option('site_aliases')}."
        )


def _require_same_labels(systems: Mapping[str, System]) -> None:
    for (first, ours), (second, theirs) in combinations(
        ((n, own.predictions) for n, own in systems.items()), 2
    ):
        labels = theirs["label"].take(pc.index_in(ours["id"], theirs["id"], skip_nulls=True))
        if len(torn := ours["id"].filter(pc.not_equal(pc.utf8_lower(ours["label"]), pc.utf8_lower(labels)))):
            raise InputError(
                f"{first} and {second} have different labels for the same ids ({some(torn.to_pylist(), 3)}), so they "
                "cannot be compared. Give one corpus for both, as corpus (--data.path), or score them one by one."
            )
