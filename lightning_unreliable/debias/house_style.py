"""What a site puts in its articles whatever they are about.

It is found from the site's own articles, with no label and no other site to compare with. So a site is
treated the same in every split, and in a file for `predict` that holds nothing else.
"""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

import pyarrow as pa

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.storage import cache_folder, cached_table
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.boilerplate import LEAST_ARTICLES, LEAST_SHARE, find_boilerplate
from lightning_unreliable.text.sampling import SITE_SAMPLE, site_samples
from lightning_unreliable.text.self_naming import LEAST_LETTERS, bare_name

FORMAT_VERSION = 1
# A piece of a name is often a plain word, as in "Health Impact News", so it must be more common than the rest.
SHORT_NAME_SHARE = 0.5

_SEPARATOR = r"(?::|\s[-|•\N{EN DASH}\N{EM DASH}])\s"
_TAGS = re.compile(rf"^.{{1,40}}?{_SEPARATOR}"), re.compile(rf"{_SEPARATOR}(?!.*{_SEPARATOR}).{{1,40}}$")
_WORD = re.compile(r"\w+")


class HouseStyle(TypedDict):
    """One site's marks, as plain text that a checkpoint can hold."""

    passages: list[str]
    """Its boilerplate, as normalised words."""
    tags: list[str]
    """What its titles begin or end with, such as "Opinion: " or " | Daily Planet"."""
    short_names: list[str]
    """Capitalised words of most of its titles that begin or end its name, such as "Planet"."""


def find_house_styles(corpus: Corpus) -> dict[str, HouseStyle]:
    """The house style of each site with enough articles to show one."""

    def write(path: Path) -> None:
        texts = corpus.table.select(["id", "title", "body", "site"])
        rows = [
            {"site": site, **_house_style(site, take_rows(texts, sample))}
            for site, sample in site_samples(texts, SITE_SAMPLE).items()
            if len(sample) >= LEAST_ARTICLES
        ]
        schema = pa.schema(
            {"site": pa.string()} | dict.fromkeys(HouseStyle.__annotations__, pa.list_(pa.string()))
        )
        with pa.ipc.new_stream(str(path), schema) as writer:
            writer.write_table(pa.Table.from_pylist(rows, schema))

    path = cache_folder("house_style") / f"v{FORMAT_VERSION}-{corpus.fingerprint}.arrow"
    return {row.pop("site"): row for row in cached_table(path, write).to_pylist()}


def _house_style(site: str, articles: pa.Table) -> HouseStyle:
    titles, name = articles["title"].to_pylist(), bare_name(site)

    def common(marks: Iterable[Iterable[str]], share: float) -> list[str]:
        counts = Counter(mark for own in marks for mark in set(own))
        return sorted(
            mark for mark, count in counts.items() if count >= max(LEAST_ARTICLES, share * len(titles))
        )

    words = common(map(_WORD.findall, titles), SHORT_NAME_SHARE)
    pieces = {word: fold_name(word) for word in words if word[0].isupper() and len(word) >= LEAST_LETTERS}
    # Without the titles, no passage runs from a title into its body.
    untitled = articles.drop_columns("title").append_column("title", pa.array([""] * len(titles)))
    return {
        "passages": [passage for found in find_boilerplate(untitled) for passage in found.passages],
        "tags": common(
            ([tag for pattern in _TAGS for tag in pattern.findall(title)] for title in titles), LEAST_SHARE
        ),
        "short_names": [
            word
            for word, piece in pieces.items()
            if piece and (name.startswith(piece) or name.endswith(piece))
        ],
    }
