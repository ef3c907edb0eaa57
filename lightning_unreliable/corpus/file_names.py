"""What the names of files and folders say about the labels and parts of their articles."""

import re
from collections.abc import Callable, Collection, Sequence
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
_FILLERS = {"articles", "data", "news", "set", "sites", "sources"}
_UNLABELLED = {"test", "testing", "unlabeled", "unlabelled"}
_NO_CLASS = {*PART_NAMES, *_UNLABELLED, "all", "combined", "data", "extra", "full", "raw"}


def parts_by_name(names: Sequence[str]) -> list[str | None]:
    """The part that each file's name or folder gives it, if the names give more than one part.

    >>> parts_by_name(["news/train.csv", "news/dev_set.csv"]), parts_by_name(["news/test.csv"])
    (['train', 'val'], [None])
    """
    parts = [PART_NAMES.get(_nearest(path, PART_NAMES)[1] or "") for path in own_paths(names)]
    return parts if len(set(parts) - {None}) > 1 else [None] * len(names)


def labels_by_name(names: Sequence[str]) -> list[str | None]:
    """The label that each file's name or folder gives it. fake_news.csv may hold anything, unless
    real_news.csv lies beside it.

    >>> labels_by_name(["fake_news.csv", "real_news.csv"]), labels_by_name(["Fake.csv", "fake_news.csv"])
    (['fake', 'real'], ['fake', None])
    >>> labels_by_name(["true.csv", "NotTrue.csv"]), labels_by_name(["fake/1", "real/1", "Rumour/1"])
    (['true', 'not true'], ['fake', 'real', 'rumour'])
    """
    paths = own_paths(names)
    labels = list(map(_label, paths))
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


def by_folder_first(
    names: Sequence[str], read: Callable[[Sequence[str]], list[str | None]]
) -> list[str | None]:
    """Labels or parts for files that hold one article each, and so are often named after its headline.

    Their own names count only if the folders tell nothing, and most of the names do.

    >>> by_folder_first(["a/Train derails.txt", "b/A test.txt", "b/1.txt", "b/2.txt"], parts_by_name)
    [None, None, None, None]
    """
    by_folder = read([f"{name.rpartition('/')[0]}/1" for name in names])
    if len(set(by_folder) - {None}) > 1:
        return by_folder
    by_name = read(names)
    return by_name if 2 * by_name.count(None) < len(names) else by_folder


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


def _label(path: list[str]) -> str | None:
    words, word = _nearest(path, LABEL_WORDS)
    if word is None:
        return None
    qualifiers = list(takewhile(_QUALIFIERS.__contains__, reversed(words[: words.index(word)])))
    return " ".join([*reversed(qualifiers), word])


def _nearest(path: list[str], vocabulary: Collection[str]) -> tuple[list[str], str | None]:
    """The words of the last name in `path` that has exactly one word of `vocabulary`, and that word.

    A name that says little else comes first: fake/true_pundit.csv is a site of the class fake.
    """
    names = [words_of(PurePosixPath(path[-1]).stem), *map(words_of, reversed(path[:-1]))]
    found = [(words, own.pop()) for words in names if len(own := set(words).intersection(vocabulary)) == 1]
    plain = [(words, word) for words, word in found if set(words) <= {word, *_QUALIFIERS, *_FILLERS}]
    return (plain + found)[0] if found else ([], None)
