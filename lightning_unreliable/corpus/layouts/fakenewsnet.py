"""FakeNewsNet: the tree that its crawler writes, and its four CSV files."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.cells import cell_text
from lightning_unreliable.corpus.context import BATCH_ROWS, Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.sources import Layout, Plan, Source
from lightning_unreliable.errors import InputError

# The crawl's `source` is web.archive.org for archived links, so the site comes from the URL.
LAYOUT = Layout("FakeNewsNet", codes={"label": {"fake": "unreliable", "real": "reliable"}})
CONTENT = "news content.json"
_FIELDS = ("title", "text", "url", "publish_date")

_CSV = re.compile(r"/(?P<checker>politifact|gossipcop)_(?P<label>fake|real)\.csv$", re.IGNORECASE)
_IN_TREE = re.compile(
    r"(?P<folder>.*/(?P<label>fake|real)/(?P<id>(?P<checker>politifact|gossipcop)[^/]*))/(?P<rest>.*)",
    re.DOTALL,
)


def claim(plan: Plan, wanted: formats.Wanted, reading: Reading) -> None:
    tree = {file: match for file in plan.files if (match := _IN_TREE.match(file.name))}
    tables = {file: match for file in plan.files if (match := _CSV.search(file.name))}
    if crawled := any(match["rest"] == CONTENT for match in tree.values()):
        plan.take(tree)
    if not (crawled or tables):
        return
    plan.take(tables)
    matches = tree if crawled else tables
    checker = reading.pick(sorted({match["checker"].lower() for match in matches.values()}), "FakeNewsNet")
    matches = {file: match for file, match in matches.items() if checker in (None, match["checker"].lower())}
    if not crawled:
        for file, match in matches.items():
            plan.sources.append(
                Source(file.name, formats.read_file(file, wanted, reading), LAYOUT, match["label"])
            )
        return
    if tables:
        listed = sum(len(table) for file in tables for table in formats.read_file(file, wanted, reading))
        reading.note(
            f"read the crawled articles, not the CSV files, which list {listed:,} without bodies. "
            "To read those instead, give only the CSV files"
        )
    folders = {match["folder"]: match for match in matches.values()}
    contents = {match["folder"]: file for file, match in matches.items() if match["rest"] == CONTENT}
    if dead := len(folders) - len(contents):
        reading.note(f"dead links, whose folders have no {CONTENT}: {dead:,}")
    for root, group in groupby(folders, lambda folder: folder.rsplit("/", 2)[0]):
        plan.sources.append(
            Source(root, _crawl([(folders[name], contents.get(name)) for name in group]), LAYOUT)
        )


def _crawl(articles: list[tuple[re.Match[str], File | None]]) -> Iterator[pa.Table]:
    """A dead link is a row without text, so that it is counted under its label."""
    for start in range(0, len(articles), BATCH_ROWS):
        rows = [
            {
                "id": match["id"],
                "label": match["label"],
                **(_content(file) if file else dict.fromkeys(_FIELDS, "")),
            }
            for match, file in articles[start : start + BATCH_ROWS]
        ]
        yield pa.Table.from_pylist(rows)


def _content(file: File) -> dict[str, str]:
    try:
        content = json.loads(Path(file.path).read_bytes() or "{}")
        # Scraped text can hold half of an emoji, which UTF-8 cannot.
        return {key: cell_text(content.get(key)).encode(errors="replace").decode() for key in _FIELDS}
    except (OSError, ValueError, RecursionError, AttributeError) as error:
        raise InputError(
            f"{file.name} is not an article as FakeNewsNet's crawler writes it: {error}. "
            "Crawl it again, or remove it."
        ) from error
