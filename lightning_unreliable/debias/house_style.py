"""What a site puts in its articles whatever they are about. It is found without labels."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Required, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.splits import Split
from lightning_unreliable.storage import cache_folder, cached_table
from lightning_unreliable.text.boilerplate import (
    LEAST_ARTICLES,
    LEAST_SHARE,
    Passage,
    repeated_passages,
)
from lightning_unreliable.text.sampling import SITE_SAMPLE, site_samples
from lightning_unreliable.text.self_naming import LEAST_LETTERS, bare_name

FORMAT_VERSION = 2
# A piece of a name is often a plain word, as in "Health Impact News", so it must be more common than the rest.
SHORT_NAME_SHARE = 0.5

_SEPARATOR = r"(?::|\s[-|•\N{EN DASH}\N{EM DASH}])\s"
_TAGS = re.compile(rf"^.{{1,40}}?{_SEPARATOR}"), re.compile(rf"{_SEPARATOR}(?!.*{_SEPARATOR}).{{1,40}}$")
_WORD = re.compile(r"\w+")


class HouseStyle(TypedDict, total=False):
    """One site's marks, as plain data that a checkpoint can hold."""

    passages: Required[list[str]]
    """Its boilerplate, as normalised words."""
    tags: Required[list[str]]
    """What its titles begin or end with, such as "Opinion: " or " | Daily Planet"."""
    short_names: Required[list[str]]
    """Words of most of its titles that begin or end its name, such as "Planet"."""
    version: int
    """Absent in version 1, which has only the keys above. A model needs its text cleaned as it was in training."""
    variants: list[str]
    """Shorter and longer forms of the passages."""
    distinctive: list[str]
    """The short passages and variants that other sites do not use, which are cut even inside a sentence."""
    domain: str | None
    """Its usual domain, which is a second name."""
    recognisable: bool
    """Whether the style is looked for in articles without a site. True unless given."""


def find_house_styles(corpus: Corpus, split: Split | None = None) -> dict[str, HouseStyle]:
    """The house style of each site.

    With a split, whatever is cut from training articles is learned from training articles alone. A site that
    is not in train gets its style from its own articles.
    """

    def write(path: Path) -> None:
        styles = learn_styles(corpus.table, corpus.domains, split.parts["train"] if split else None)
        table = pa.table({"styles": pa.array([json.dumps(styles)], pa.large_string())})
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table)

    key = digest([corpus.fingerprint, corpus.domains, split and split.digest])
    return json.loads(cached_table(cache_folder("house_style") / f"{key}.arrow", write)["styles"][0].as_py())


def learn_styles(
    articles: pa.Table, domains: Mapping[str, str | None], train: np.ndarray | None = None
) -> dict[str, HouseStyle]:
    """`find_house_styles` for a table with id, title, body and site, and the rows of its training part."""
    samples = site_samples(articles, SITE_SAMPLE)
    training = samples if train is None else site_samples(articles, SITE_SAMPLE, train)
    samples = samples | training
    passages = repeated_passages(articles, samples, training)
    # A training article without a site must not be cleaned by a held-out site's style.
    all_have_sites = train is None or not pc.any(articles["site"].is_null().take(train)).as_py()
    titles = articles["title"].cast(pa.large_string()).combine_chunks()
    styles = {}
    for site, rows in sorted(samples.items()):
        style = house_style(site, titles.take(rows).to_pylist(), passages.get(site, []))
        style["domain"], style["recognisable"] = domains.get(site), all_have_sites or site in training
        styles[site] = style
    return styles


def title_tags(title: str) -> list[str]:
    """What could be a tag at either end of a title."""
    return [tag for pattern in _TAGS for tag in pattern.findall(title)]


def digest(recipe: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps({FORMAT_VERSION: recipe}, sort_keys=True).encode())


def house_style(site: str, titles: list[str], passages: list[Passage]) -> HouseStyle:
    """One site's style, from a sample of its titles and from the passages that it repeats."""

    def common(marks: Iterable[Iterable[str]], share: float) -> list[str]:
        counts = Counter(mark for own in marks for mark in set(own))
        return sorted(
            mark for mark, count in counts.items() if count >= max(LEAST_ARTICLES, share * len(titles))
        )

    name, words = bare_name(site), common(map(_names_in, titles), SHORT_NAME_SHARE)
    pieces = {word: fold_name(word) for word in words if len(word) >= LEAST_LETTERS}
    return {
        "version": FORMAT_VERSION,
        "passages": [passage.text for passage in passages if not passage.is_variant],
        "variants": [passage.text for passage in passages if passage.is_variant],
        "distinctive": [
            passage.text
            for passage in passages
            if passage.is_boilerplate and not passage.is_long and passage.elsewhere is not None
        ],
        "tags": common(map(title_tags, titles), LEAST_SHARE),
        "short_names": [
            word
            for word, piece in pieces.items()
            if piece and (name.startswith(piece) or name.endswith(piece))
        ],
    }


def _names_in(title: str) -> list[str]:
    """The words that could be names: the capitalised ones, or all in a title without capitals."""
    words = _WORD.findall(title)
    return words if title.islower() else [word for word in words if word[0].isupper()]
