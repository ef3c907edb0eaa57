"""What the names of files and folders say about the labels and parts of their articles."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import takewhile
from pathlib import PurePosixPath

PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "seen": "seen",
}
LABEL_WORDS = "fake false true real legit reliable unreliable credible mixed satire".split()  # noqa: SIM905
# Before a label's word, these make another class of it.
_QUALIFIERS = {
    "not",
    "non",
    "no",
    "un",
    "semi",
    "half",
    "mostly",
    "partly",
    "partially",
    "barely",
    "less",
    "low",
}
_UNLABELLED = {"test", "testing", "unlabeled", "unlabelled"}
_NO_CLASS = {*PART_NAMES, *_UNLABELLED, "all", "combined", "data", "extra", "full", "raw"}


def parts_by_name(names: Sequence[str], headlines: bool = False) -> list[str | None]:
    """The part that each file's name or folder gives it, if the names give more than one part.

    >>> parts_by_name(["news/train.csv", "news/dev_set.csv"]), parts_by_name(["news/test.csv"])
    (['train', 'val'], [None])
    """
    parts = [PART_NAMES.get(word or "") for _, word in _nearest(own_paths(names), PART_NAMES, headlines)]
    return parts if len(set(parts) - {None}) > 1 else [None] * len(names)


def labels_by_name(names: Sequence[str], headlines: bool = False) -> list[str | None]:
    """The label that each file's name or folder gives it. fake_news.csv may hold anything, unless
    real_news.csv lies beside it.

    >>> labels_by_name(["fake_news.csv", "real_news.csv"]), labels_by_name(["Fake.csv", "fake_news.csv"])
    (['fake', 'real'], ['fake', None])
    >>> labels_by_name(["true.csv", "NotTrue.csv"]), labels_by_name(["fake/1", "real/1", "Rumour/1"])
    (['true', 'not true'], ['fake', 'real', 'rumour'])
    """
    paths = own_paths(names)
    labels = [_label(*found) for found in _nearest(paths, LABEL_WORDS, headlines)]
    if len(set(labels) - {None}) < 2:
        exact = ([path.stem.lower(), path.parent.name.lower()] for path in map(PurePosixPath, names))
        return [next((word for word in words if word in LABEL_WORDS), None) for words in exact]
    # Where folders are named as classes and nothing more, the folders beside them are classes too.
    homes = {
        tuple(path[:depth])
        for path, label in zip(paths, labels, strict=True)
        for depth, folder in enumerate(path[:-1])
        if " ".join(words_of(folder)) == label
    }

    def beside_classes(path: list[str]) -> str | None:
        folder = next((name for depth, name in enumerate(path[:-1]) if tuple(path[:depth]) in homes), None)
        return folder if folder and _NO_CLASS.isdisjoint(words_of(folder)) else None

    return [
        label or (beside_classes(path) or "").lower() or None
        for path, label in zip(paths, labels, strict=True)
    ]


def may_lack_labels(names: Sequence[str]) -> list[bool]:
    """Whether each file is named as a test set, beside one that is not."""
    named = [
        any(word in _UNLABELLED for name in path for word in words_of(name)) for path in own_paths(names)
    ]
    return [False] * len(names) if all(named) else named


def own_paths(names: Sequence[str]) -> list[list[str]]:
    """Each path, below the folder that all share."""
    paths = [name.split("/") for name in names]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return [path[shared:] for path in paths]


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _label(words: list[str], word: str | None) -> str | None:
    if word is None:
        return None
    qualifiers = list(takewhile(_QUALIFIERS.__contains__, reversed(words[: words.index(word)])))
    return " ".join([*reversed(qualifiers), word])


def _nearest(
    paths: list[list[str]], vocabulary: Collection[str], headlines: bool
) -> list[tuple[list[str], str | None]]:
    """For each path, the words of its last name that has exactly one word of `vocabulary`, and that word.

    A name is surely meant so if it is only that word, or if nearly all names beside it have one. Such a name comes
    first: fake/true_pundit.csv is one of many sites of the class fake. A file's name that may be one of the
    `headlines` counts only then.
    """

    @cache
    def word_in(name: str) -> str | None:
        found = set(words_of(name)).intersection(vocabulary)
        return found.pop() if len(found) == 1 else None

    folders: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            folders[tuple(path[:depth])].add(name)
    orderly = {
        folder
        for folder, names in folders.items()
        if sum(map(bool, map(word_in, names))) >= max(0.9 * len(names), 2)
    }
    headlines = headlines and not all(word_in(path[-1]) for path in paths)

    def nearest(path: list[str]) -> tuple[list[str], str | None]:
        depths = [depth for depth, name in enumerate(path) if word_in(name)]
        sure = [
            at
            for at in depths
            if tuple(path[:at]) in orderly or len(words_of(PurePosixPath(path[at]).stem)) == 1
        ]
        chosen = sure or [at for at in depths if not headlines or at < len(path) - 1]
        return (words_of(path[chosen[-1]]), word_in(path[chosen[-1]])) if chosen else ([], None)

    return list(map(nearest, paths))
