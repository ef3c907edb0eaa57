"""SemEval-2019 task 4, hyperpartisan news: an XML file of articles, and one of their labels and links."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from xml.parsers import expat

import pyarrow as pa

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.context import BATCH_ROWS, FIELD_BYTES, MOST_DEPTH, Reading
from lightning_unreliable.corpus.file_names import may_lack_labels, parts_by_name, words_of
from lightning_unreliable.corpus.files import File, unreadable
from lightning_unreliable.corpus.sources import Layout, Plan, Source
from lightning_unreliable.errors import InputError, option

LAYOUT = Layout("SemEval-2019 task 4", columns={"label": ["hyperpartisan"]})
SUBSETS = ("byarticle", "bypublisher")
_CHUNK_BYTES = 1 << 20


def claim(plan: Plan, wanted: formats.Wanted, reading: Reading) -> None:
    first_rows = {file: row for file in plan.files if file.suffix == ".xml" and (row := _first_row(file))}
    plan.take(first_rows)
    files = list(first_rows)
    if subsets := [subset for subset in SUBSETS if any(subset in file.basename for file in files)]:
        subset = reading.pick(subsets, LAYOUT.name)
        if subset is None and len(subsets) > 1:
            raise InputError(
                f"{LAYOUT.name} is two corpora, one labelled by article and one by publisher. "
                f"Give {option('subset')} one of: {', '.join(subsets)}."
            )
        files = [file for file in files if (subset or "") in file.basename]
    truths = [
        file for file in files if "hyperpartisan" in first_rows[file] and "title" not in first_rows[file]
    ]
    articles = [file for file in files if file not in truths]
    names = [file.name for file in articles]
    for file, part, may_lack in zip(articles, parts_by_name(names), may_lack_labels(names), strict=True):
        own = truths if len(articles) == 1 == len(truths) else [t for t in truths if _set(t) == _set(file)]
        if not own and reading.labelled and not (may_lack or reading.options.site_labels):
            raise InputError(
                f"{file.name}: its labels are in a separate file, ground-truth-*.xml. Give the folder that "
                "holds both, or both files."
            )
        plan.sources.append(Source(file.name, _tables(file, own[:1]), LAYOUT, None, part, may_lack))


def _set(file: File) -> set[str]:
    """What articles-training-byarticle-20181122.xml shares with its ground-truth-training-byarticle file."""
    return {word for word in words_of(file.name) if word not in ("articles", "ground", "truth", "zip", "gz")}


def _tables(file: File, truths: list[File]) -> Iterator[pa.Table]:
    truth = {row.get("id"): row for truth in truths for row in _rows(truth)}
    columns = dict.fromkeys(["id", "title", "body", "published-at", *next(iter(truth.values()), ())])
    rows = (truth.get(row.get("id"), {}) | row for row in _rows(file))
    while batch := list(islice(rows, BATCH_ROWS)):
        yield pa.table({name: [row.get(name, "") for row in batch] for name in columns})


def _first_row(file: File) -> dict[str, str] | None:
    """None for XML of another kind."""
    with closing(_rows(file)) as rows:
        return (
            next(rows, None) if b"<articles" in formats.first_bytes(file, 4096).replace(b"\0", b"") else None
        )


def _rows(file: File) -> Generator[dict[str, str]]:
    """The attributes of each <article>, and its text as `body`. Only one article is held at a time."""
    done: list[dict[str, str]] = []
    attributes: dict[str, str] = {}
    pieces: list[str] = []
    depth = 0

    def past_limit(cause: str) -> InputError:
        return InputError(f"{file.name}, line {parser.CurrentLineNumber:,}: {cause}. Remove that article.")

    def start(tag: str, own: dict[str, str]) -> None:
        nonlocal attributes, pieces, depth
        if (depth := depth + 1) > MOST_DEPTH:
            raise past_limit(f"it is nested more than {MOST_DEPTH} deep, which is the limit")
        if tag == "article":
            attributes, pieces = own, []
        elif tag in ("p", "br"):
            pieces.append("\n")

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        if tag == "article":
            lines = filter(None, map(str.strip, "".join(pieces).split("\n")))
            done.append(attributes | ({"body": "\n".join(lines)} if pieces else {}))
        elif tag == "p":
            pieces.append("\n")

    def refuse(*_: object) -> None:
        raise InputError(f"{file.name} declares entities, which are never expanded. Remove its DOCTYPE.")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    unfinished = 0
    try:
        with Path(file.path).open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                parser.Parse(chunk)
                unfinished = 0 if done else unfinished + len(chunk)
                if unfinished > FIELD_BYTES:
                    raise past_limit(f"an article is over the limit of {FIELD_BYTES >> 20} MB")
                yield from done
                done.clear()
            parser.Parse(b"", True)
            yield from done
    except expat.ExpatError as error:
        raise InputError(
            f"{file.name} cannot be read as XML: {error}. Correct it, or download it again."
        ) from error
    except OSError as error:
        raise unreadable(file.name, error) from error
