"""One article a `.txt` file: folders of them by class, or a single file to predict on."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import pyarrow as pa

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.columns import FILE_NAME, NAMES, SOURCE_FILE
from lightning_unreliable.corpus.context import BATCH_ROWS, Reading
from lightning_unreliable.corpus.file_names import (
    LABEL_WORDS,
    PART_NAMES,
    labels_by_name,
    may_lack_labels,
    own_paths,
    parts_by_name,
    words_of,
)
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.corpus.sources import Layout, Plan, Source
from lightning_unreliable.errors import InputError

LAYOUT = Layout("text files")
TITLE_CHARACTERS = 300

# Fake_titles/1.txt and fake-meta-information/1-meta.txt belong to Fake/1.txt. So does titles/Fake/1.txt.
_TWINS = {
    "title": {"title", "titles", "headline", "headlines"},
    "metadata": {"meta", "metadata"},
}
_NAMING_NO_ARTICLE = {"text", "texts", "body", "bodies", "content", "articles", "information", "info"}.union(
    *_TWINS.values()
)
_ABOUT_THE_DATA = re.compile(r"(?i)(read_?me|licen[cs]e|copying|changelog|citation|requirements)\b")
_DATE = re.compile(r"\b\d{4}[-/.]\d\d?[-/.]\d|\b\d\d?\b.{1,20}\b\d{4}\b")

Article = dict[str, File]  # its body, title and metadata, as far as it has them


def claim(plan: Plan, wanted: formats.Wanted, reading: Reading) -> None:
    """In a folder, text files are articles only if it holds no table, beside which they are often notes."""
    files = [file for file in plan.files if file.suffix == ".txt"]
    if not reading.labelled:
        single = [file for file in files if file.named and not _is_table(file, wanted, reading)]
        plan.take(single)
        plan.sources += [Source(file.name, _single(file, reading), LAYOUT) for file in single]
    files = [file for file in files if not file.named and not _ABOUT_THE_DATA.match(file.basename)]
    if plan.sources or any(map(formats.is_table, plan.files)):
        if labelled := list(filter(None, labels_by_name([file.name for file in files]))):
            reading.note(f"read the tables, not the {len(labelled):,} text files beside them")
        return
    for file in files:
        if reading.labelled and PurePosixPath(file.name).stem.lower() in (*LABEL_WORDS, *PART_NAMES):
            raise InputError(
                f"{file.name} is named like a list of articles, but in a folder each text file is one article. "
                "If it is a list, give it a header such as title, and the ending .tsv."
            )
    plan.take(files)
    articles = _with_twins(files)
    names = [next(iter(article.values())).name for article in articles]
    groups = defaultdict(list)
    labels, parts = labels_by_name(names, headlines=True), parts_by_name(names, headlines=True)
    for article, name, label, part, may_lack in zip(
        articles, names, labels, parts, may_lack_labels(names), strict=True
    ):
        groups[name.rpartition("/")[0], label, part, may_lack].append(article)
    for (folder, label, part, may_lack), group in groups.items():
        plan.sources.append(Source(f"{folder}/*.txt", _tables(group, reading), LAYOUT, label, part, may_lack))


def _with_twins(files: Sequence[File]) -> list[Article]:
    """Each body with its title and metadata. A title that has no body is an article too."""
    found = []
    for file, path in zip(files, own_paths([file.name for file in files]), strict=True):
        folder_words = {word for folder in path[:-1] for word in words_of(folder)}
        kind = next((kind for kind, words in _TWINS.items() if words & folder_words), "body")
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+", "/".join(path))
        key = tuple(p for p in map(str.lower, pieces) if p not in _NAMING_NO_ARTICLE)
        found.append((kind, key, file, tuple(path[:-1])))
    bodies = {key for kind, key, _, _ in found if kind == "body"}
    twins = {
        folders for _, key, _, folders in found if key in bodies or not bodies or _names_no_site(folders)
    }
    kinds: dict[str, list[tuple[tuple[str, ...], File]]] = {kind: [] for kind in ("body", *_TWINS)}
    for kind, key, file, folders in found:
        kinds[kind if folders in twins else "body"].append((key, file))
    articles: dict[tuple[str, ...], list[Article]] = defaultdict(list)
    for kind, members in kinds.items():
        for key, file in members:
            if lacking := [article for article in articles[key] if kind not in article]:
                lacking[0][kind] = file
            else:
                articles[key].append({kind: file})
    return [article for group in articles.values() for article in group]


def _names_no_site(folders: Sequence[str]) -> bool:
    """Fake_titles holds titles even without bodies. Daily Headlines is the name of a site."""
    usual = {*_NAMING_NO_ARTICLE, *LABEL_WORDS, *PART_NAMES}
    return any(words <= usual and words & _NAMING_NO_ARTICLE for words in map(set, map(words_of, folders)))


def _tables(articles: Sequence[Article], reading: Reading) -> Iterator[pa.Table]:
    columns: dict[str, None] = {}  # one that later articles lack is still a column
    for start in range(0, len(articles), BATCH_ROWS):
        rows = [_row(article, reading) for article in articles[start : start + BATCH_ROWS]]
        columns |= {name: None for row in rows for name in row}
        yield pa.table({name: [row.get(name, "") for row in rows] for name in columns})


def _row(article: Article, reading: Reading) -> dict[str, str]:
    row = {kind: _read(file, reading) for kind, file in article.items()}
    name = next(iter(article.values())).name.encode(errors="replace").decode()
    fields = _fields(row.pop("metadata", ""))
    return {"body": ""} | fields | row | {FILE_NAME: PurePosixPath(name).stem, SOURCE_FILE: name}


def _fields(metadata: str) -> dict[str, str]:
    """Lines of `name: value`, or bare lines, of which a link and a date are known by their look."""
    fields: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, metadata.splitlines()[:100]), 1):
        name, colon, value = line.partition(":")
        if colon and any(fold_name(name) == fold_name(usual) for names in NAMES.values() for usual in names):
            fields.setdefault(name.strip().lower(), value)
            continue
        fields[f"line_{number}"] = line
        if re.match(r"https?://|www\.", line):
            fields.setdefault("url", line)
        elif len(line) <= 64 and _DATE.search(line):
            fields.setdefault("date", line)
    return fields


def _is_table(file: File, wanted: formats.Wanted, reading: Reading) -> bool:
    """Whether its first line is a header: names of columns, and little else."""
    from lightning_unreliable.corpus.formats.text import first_line

    cells = re.split("[\t;,|]", first_line(file, reading))
    is_header = wanted.score(cells) >= min(2, len(cells)) and all(len(cell.split()) <= 4 for cell in cells)
    # Beside one known name, other names look like names: n,headline but not "Claim, counterclaim".
    is_header |= wanted.score(cells) > 0 and all(re.fullmatch(r'"?[\w.-]*"?', cell) for cell in cells)
    return is_header or (wanted.by_position and len(cells) > 1)


def title_and_body(text: str) -> dict[str, str]:
    """One article from plain text. Its first line is the title, unless that is too long for one."""
    title, _, body = text.strip().partition("\n")
    return {"title": title, "body": body} if len(title) <= TITLE_CHARACTERS else {"title": "", "body": text}


def _single(file: File, reading: Reading) -> Iterator[pa.Table]:
    article = title_and_body(_read(file, reading))
    if article["title"]:
        reading.note("the first line of a text file is its title")
    yield pa.Table.from_pylist([article])


def _read(file: File, reading: Reading) -> str:
    from lightning_unreliable.corpus.formats.text import read_text  # a cached corpus needs no parser

    return read_text(file, reading)
