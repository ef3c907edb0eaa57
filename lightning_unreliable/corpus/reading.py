"""Reading a corpus, through the cache."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from lightning_unreliable.corpus import archives, demo, formats, hub, layouts, memory
from lightning_unreliable.corpus.articles import Corpus
from lightning_unreliable.corpus.cache import cached_corpus
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import File, find_files, stamp
from lightning_unreliable.corpus.layouts import nela
from lightning_unreliable.corpus.options import Columns, Label, ReadOptions
from lightning_unreliable.corpus.sources import Plan
from lightning_unreliable.errors import InputError
from lightning_unreliable.terminal import printable, some

log = logging.getLogger(__name__)

DEMO = "demo"
T = TypeVar("T", ReadOptions, Columns)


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
        path: A file, folder, archive, glob or Hugging Face dataset name, or a list of them; "demo"; or a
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
    source: Any, options: ReadOptions, *, labelled: bool = True, preferred: Columns | None = None
) -> Corpus:
    """`read_corpus` with its options in one object.

    Args:
        source: What `read_corpus` takes, or a `Corpus`, which is returned as it is.
        options: The reading options.
        labelled: If false, no label is needed, and a row whose label would leave it out has a null one.
        preferred: Names to try before the usual ones, for the columns that `options` leaves open.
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

    def write(text_file: Path, facts_file: Path, scratch: Path) -> None:
        from lightning_unreliable.corpus.build import write_corpus  # a cached corpus needs no parser

        reading = Reading(
            options=options, scratch=scratch, labelled=labelled, preferred=preferred or Columns()
        )
        plan = found.plan(reading, label_files)
        write_corpus(found.name, plan, archives.unpack(label_files, reading), reading, text_file, facts_file)

    files, about = cached_corpus(key, write)
    about["outlet_choices"] |= options.outlets or {}
    corpus = Corpus(files=files, name=found.name, read_with=asdict(options), **about)
    log.info("%s", printable(corpus.summary()))
    return corpus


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
    remote = [path for path in paths if hub.is_hub_name(path)]
    local = [path for path in paths if path not in remote]
    files = find_files(local)
    beside = nela.labels_beside(local) if local else []
    files += [file for name in remote for file in hub.download(name, options.subset)]
    name = some((Path(os.path.normpath(Path(path).absolute())).name for path in paths), 3)

    def plan(reading: Reading, label_files: list[File]) -> Plan:
        labels = {file.path for file in label_files}
        plan = Plan(
            archives.unpack([file for file in files if file.path not in labels], reading), label_files=beside
        )
        reading.picked_subset = bool(remote)
        layouts.add_sources(plan, reading)
        if not plan.sources:
            raise InputError(f"{some(paths)} holds no table of articles. Give files of {formats.SUPPORTED}.")
        return plan

    return _Found(name.encode(errors="replace").decode(), stamp([*files, *beside]), plan)


def _checked(options: ReadOptions) -> ReadOptions:
    """The options alone, as a DataModule has more fields, in the types that they are declared with."""
    options = ReadOptions(**{field.name: getattr(options, field.name) for field in fields(ReadOptions)})
    if not isinstance(options.columns, Columns):
        options.columns = _known(Columns, options.columns or {}, "role of a column")
    if options.site_labels is not None:
        options.site_labels = str(options.site_labels)
    elif options.site_labels_site is not None or options.site_labels_label is not None:
        raise InputError(
            "--data.site_labels_site and _label name columns of --data.site_labels. Give that too."
        )
    if options.date_order not in (None, "day_first", "month_first"):
        raise InputError(f"--data.date_order cannot be {options.date_order}. Give day_first or month_first.")
    try:
        "text".encode(options.encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"--data.encoding: {error}. Give a name such as cp1251 or shift_jis.") from error
    return options


def _known(options_class: type[T], given: Mapping[str, Any], what: str) -> T:
    names = [field.name for field in fields(options_class)]
    if unknown := given.keys() - set(names):
        raise InputError(f"{some(sorted(unknown))} is no {what}. Choose from {', '.join(names)}.")
    return options_class(**given)
