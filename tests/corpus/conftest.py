import csv
import io

import pytest

from lightning_unreliable.corpus import demo, read_corpus

COLUMNS = ["id", "title", "body", "site", "date", "label"]


@pytest.fixture(scope="session")
def articles():
    """Rows of text, with the cells that readers get wrong."""
    rows = demo.generate(articles=24, sites=4, sentences=1).select(COLUMNS).to_pylist()
    awkward = [
        "NA",
        "null",
        "Caf\u00e9 \u201cowner\u201d pays 5 \u20ac",
        '"Quoted" start',
        "'Tis said'",
        "# 1; a, b",
    ]
    for row, title in zip(rows, awkward, strict=False):
        row["title"] = title
    rows[7]["body"] = 'One line,\nand a "second"; with more\n\nafter a gap'
    return [row | {"date": str(row["date"])} for row in rows]


@pytest.fixture(scope="session")
def as_csv():
    def write(rows, header=True, **dialect):
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), **{"lineterminator": "\n"} | dialect)
        if header:
            writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    return write


@pytest.fixture
def save(tmp_path):
    """Write text or bytes under the test's folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def clean(articles, as_csv, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "news.csv"
    path.write_bytes(as_csv(articles).encode())
    return read_corpus(path)
