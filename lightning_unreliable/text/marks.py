"""The pieces of an article that are set apart from its story: datelines, credits, tags and stock sentences.

A piece is recognised by its punctuation or its place, never by its topic. `giveaways.py` counts which pieces
follow a class, and the same functions find them again to cut them out.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise

import regex

Piece = tuple[str, int, int]
"""A key, which is equal for pieces that count as the same, and where the piece starts and ends."""

ANY = "*"
LEAST_SENTENCE_WORDS = 4
LONGEST_CREDIT = 200
LONGEST_OPENING = 150
EDGE_WORDS = 6
# In a shorter body, every word is near an edge.
LEAST_BODY_CHARACTERS = 150

_DASH = r"(?:[\N{EN DASH}\N{EM DASH}\N{HORIZONTAL BAR}]+|-{2,}|-(?=\s))"
_PLACE = r"\p{Lu}[\p{L}\d.'/-]*(?:\s?,?\s(?:[\p{Lu}\d][\p{L}\d.'/-]*|de|of|the|and|\.)){0,6}\s?,?"
_AGENCY = r"\(\s*(?P<agency>\p{L}[^()\n]{1,30}?)\s*\)"
_DATELINES = [
    regex.compile(
        rf"\s*(?:[^\n()]{{0,3}}|{_PLACE}|\p{{L}}+(?:[ ,/]+\p{{L}}+){{0,3}})\s*{_AGENCY}\s*(?:{_DASH}|:)\s*"
    ),
    regex.compile(rf"\s*(?:{_PLACE})?\s*{_AGENCY}\s*(?=[\p{{Lu}}\"\N{{LEFT DOUBLE QUOTATION MARK}}])"),
    regex.compile(rf"\s*(?=\p{{Lu}}{{3}}|\p{{Lu}}{{2}}\.?\s\p{{Lu}}{{2}}){_PLACE}\s*{_DASH}\s*"),
]
_SEPARATOR = rf"(?::\s|\s(?:[|•]|{_DASH})\s)\s*"
_LEADING_TAG = re.compile(rf"([^\n]{{1,40}}?) ?{_SEPARATOR}(?=\S)")
_TRAILING_TAG = re.compile(rf"\s(?:[|•]|{_DASH})\s(?!.*\s(?:[|•]|{_DASH})\s)(.{{1,40}})$")
_BRACKETS = re.compile(r" ?[(\[]([^()\[\]]{1,40})[)\]]")
_CREDIT = (
    r"(?:(?:featured |cover |file |ap |top )?(?:photo(?:graph)?|image|picture|illustration|screenshot)s?"
    r"(?: credits?| source)?(?:\s*[:/]| by\b| via\b| courtesy\b| copyright\b)"
    r"|(?:additional )?(?:reporting|editing|writing) by\b|(?:credits?|sources?|via|h/t)\s*:)"
)
_CREDIT_SENTENCE = re.compile(
    rf"({_CREDIT})|.*\s(contributed (?:reporting|to this (?:report|story|article)))\W*$", re.IGNORECASE
)
_BRACKETED_CREDIT = re.compile(rf"[(\[]\s*({_CREDIT})[^()\[\]]{{0,{LONGEST_CREDIT}}}[)\]]", re.IGNORECASE)
# The stop of an abbreviation ("U.S.", "Sen.") ends no sentence. Scrapers often lose the space after one that does.
_SENTENCE_END = re.compile(
    r"[.!?\n。！？](?:(?<=[\n。！？])\s*"  # noqa: RUF001
    r"|(?<![A-Z]\.)(?<!\.\w\.)(?<!\b[A-Z][a-z]\.)(?<!\b[A-Z][a-z][a-z]\.)"
    r"[\"'\N{RIGHT DOUBLE QUOTATION MARK})\]]*(?:\s+|(?<=[a-z].)(?=[A-Z][a-z])))"
)
_WORD = re.compile(r"(\w+)\W*")


def datelines(body: str) -> Iterator[Piece]:
    """The place and the agency before a story, by its agency and as a dateline of any kind.

    >>> list(datelines("OSLO (Pinewire) - It rained.")), list(datelines("The agency (FDA) said so."))
    ([('pinewire', 0, 18), ('*', 0, 18)], [])
    """
    if found := next(filter(None, (pattern.match(body[:LONGEST_OPENING]) for pattern in _DATELINES)), None):
        if agency := found.groupdict().get("agency"):
            yield agency.lower(), 0, found.end()
        yield ANY, 0, found.end()


def leading_tags(text: str) -> Iterator[Piece]:
    if found := _LEADING_TAG.match(text, 0, LONGEST_OPENING):
        yield found[1].lower(), *found.span()


def title_tags(title: str) -> Iterator[Piece]:
    """What stands before a colon, after a bar or dash, or in brackets.

    >>> [key for key, _, _ in title_tags("WATCH: Rain in Oslo [VIDEO] - Alder Post")]
    ['watch', 'alder post', 'video']
    """
    yield from leading_tags(title)
    last = _TRAILING_TAG.search(title, max(len(title) - LONGEST_OPENING, 0))
    for found in filter(None, [last, *_BRACKETS.finditer(title)]):
        yield found[1].strip().lower(), *found.span()


@lru_cache(maxsize=1)
def _sentences(body: str) -> list[tuple[str, int, int]]:
    edges = [0, *(found.end() for found in _SENTENCE_END.finditer(body)), len(body)]
    return [(body[start:end].strip().lower(), start, end) for start, end in pairwise(edges) if start < end]


def stock_sentences(body: str) -> Iterator[Piece]:
    """Whole sentences, and lines of any length. "He agreed." is too short to be anybody's own."""
    for sentence, start, end in _sentences(body):
        if sentence.count(" ") + 1 >= LEAST_SENTENCE_WORDS or _is_line(body, start, end):
            yield sentence, start, end


