"""NELA-GT, 2018 to 2022. Its articles carry no label: a separate table labels their sources."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.columns import NAMES, Header
from lightning_unreliable.corpus.context import BATCH_ROWS, Reading
from lightning_unreliable.corpus.files import File, unreadable
from lightning_unreliable.corpus.labels import Codes
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.corpus.sources import Layout, Plan, Source
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some

NAME = "NELA-GT"
FROM_2019 = Layout(
    NAME, ["source", "title", "content", "published_utc"], columns={"date": ["date", "published_utc"]}
)
OF_2018 = Layout(NAME, ["date", "source", "name", "content"], columns={"title": ["title", "name"]})
LAYOUTS = (FROM_2019, OF_2018)

# 1 and 2 swap their meanings between the years. Only the header tells the tables apart.
CODES_2019: Codes = {"0": "reliable", "1": "mixed", "2": "unreliable", "-1": None}
CODES_FROM_2020: Codes = {"0": "reliable", "1": "unreliable", "2": "mixed", "-1": None}

_LABEL_FILE = re.compile(r"labels.*\.csv$", re.IGNORECASE)
_TEXT_FILE = re.compile(r"(?P<source>.+?)--(?P<date>\d{4}-\d\d-\d\d)--(?P<name>.*?)(?:\.txt)?$", re.DOTALL)


def claim(plan: Plan, wanted: formats.Wanted, reading: Reading) -> None:
    """Take the text files of 2018, and set tables of labels aside. JSON and SQLite are known by their columns."""
    if texts := [file for file in plan.files if _is_text_file(file)]:
        plan.take(texts)
        if any(file.basename == "articles.db" for file in plan.files):
            reading.note("read articles.db, not the text files, which hold the same articles")
        else:
            trees = groupby(texts, lambda file: file.name.rsplit("/", 3)[0])
            plan.sources += [Source(root, _texts(list(tree)), OF_2018) for root, tree in trees]
    candidates = [file for file in plan.files if _LABEL_FILE.search(file.basename)]
    if labels := [file for file in candidates if not _has_text(file, wanted, reading)]:
        plan.take(labels)
        # With a path for each year, another year's table can lie beside its path.
        several = len({Path(file.path).parent for file in plan.label_files}) > 1
        inside = {Path(file.path).absolute() for file in labels}
        plan.label_files = labels + [
            file for file in plan.label_files if several and Path(file.path) not in inside
        ]


def labels_beside(paths: Sequence[str]) -> list[File]:
    """The download keeps labels.csv next to the folder or database of articles, which users also point at."""
    tables = cache(lambda folder: sorted(folder.glob("*labels*.csv")))

    def near(path: Path) -> list[Path]:
        folders = path, path.parent, *[path.parent.parent] * (path.parent.name == "newsdata")
        return next(filter(None, map(tables, folders)), [])

    given = [Path(path).expanduser().absolute() for path in paths]
    own = {table for path in given for table in near(path) if table.name == "labels.csv"}
    found = own.union(near(Path(os.path.commonpath(given))))
    return [File(str(path), path.as_posix()) for path in sorted(found)]


def own_labels(plan: Plan, where: str) -> list[File]:
    """The tables of labels that came with the articles: one, or a labels.csv for each year."""
    files = [file for file in plan.label_files if file.basename == "labels.csv"] or plan.label_files
    if not files or any(file.basename != files[0].basename for file in files):
        found = (
            f"several tables could hold them: {some(file.name for file in files)}"
            if files
            else "there is no labels.csv"
        )
        raise InputError(
            f"{where}: {NAME} labels its sources in a separate table, and {found}. "
            f"Give {option('site_labels')} the labels.csv of 2019 or later."
        )
    return files


def check_labels(header: Header, label_names: Sequence[str]) -> None:
    if not header.first(label_names, "site_labels_label"):
        raise InputError(
            f"{header.where} has no aggregate label, as in {NAME}-2018. Give {option('site_labels')} the labels.csv of "
            f"2019, as the paper does, or name one of its columns with {option('site_labels_label')}."
        )


def label_codes(column: str, for_nela: bool) -> tuple[str, Codes]:
    """Whose codes a column of site labels holds, and their meaning. Anyone's table can be `source,label`."""
    if fold_name(column) == "aggregatedlabel":
        return f"{NAME}-2019", CODES_2019
    if fold_name(column) == "label" and for_nela:
        return f"{NAME}-2020 and later", CODES_FROM_2020
    return "", {}


def _has_text(file: File, wanted: formats.Wanted, reading: Reading) -> bool:
    with closing(formats.read_file(file, wanted, reading)) as tables:
        names = next(tables, pa.table({})).column_names
    given = reading.options.columns
    text = formats.Wanted.of([*NAMES["title"], *NAMES["body"]], [given.title, given.body])
    return text.by_position or text.score(names) > 0


def _is_text_file(file: File) -> bool:
    """articles/DATE/SOURCE/SOURCE--DATE--TITLE"""
    match = _TEXT_FILE.match(file.basename)
    return match is not None and file.name.endswith(f"/{match['source']}/{file.basename}")


def _texts(files: Sequence[File]) -> Iterator[pa.Table]:
    for start in range(0, len(files), BATCH_ROWS):
        yield pa.Table.from_pylist(list(map(_text, files[start : start + BATCH_ROWS])))


def _text(file: File) -> dict[str, str]:
    try:
        content = Path(file.path).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise unreadable(file.name, error) from error
    # A long title was cut to fit a file name, sometimes inside a character.
    match = _TEXT_FILE.match(os.fsencode(file.basename).decode(errors="replace"))
    assert match is not None
    return match.groupdict() | {"content": content}
