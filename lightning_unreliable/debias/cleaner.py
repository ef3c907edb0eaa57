"""Cuts one site's house style out of an article."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from lightning_unreliable.debias.house_style import FORMAT_VERSION, HouseStyle
from lightning_unreliable.text.boilerplate import LONG_PASSAGE_WORDS, passage_pattern
from lightning_unreliable.text.self_naming import name_pattern

REASONS = ("title tag", "boilerplate", "byline", "link", "email address", "site name")
NO_STYLE: HouseStyle = {"version": FORMAT_VERSION, "passages": [], "tags": [], "short_names": []}

_LINK = re.compile(
    r"(?:https?://|www\.|pic\.twitter\.com/)\S*[\w/]|(?P<email>(?<![\w.+-])[\w.+-]+@\w[\w-]*\.[\w.-]*\w)"
)
_LINK_SIGNS = ("://", "www.", "pic.twitter", "@")
# A line of its own: "By Jane Doe and Li Wei, Staff Writers".
_BYLINE = re.compile(
    r"^(?:Written |Posted )?(?i:by):? (?:[A-Z]\S* (?:and |& )?){1,9}[A-Z]\S*(?<![.!?]) *$", re.MULTILINE
)
_SENTENCE_START = re.compile(r"(?:\A|[.!?\n])\W*\Z")
_SENTENCE_END = re.compile(r"[^\w\n]*(?:[.!?]|(?=\n)|\Z)")
_LEFTOVER = re.compile(r" *\( *\)|(?<!\S)\.(?:com|org|net)\b|(?<= ) +|(?<=\n\n)\s+")


class Edit(NamedTuple):
    field: str
    """title or body."""
    text: str
    """What was cut."""
    reason: str
    """One of `REASONS`."""


class Cleaner:
    """Cleans the articles of one site.

    Args:
        site: Its name is cut, and that of its `domain`.
        remove: Which of `REASONS` to act on.
        any_case: Whether the name goes in lower case too, which is safe only if it is no ordinary word.

    >>> style = {"passages": ["share this story"], "tags": [" | Planet"], "short_names": []}
    >>> clean = Cleaner("dailyplanet", None, style)
    >>> clean("Rain | Planet", "By Lois Lane\\nOSLO (Daily Planet) - Rain. Share this story!")
    {'title': 'Rain', 'body': 'OSLO - Rain.'}
    >>> clean.edit("Rain | Planet", "")[1]
    [Edit(field='title', text=' | Planet', reason='title tag')]
    """

    def __init__(
        self,
        site: str | None,
        domain: str | None,
        style: HouseStyle = NO_STYLE,
        *,
        remove: Collection[str] = REASONS,
        any_case: bool = False,
    ) -> None:
        self.style, self.remove, self.any_case = style, remove, any_case
        self.version = style.get("version", 1)
        names = [
            site and name_pattern(site, style.get("domain", domain)),
            *(rf"\b{re.escape(word)}\b" for word in style["short_names"]),
        ]
        self.names = [re.compile(name) for name in names if name]

    def __call__(self, title: str, body: str) -> dict[str, str]:
        """The cleaned title and body, with their spacing tidied."""
        return {field: _tidy(text) for field, text in self._cut(title, body)[0].items()}

    def edit(self, title: str, body: str) -> tuple[dict[str, str], list[Edit]]:
        """The same with each cut. A title or body from which nothing is cut stays exactly as it is."""
        texts, edits = self._cut(title, body)
        edited = {edit.field for edit in edits}
        return {field: _tidy(text) if field in edited else text for field, text in texts.items()}, edits

    def _cut(self, title: str, body: str) -> tuple[dict[str, str], list[Edit]]:
        edits: list[Edit] = []
        for tag in self.style["tags"] if "title tag" in self.remove else ():
            if (shorter := title.removeprefix(tag).removesuffix(tag)) != title:
                title = shorter
                edits.append(Edit("title", tag, "title tag"))
        # In a title the name goes first, or the words beside it would pass for the site's own.
        title = self._without_names("title", title, edits)
        if self.version > 1:
            title = self._without_passages("title", title, edits)
        body = self._without_passages("body", body, edits)
        if "byline" in self.remove:
            body = _BYLINE.sub(lambda found: self._replace("body", found, "byline", edits), body)
        return {"title": title, "body": self._without_names("body", body, edits)}, edits

    def _replace(self, field: str, found: re.Match[str], reason: str, edits: list[Edit]) -> str:
        if reason not in self.remove:
            return found[0]
        edits.append(Edit(field, found[0], reason))
        # A mask would be one word that all sites share, and so a shortcut that works on unseen ones.
        return ""

    def _without_names(self, field: str, text: str, edits: list[Edit]) -> str:
        def link(found: re.Match[str]) -> str:
            return self._replace(field, found, "email address" if found["email"] else "link", edits)

        def name(found: re.Match[str]) -> str:
            # "Time" and "People" are names, and "time" and "people" are not, unless the text has no capitals.
            is_host = found.string.startswith((".com", ".org", ".net"), found.end())
            is_word = found[0].islower() and not (
                self.version > 1 and (lower_cased or is_host or self.any_case)
            )
            return found[0] if is_word else self._replace(field, found, "site name", edits)

        lower_cased = text.islower()
        # Looking for these is far quicker than the pattern.
        if {"link", "email address"} & set(self.remove) and any(sign in text for sign in _LINK_SIGNS):
            text = _LINK.sub(link, text)
        for pattern in self.names if "site name" in self.remove else ():
            text = pattern.sub(name, text)
        return text

    def _without_passages(self, field: str, text: str, edits: list[Edit]) -> str:
        """A short passage can be a common phrase. Unless it is distinctive, it goes only as a whole sentence."""
        folded = text.casefold() if self._passages else ""
        for pattern, words, anywhere in self._passages:
            if not all(word in folded for word in words):  # far quicker than the pattern
                continue
            kept, done = [], 0
            for found in pattern.finditer(text):
                end = _SENTENCE_END.match(text, found.end())
                if anywhere or (
                    end and _SENTENCE_START.search(text, max(found.start() - 8, 0), found.start())
                ):
                    kept.append(text[done : found.start()])
                    done = (end or found).end()
                    edits.append(Edit(field, text[found.start() : done], "boilerplate"))
            text = "".join([*kept, text[done:]])
        return text

    @cached_property
    def _passages(self) -> list[tuple[re.Pattern[str], list[str], bool]]:
        """Each passage's pattern, some of its words, and whether it is cut inside a sentence too."""
        passages = [*self.style["passages"], *self.style.get("variants", [])] * ("boilerplate" in self.remove)
        if self.version > 1:  # the longest first, since cutting a part of one would hide the rest
            passages.sort(key=lambda passage: (-len(passage), passage))
        distinctive = set(self.style.get("distinctive", []))
        return [
            (
                passage_pattern(passage, sharp_s=self.version > 1),
                sorted(passage.split(), key=len, reverse=True)[:8],
                len(passage.split()) >= LONG_PASSAGE_WORDS or passage in distinctive,
            )
            for passage in passages
        ]


def _tidy(text: str) -> str:
    return _LEFTOVER.sub("", text).strip()
