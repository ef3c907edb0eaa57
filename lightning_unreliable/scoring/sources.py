"""The tables and folders that `score` is given, and the labels that they carry."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.analysis import TrainingSites, classes_of, probabilities_of, read_predictions
from lightning_unreliable.analysis.predictions import with_outlets
from lightning_unreliable.corpus import Columns, ReadOptions, load_corpus, read_table
from lightning_unreliable.corpus.cells import as_text, constant, count
from lightning_unreliable.corpus.columns import NAMES, Header, choose
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.results import METRICS, PREDICTIONS, SITES
from lightning_unreliable.scoring.answers import PREDICTION_NAMES, PROBABILITY_NAMES
from lightning_unreliable.scoring.comparison import System
from lightning_unreliable.scoring.matching import Gold
from lightning_unreliable.scoring.options import flag
from lightning_unreliable.splits import read_manifest
from lightning_unreliable.splits.files import MANIFEST
from lightning_unreliable.terminal import printable, some

log = logging.getLogger(__name__)

_LABEL_NAMES = [
    "gold",
    "gold_label",
    "true_label",
    "y_true",
    "truth",
    "ground_truth",
    "actual",
    *NAMES["label"],
]
_ROLES = {"id": NAMES["id"], "site": NAMES["site"], "url": NAMES["url"], "label": _LABEL_NAMES}
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class Source:
    """One system as it was given."""

    where: str
    table: pa.Table
    """The columns that can hold its answers."""
    facts: dict[str, pa.Array]
    """Those of id, site, url and label that it has, as text."""
    columns: Sequence[str] = ()
    """Which column each of the facts is from, as ROLE=NAME."""
    stored: System | None = None
    """What a run stored, which needs no matching."""
    is_run: bool = False

    @property
    def ids(self) -> pa.Array:
        """Where a table has its own labels, its rows need no ids."""
        if "label" not in self.facts and "id" not in self.facts:
            header = Header(self.where, self.table.column_names)
            raise header.lacks(
                "of ids", f"Name it with {option('columns.id')}, or add the columns label and site."
            )
        ids = self.facts.get("id", constant("", len(self.table)))
        if not (blank := pc.equal(ids, "")).true_count:
            return ids
        numbers = pa.array(np.arange(1, len(ids) + 1)).cast(pa.string())
        return pc.if_else(blank, pc.binary_join_element_wise("row", numbers, " "), ids)


def named(systems: Any) -> dict[str, Any]:
    """Each system under its name: the given one, or its file's stem, or where stems repeat, its path."""
    if isinstance(systems, Mapping):
        return {str(name): own for name, own in systems.items()}
    listed = list(systems) if isinstance(systems, list | tuple) else [systems]
    stems = [_stem(own) if _is_path(own) else f"system {number}" for number, own in enumerate(listed, 1)]
    names = [stem if stems.count(stem) == 1 else str(own) for stem, own in zip(stems, listed, strict=True)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{some(twice)} is given twice. Give each system once.")
    return dict(zip(names, listed, strict=True))


def read_source(name: str, given: Any, reading: ReadOptions, column: str | None, has_corpus: bool) -> Source:
    """`reading` is for the corpus if there is one, and otherwise for this table."""
    where, path = (str(given), Path(given).expanduser()) if _is_path(given) else (name, None)
    if path and (stored := _run(path)):
        return replace(stored_source(where, stored.predictions), stored=stored, is_run=True)
    table = pq.read_table(path) if path and _is_stored(path) else given
    if isinstance(table, pa.Table) and b"classes" in (table.schema.metadata or {}):
        table = read_predictions(path) if path else table
        return replace(stored_source(where, table), stored=System(table))

    wanted = [*PREDICTION_NAMES, *PROBABILITY_NAMES, *(own for names in _ROLES.values() for own in names)]
    table = read_table(path or given, wanted, replace(reading, subset=None) if has_corpus else reading)
    header = Header(where, table.column_names)
    columns = {role: own for role, own in asdict(reading.columns).items() if role in _ROLES}
    if has_corpus:
        positions = choose(header, {}, {"id": [str(columns["id"] or "id"), *NAMES["id"]]})[0]
        if positions and table.num_columns == 2 and header.first(["label"], flag("column")):
            # A competition's submission: the corpus has the true labels, so these are predictions.
            table = table.rename_columns(["id", "prediction"][:: -1 if positions["id"] else 1])
    else:
        roles = {
            role: [own for own in names if own != (column or "").lower()] for role, names in _ROLES.items()
        }
        positions = choose(header, columns, roles)[0]
    facts = {role: as_text(table[at]) for role, at in positions.items()}
    if "label" in positions:  # so that the labels can never pass for the answers
        table = table.remove_column(positions["label"])
        if not pc.not_equal(facts["label"], "").true_count:
            del facts["label"]
    return Source(where, table, facts, [f"{role}={header.names[at]}" for role, at in positions.items()])


def stored_source(where: str, predictions: pa.Table) -> Source:
    """One of our tables of predictions, as anyone else would have written it."""
    scores = zip(classes_of(predictions), probabilities_of(predictions).T, strict=True)
    table = pa.table({"prediction": predictions["prediction"], **{f"p_{name}": own for name, own in scores}})
    known = [role for role in ("id", "site", "label") if predictions[role].null_count < len(predictions)]
    return Source(where, table, {role: as_text(predictions[role]) for role in known})


def own_gold(sources: Sequence[Source], reading: ReadOptions) -> Gold:
    """The articles of tables that have their own labels. They are read as a corpus, so its options apply."""
    rows = pa.concat_tables(
        [pa.table(own.facts | {"id": own.ids}) for own in sources], promote_options="default"
    )
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])
    # A corpus needs a text, and would rename an id that is repeated. So the id stands in as the title.
    corpus = load_corpus(
        rows.rename_columns({"id": "title"}), replace(reading, columns=Columns(), subset=None), quiet=True
    )
    articles = corpus.table.select(["title", "site", "label"]).rename_columns({"title": "id"})
    if pc.count_distinct(articles["id"]).as_py() < len(articles):
        kinds = [(name, kind) for name in ("site", "label") for kind in ("min", "count_distinct")]
        by_id = articles.group_by("id", use_threads=False).aggregate(kinds)
        torn = by_id.filter((pc.field("site_count_distinct") > 1) | (pc.field("label_count_distinct") > 1))
        if len(torn):
            raise InputError(
                f"{some(own.where for own in sources)}: one id stands for articles with different labels or sites "
                f"({some(torn['id'].to_pylist(), 3)}). Give every article an id of its own. Tables with the same "
                f'rows in the same order need none: give {option("columns.id")} "".'
            )
        articles = by_id.select(["id", "site_min", "label_min"]).rename_columns(["id", "site", "label"])
    sizes = (f"{label} {size:,}" for label, size in sorted(count(articles["label"]).items()))
    log.info("%s", printable(f"{len(articles):,} labelled articles: {some(sizes, 12)}"))
    return Gold(articles, corpus.classes, corpus.outlets, corpus.domains)


