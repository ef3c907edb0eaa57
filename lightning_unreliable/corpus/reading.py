"""Reading a corpus, through the cache."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus import archives, cards, demo, formats, hub, layouts, memory
from lightning_unreliable.corpus.articles import Corpus
from lightning_unreliable.corpus.cache import cached_corpus, scratch_folder
from lightning_unreliable.corpus.cells import as_text
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import STDIN, STDIN_NAME, File, find_files, stamp, standard_input
from lightning_unreliable.corpus.layouts import nela
from lightning_unreliable.corpus.options import Columns, Label, ReadOptions
from lightning_unreliable.corpus.sources import Plan
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import printable, some

log = logging.getLogger(__name__)

DEMO = "demo"


def read_corpus(
    path: Any,
    columns: Columns | Mapping[str, str | int] | None = None,
    site_labels: str | os.PathLike[str] | None = None,
    label_map: Mapping[Label, Label | None] | None = None,
    **options: Any,
) -> Corpus:
    """Read a corpus.

    >>> read_corpus("demo", label_map={"reliable": "true", "unreliable": "fake"}).classes
    ['fake', 'true']

    Args:
        path: A file, folder, archive, glob or Hugging Face dataset name, or a list of them; "demo"; "-"
            for standard input; or a
            `datasets.Dataset`, Arrow table or DataFrame.
        columns: Which column holds what, where their names do not show it: {"site": "publisher"}.
        site_labels: A table with a label for each site.
        label_map: New names for labels. None leaves a class out.
        **options: The other fields of `ReadOptions`.

    Raises:
        InputError: The files or the options cannot be used.
    """
    given = {"columns": columns, "site_labels": site_labels, "label_map": label_map, **options}
    return load_corpus(path, _known(ReadOptions, given, "reading option"))


def load_corpus(
    source: Any,
    options: ReadOptions,
    *,
    labelled: bool = True,
    preferred: Columns | None = None,
    quiet: bool = False,
) -> Corpus:
    """`read_corpus` with its options in one object.

    Args:
        source: What `read_corpus` takes, or a `Corpus`, which is returned as it is.
        options: The reading options.
        labelled: If false, no label is needed, and a row whose label would leave it out has a null one.
        preferred: Names to try before the usual ones, for the columns that `options` leaves open.
        quiet: If true, the summary is not logged.
    """
    options = _checked(options)
    if isinstance(source, Corpus):
        if asdict(options) not in (asdict(ReadOptions()), source.read_with):
            raise InputError(
                f"{source.name} has been read already, so other reading options cannot apply to it. "
                "Pass them to read_corpus, or give the path in place of the Corpus."
            )
        return source
    found = _find(source, options)
    label_files = find_files([options.site_labels]) if options.site_labels else []
    key = (found.stamp, stamp(label_files), replace(options, outlets=None), labelled, preferred)

    def begin(scratch: Path) -> tuple[Plan, list[File], Reading]:
        reading = Reading(
            options=options, scratch=scratch, labelled=labelled, preferred=preferred or Columns()
        )
        return found.plan(reading, label_files), archives.unpack(label_files, reading), reading

    def write(text_file: Path, facts_file: Path, scratch: Path) -> None:
        from lightning_unreliable.corpus.build import write_corpus  # a cached corpus needs no parser

        write_corpus(found.name, *begin(scratch), text_file, facts_file)

    def reread(positions: np.ndarray, text: bool) -> pa.Table:
        from lightning_unreliable.corpus.originals import original_rows
        from lightning_unreliable.corpus.rows import Rows

        if _find(source, options).stamp != found.stamp:
            raise InputError(f"{found.name} has changed since it was read. Read it again.")
        with scratch_folder() as scratch:
            return original_rows(Rows(*begin(scratch)), positions, text)

    files, about = cached_corpus(key, write)
    about["outlet_choices"] |= options.outlets or {}
    corpus = Corpus(files=files, reread=reread, name=found.name, read_with=asdict(options), **about)
    if not quiet:
        log.info("%s", printable(corpus.summary()))
    return corpus


def read_table(source: Any, names: Sequence[str] = (), options: ReadOptions | None = None) -> pa.Table:
    """Any table, in its own columns. Cells are text, unless the source is Parquet or Arrow.

    >>> read_table(pa.table({"id": [1], "prediction": ["fake"]})).column_names
    ['id', 'prediction']

    Args:
        source: A file in any format that a corpus can have, packed or not; a folder or glob of them; or a
            DataFrame, Dataset or Arrow table.
        names: Names that its columns may have. They find a header that lies under a title, and the right sheet.
        options: Only `encoding` and `subset` count.
    """
    from lightning_unreliable.corpus.originals import joined

    with scratch_folder() as scratch:
        if isinstance(source, str | os.PathLike):
            name, reading = str(source), Reading(options=_checked(options or ReadOptions()), scratch=scratch)
            wanted = replace(formats.Wanted.of(names, ()), has_header=True)
            files = filter(formats.is_table, archives.unpack(find_files([name]), reading))
            tables = [table for file in files for table in formats.read_file(file, wanted, reading)]
        else:
            name, tables = "The table", [table for one in memory.sources(source) for table in one.tables]
        if not any(tables):
            raise InputError(f"{name} has no rows. Give a table with a header, as {formats.SUPPORTED}.")
        table = joined(tables)
    for at, column in enumerate(table.columns):
        if column.type in (pa.string(), pa.large_string()):  # trimmed and composed, as a corpus's ids are
            tidy = pa.chunked_array(map(as_text, column.chunks), pa.string())
            table = table.set_column(at, table.column_names[at], pc.if_else(column.is_valid(), tidy, None))
    return table


@dataclass(frozen=True)
class _Found:
    """What the user pointed at, before anything is parsed."""

    name: str
    stamp: str
    plan: Callable[[Reading, list[File]], Plan]


def _find(source: Any, options: ReadOptions) -> _Found:
    given = [source] if isinstance(source, str | os.PathLike) else source
    if not (
        isinstance(given, list | tuple) and given and all(isinstance(p, str | os.PathLike) for p in given)
    ):
        return _Found(memory.NAME, memory.stamp(source), lambda *_: Plan(sources=memory.sources(source)))
    paths = [str(os.fspath(path)) for path in given]
    if paths == [DEMO]:  # a folder of that name is ./demo
        return _Found(DEMO, DEMO, lambda *_: Plan(sources=memory.sources(demo.generate()), synthetic=True))
    if paths == [STDIN]:
        return _found(STDIN_NAME, [STDIN_NAME], [standard_input()], [], is_remote=False)
    remote = [path for path in paths if hub.is_hub_name(path)]
    local = [path for path in paths if path not in remote]
    files = find_files(local)
    beside = nela.labels_beside(local) if local else []
    files += [file for name in remote for file in hub.download(name, options.subset)]
    name = some((Path(os.path.normpath(Path(path).absolute())).name for path in paths), 3)
    return _found(name, paths, files, beside, is_remote=bool(remote))


def _found(name: str, paths: list[str], files: list[File], beside: list[File], is_remote: bool) -> _Found:
    def plan(reading: Reading, label_files: list[File]) -> Plan:
        labels = {file.path for file in label_files}
        reading.picked_subset = is_remote
        listed = [file for file in cards.listed(files, reading) if file.path not in labels]
        plan = Plan(archives.unpack(listed, reading), label_files=beside)
        layouts.add_sources(plan, reading)
        if not plan.sources and labels & {file.path for file in files}:
            raise InputError(
                f"{some(paths)} holds no articles outside the file of {option('site_labels')}. If both are in one "
                "workbook or database, save the sites' labels as a file of their own."
            )
        if not plan.sources:
            raise InputError(
                f"{some(paths)} holds no table of articles. Give files of {formats.SUPPORTED}, "
                "or folders of text files."
            )
        return plan

    return _Found(name.encode(errors="replace").decode(), stamp([*files, *beside]), plan)


def _checked(options: ReadOptions) -> ReadOptions:
    """The options alone, as a DataModule has more fields, in the types that they are declared with."""
    options = ReadOptions(**{field.name: getattr(options, field.name) for field in fields(ReadOptions)})
    if not isinstance(options.columns, Columns):
        options.columns = _known(Columns, options.columns or {}, "role of a column")
    if options.site_labels is not None:
        options.site_labels = str(options.site_labels)
    for name in ("site_labels_site", "site_labels_label", "site_labels_cuts"):
        if options.site_labels is None and getattr(options, name) is not None:
            raise InputError(f"{option(name)} says how to read {option('site_labels')}. Give that too.")
    if (cuts := options.site_labels_cuts) is not None:
        numbers = (
            {cut for cut in cuts.values() if isinstance(cut, Real)} if isinstance(cuts, Mapping) else set()
        )
        if len(numbers) < 2 or len(numbers) < len(cuts):
            raise InputError(
                f"{option('site_labels_cuts')} takes two or more classes, each with a lowest score of its own, "
                "as in '{unreliable: 0, reliable: 0.6}'."
            )
    if options.per_site is not None and (type(options.per_site) is not int or options.per_site < 1):
        raise InputError(f"{option('per_site')} must be a whole number from 1, not {options.per_site}.")
    if options.date_order not in (None, "day_first", "month_first"):
        raise InputError(
            f"{option('date_order')} cannot be {options.date_order}. Give day_first or month_first."
        )
    try:
        "text".encode(options.encoding or "utf-8")
    except LookupError as error:
        raise InputError(
            f"{option('encoding')}: {error}. Give a name such as cp1251 or shift_jis."
        ) from error
    return options


def _known[T: (ReadOptions, Columns)](options_class: type[T], given: Mapping[str, Any], what: str) -> T:
    names = [field.name for field in fields(options_class)]
    if unknown := given.keys() - set(names):
        raise InputError(f"{some(sorted(unknown))} is no {what}. Choose from {', '.join(names)}.")
    return options_class(**given)