def _is_line(body: str, start: int, end: int) -> bool:
    return (not start or body[start - 1] == "\n") and ("\n" in body[start:end] or end == len(body))


def credits(body: str) -> Iterator[Piece]:
    """Credits for pictures and reporting in their usual English wording, by that wording and as any credit."""
    for sentence, start, end in _sentences(body):
        if len(sentence) <= LONGEST_CREDIT // 2 and (found := _CREDIT_SENTENCE.match(sentence)):
            yield from ((key, start, end) for key in (found[1] or found[2], ANY))
    for found in _BRACKETED_CREDIT.finditer(body):
        yield from ((key, *found.span()) for key in (found[1].lower(), ANY))


def sign_offs(body: str) -> Iterator[Piece]:
    """The last sentences by their first words, since the name after "Featured image via" varies."""
    tail = max(len(body) - LONGEST_CREDIT, len(body) // 2)
    for sentence, start, end in _sentences(body)[-3:]:
        if start >= tail:
            words = sentence.split(" ", 3)[:3]
            yield from ((" ".join(words[:size]), start, end) for size in range(1, len(words) + 1))


def first_words(body: str) -> Iterator[Piece]:
    """Each of the first words with all before it, for a dateline that has lost its punctuation."""
    if len(body) >= LEAST_BODY_CHARACTERS:
        yield from ((found[1].lower(), 0, found.end()) for found in islice(_WORD.finditer(body), EDGE_WORDS))


def last_words(body: str) -> Iterator[Piece]:
    if len(body) >= LEAST_BODY_CHARACTERS:
        words = list(_WORD.finditer(body, len(body) - LEAST_BODY_CHARACTERS))[1:][-EDGE_WORDS:]
        yield from ((found[1].lower(), found.start(), len(body)) for found in words)


def outer_words(title: str) -> Iterator[Piece]:
    if len(words := list(_WORD.finditer(title))) > 2:
        yield words[0][1].lower(), 0, words[0].end()
        yield words[-1][1].lower(), words[-1].start(), len(title)


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    field: str
    pieces: Callable[[str], Iterator[Piece]]
    least_share: float = 0.05
    """How much more common a piece must be in one class than in the others."""
    by_place: bool = False
    """Whether only its place sets it apart. It then counts only if its words are rare in other places."""


# Where pieces of two kinds overlap, the earlier kind names them.
KINDS = (
    Kind("dateline", "body", datelines),
    Kind("title tag", "title", title_tags),
    Kind("stock sentence", "body", stock_sentences),
    Kind("credit", "body", credits),
    Kind("opening tag", "body", leading_tags),
    Kind("sign-off", "body", sign_offs, by_place=True),
    Kind("opening words", "body", first_words, least_share=0.3, by_place=True),
    Kind("closing words", "body", last_words, least_share=0.3, by_place=True),
    Kind("first or last word of the title", "title", outer_words, least_share=0.5, by_place=True),
)