def listed_sites(given: Any) -> Iterable[str]:
    """Sites as they are written in a run's or split's folder, a text file, a table, or any collection."""
    path = Path(given).expanduser() if _is_path(given) else None
    if path and (path / "test" / PREDICTIONS).exists() and _is_crossval(path):
        raise InputError(f"{given} tested every site, so it has no one set of {flag('training_sites')}.")
    if path and (path / MANIFEST).exists():
        return TrainingSites.of_manifest(read_manifest(path)).domains
    if path and path.suffix.lower() in (".txt", "") and path.is_file():
        try:
            return path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"{given} cannot be read ({error}). Save it as UTF-8, a site on each line."
            ) from error
    if not path and not hasattr(given, "columns"):
        return as_text(pa.array(list(given), from_pandas=True)).to_pylist()
    names = [*NAMES["site"], *NAMES["url"]]
    table = read_table(path or given, names)
    header = Header(str(path or "training_sites"), table.column_names)
    if not (found := header.first(names, flag("training_sites"))):
        raise header.lacks("of sites", "Name it site, or give a .txt file with a site on each line.")
    return as_text(table[found[0]]).unique().to_pylist()


def _run(folder: Path) -> System | None:
    """The test part of a run or of crossval, or what `predict` wrote."""
    part = next((own for own in ("test", "predict") if (folder / own / PREDICTIONS).exists()), None)
    if part is None:
        if any((folder / name).exists() for name in (METRICS, MANIFEST, "study.json")):
            raise InputError(
                f"{folder} has no test/{PREDICTIONS}. Give the folder of one run that has a test part."
            )
        return None
    if part == "predict":
        return _predicted(folder / part)
    training = None
    if _is_crossval(folder):
        # No article's site trained its fold's model. The folder's manifest is that of the last model, on all sites.
        training = TrainingSites({})
    elif (folder / MANIFEST).exists():
        training = TrainingSites.of_manifest(read_manifest(folder))
    outlets = training.outlets if training and training.outlets else None
    scored, seen = folder / part / PREDICTIONS, folder / "seen" / PREDICTIONS
    return System(
        with_outlets(read_predictions(scored), outlets),
        with_outlets(read_predictions(seen), outlets) if seen.exists() else None,
        training,
    )


def _predicted(folder: Path) -> System:
    """Its table of sites says which of them trained the model."""
    predictions = with_outlets(read_predictions(folder / PREDICTIONS))
    sites = pq.read_table(folder / SITES) if (folder / SITES).exists() else None
    if sites is None or not (trained_on := sites.filter(pc.field("in_training"))["site"].to_pylist()):
        return System(predictions)
    return System(predictions).parted(TrainingSites.of_names(trained_on))


def _is_crossval(folder: Path) -> bool:
    return "fold" in read_predictions(folder / "test" / PREDICTIONS).column_names


def _is_stored(path: Path) -> bool:
    try:
        return path.suffix == ".parquet" and b"classes" in (pq.read_schema(path).metadata or {})
    except OSError, pa.ArrowException:
        return False  # `read_table` says what is wrong with it


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _stem(given: Any) -> str:
    path = Path(os.path.normpath(Path(given).expanduser().absolute()))
    if path.is_dir():
        return path.name
    return Path(path.stem).stem if path.suffix.lower() in _PACKED else path.stem
