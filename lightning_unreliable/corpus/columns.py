"""Which column of a table holds what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some

# The usual names of each column, in order of preference. docs/data.md lists them.
NAMES = {
    role: names.split()
    for role, names in {
        "title": "title headline article_title news_title heading statement claim",
        "body": "body body_text content article_content article_text article_body full_text maintext text article",
        "site": "site outlet publisher source source_name publication subreddit domain source_domain website site_url",
        "url": "url news_url article_url link domain source_domain source_url",
        "date": "date publish_date published_date publication_date date_published date_publish pub_date "
        "published_at published published_utc created_utc created_at timestamp",
        "label": "label labels class verdict veracity reliability target rating",
        "id": "id article_id news_id unit_id uuid",
        "part": "part split partition",
    }.items()
}
# These often hold a topic, so they count only where nothing else gives a label.
LAST_LABEL_NAMES = ["category", "type"]
# A label under one of these names is in doubt if another column's name has a word of labels.
_WEAK_LABEL_NAMES = ["target", "rating", *LAST_LABEL_NAMES]
_LABEL_WORD = re.compile("label|verdict|veracity|fake|truth|reliab|credib|factual|bias|partisan|^class")
DATE_WORD = re.compile(r"(?i:date|time|publish|fecha|datum|^dat[ae]$|^day$|[_ ]at$)|[a-z]At$")
# Columns that every table has.
FILE_NAME, FOLDER_NAME = "file_name", "folder_name"
# The columns of a JSON object that is keyed by its rows.
KEY, VALUE = "key", "value"
# Where an article came from, beside its original columns.
SOURCE_FILE, SOURCE_ROW = "source_file", "source_row"


@dataclass(frozen=True)
class Header:
    """The column names of one table. Letter case, spaces and punctuation do not tell names apart."""

    where: str
    names: Sequence[str]

    def first(self, candidates: Iterable[str], argument: str, taken: Iterable[str] = ()) -> list[int]:
        """The positions of the candidates that are here, best first."""
        folded, unavailable = [fold_name(name) for name in self.names], set(map(fold_name, taken))
        keys = [
            key
            for key in dict.fromkeys(map(fold_name, candidates))
            if key in folded and key not in unavailable
        ]
        if keys and folded.count(keys[0]) > 1:
            twins = [f"{at + 1} ({name})" for at, name in enumerate(self.names) if folded[at] == keys[0]]
            raise InputError(
                f"{self.where}: the columns {' and '.join(twins)} have the same name. "
                f"Give {option(argument)} the position of one."
            )
        return [folded.index(key) for key in keys]

    def find(self, given: str | int, argument: str) -> int | None:
        """The position of the column that the user named or numbered, if it is here."""
        if self.names.count(str(given)) == 1:
            return self.names.index(str(given))
        if is_position(given):
            return int(given) - 1 if 1 <= int(given) <= len(self.names) else None
        return next(iter(self.first([str(given)], argument)), None)

    def require(self, given: str | int, argument: str) -> int:
        if (position := self.find(given, argument)) is None:
            raise self.lacks(str(given), f"Give {option(argument)} one of them, or a position from 1.")
        return position

    def check_label(self, at: int, argument: str, taken: Iterable[int]) -> None:
        """Ask which column is the label, if the one that was recognised may well be a topic or a leaning."""
        folded, used = list(map(fold_name, self.names)), {at, *taken}
        rivals = [
            self.names[other]
            for other, name in enumerate(folded)
            if other not in used and (_LABEL_WORD.search(name) or {name, folded[at]} == set(LAST_LABEL_NAMES))
        ]
        if folded[at] in _WEAK_LABEL_NAMES and rivals:
            raise InputError(
                f"{self.where}: the label could be in the column {self.names[at]}, or in {some(rivals)}. "
                f"Name it with {option(argument)}."
            )

    def lacks(self, what: str, remedy: str) -> InputError:
        shown = (
            name[:40] for name in self.names if name and name not in (FILE_NAME, FOLDER_NAME, SOURCE_FILE)
        )
        return InputError(f"{self.where}: no column {what}. The columns are {some(shown, 20)}. {remedy}")


def is_position(given: object) -> bool:
    return re.fullmatch(r"[0-9]{1,6}", str(given)) is not None


def choose(
    header: Header, given: Mapping[str, str | int | None], candidates: Mapping[str, Sequence[str]]
) -> tuple[dict[str, int], str]:
    """The position of each role's column, where there is one, and the choice in words."""
    chosen = {
        role: header.require(name, f"columns.{role}")
        for role, name in given.items()
        if name not in (None, "")
    }
    passed_over: dict[str, list[int]] = {}
    for role, names in candidates.items():
        # One column serves one role, but a column of domains can be both the site and its address.
        taken = [header.names[at] for other, at in chosen.items() if {role, other} != {"site", "url"}]
        argument = f"columns.{'site' if role == 'url' else role}"
        if given.get(role) is None and (found := header.first(names, argument, taken)):
            chosen[role], *passed_over[role] = found
    if "site" not in chosen and "url" in chosen and given.get("site") is None:
        chosen["site"] = chosen["url"]
    words = []
    for role in candidates:
        if role in chosen and role != "url":
            others = [header.names[at] for at in passed_over.get(role, []) if at not in chosen.values()]
            words.append(
                f"{role}={header.names[chosen[role]]}" + (f" (not {', '.join(others)})" if others else "")
            )
    return chosen, ", ".join(words)
