"""The options of `score`, which are the same on the command line and in Python."""

from dataclasses import dataclass

from lightning_unreliable.corpus.options import Label


def flag(name: str) -> str:
    return f"{name} (--{name})"


@dataclass(kw_only=True)
class ScoreOptions:
    """How the systems' tables are read and compared."""

    reference: str | None = None
    """The system that the others are compared with. By default, every system is compared with every other."""
    training_sites: str | dict[str, str] | None = None
    """The sites that the systems were trained on, which are then scored apart: a text file with a site on each
    line, a table with a column of sites, or the folder of a run or split. '{NAME: PATH}' gives each system its own."""
    column: str | None = None
    """The column of predictions or of probabilities, where its name does not show it."""
    positive: Label | None = None
    """The class that a single column of probabilities is for, where its name does not say."""
    answers: dict[Label, Label] | None = None
    """The class that an answer means, as in '{LABEL_0: reliable, LABEL_1: unreliable}'."""
    sample: bool = False
    """The systems were run on a sample of the corpus: leave out the articles for which none of them has a row.
    By default those count as wrong."""
