"""A corpus without what identifies its sites."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import pyarrow as pa
import xxhash
from tqdm.auto import tqdm

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.debias.house_style import FORMAT_VERSION, HouseStyle, find_house_styles
from lightning_unreliable.storage import cache_folder, cached_table
from lightning_unreliable.text.boilerplate import LONG_PASSAGE_WORDS, passage_pattern
from lightning_unreliable.text.self_naming import name_pattern

BLOCK = 1024
_NO_STYLE: HouseStyle = {"passages": [], "tags": [], "short_names": []}

_LINK = re.compile(r"(?:https?://|www\.|pic\.twitter\.com/)\S*[\w/]|(?<![\w.+-])[\w.+-]+@\w[\w-]*\.[\w.-]*\w")
# A line of its own: "By Jane Doe and Li Wei, Staff Writers".
_BYLINE = re.compile(
    r"^(?:Written |Posted )?(?i:by):? (?:[A-Z]\S* (?:and |& )?){1,9}[A-Z]\S*(?<![.!?]) *$", re.MULTILINE
)
_SENTENCE_START = re.compile(r"(?:\A|[.!?\n])\W*\Z")
_SENTENCE_END = re.compile(r"[^\w\n]*(?:[.!?]|(?=\n)|\Z)")
_LEFTOVER = re.compile(r" *\( *\)|(?<!\S)\.(?:com|org|net)\b|(?<= ) +|(?<=\n\n)\s+")


def without_house_style(corpus: Corpus, known: Mapping[str, HouseStyle] | None = None) -> Corpus:
    """The same rows with their titles and bodies cleaned, memory-mapped from the cache.

    Args:
        corpus: Its labels are not read.
        known: Styles to use in place of those found in `corpus`, such as those that a model was trained with.
    """
    sites = set(corpus.table["site"].unique().to_pylist())
    styles = find_house_styles(corpus) | {
        site: style for site, style in (known or {}).items() if site in sites
    }
    recipe = json.dumps([FORMAT_VERSION, corpus.fingerprint, corpus.domains, styles], sort_keys=True)
    fingerprint = xxhash.xxh3_128_hexdigest(recipe.encode())

    @cache
    def cleaner(site: str | None) -> Cleaner:
        return Cleaner(site, corpus.domains.get(site or ""), styles.get(site or "", _NO_STYLE))

    def write(path: Path) -> None:
        blocks = corpus.table.select(["site", "title", "body"]).to_batches(BLOCK)
        schema = pa.schema({"title": pa.string(), "body": pa.string()})
        with pa.ipc.new_stream(str(path), schema) as writer:
            for block in tqdm(blocks, "Removing house style", leave=False, disable=None, delay=1):
                rows = [cleaner(row["site"])(row["title"], row["body"]) for row in block.to_pylist()]
                writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))

    # The fingerprint ignores the order of the rows, and the folder of the corpus's own files does not.
    path = cache_folder("house_style") / f"{fingerprint}-{corpus.files[0].parent.name}.arrow"
    cached_table(path, write)
    return replace(corpus, files=(path, corpus.files[1]), fingerprint=fingerprint)


class Cleaner:
    """Cleans the articles of one site.

    >>> style = {"passages": ["share this story"], "tags": [" | Planet"], "short_names": []}
    >>> clean = Cleaner("dailyplanet", None, style)
    >>> clean("Rain | Planet", "By Lois Lane\\nOSLO (Daily Planet) - Rain. Share this story!")
    {'title': 'Rain', 'body': 'OSLO - Rain.'}
    """

    def __init__(self, site: str | None, domain: str | None, style: HouseStyle) -> None:
        self.tags = style["tags"]
        self.passages = [(passage_pattern(passage), len(passage.split())) for passage in style["passages"]]
        names = [
            site and name_pattern(site, domain),
            *(rf"\b{re.escape(word)}\b" for word in style["short_names"]),
        ]
        self.names = [re.compile(name) for name in names if name]

    def __call__(self, title: str, body: str) -> dict[str, str]:
        for tag in self.tags:
            title = title.removeprefix(tag).removesuffix(tag)
        for pattern, words in self.passages:
            body = _without_passage(body, pattern, anywhere=words >= LONG_PASSAGE_WORDS)
        return {"title": self._unnamed(title), "body": self._unnamed(_BYLINE.sub("", body))}

    def _unnamed(self, text: str) -> str:
        text = _LINK.sub("", text)
        for name in self.names:
            # "Time" and "People" are names, and "time" and "people" are not.
            text = name.sub(lambda found: found[0] if found[0].islower() else "", text)
        return _LEFTOVER.sub("", text).strip()


def _without_passage(text: str, pattern: re.Pattern[str], anywhere: bool) -> str:
    """A short passage can be a common phrase, so it goes only where it is a whole sentence."""
    kept, done = [], 0
    for found in pattern.finditer(text):
        end = _SENTENCE_END.match(text, found.end())
        if anywhere or (end and _SENTENCE_START.search(text, max(found.start() - 8, 0), found.start())):
            kept.append(text[done : found.start()])
            done = (end or found).end()
    return "".join([*kept, text[done:]])
