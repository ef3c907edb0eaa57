"""What to cut from the articles that stay."""

from typing import NamedTuple

from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.cleaning.options import CleanOptions
from lightning_unreliable.debias.cleaner import NO_STYLE, Cleaner
from lightning_unreliable.debias.house_style import house_style
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.giveaways import Editor, MarkCutter, habit_mender
from lightning_unreliable.text.junk import LEAST_REPEATS
from lightning_unreliable.text.sampling import SITE_SAMPLE, site_samples

# The step and the reason for each of a `Cleaner`'s cuts.
_SITE_EDITS = {
    "title tag": ("boilerplate", "title tag"),
    "boilerplate": ("boilerplate", "repeated passage"),
    "site name": ("self_naming", "the site's name"),
}


class Edit(NamedTuple):
    step: str
    reason: str
    field: str
    text: str
    """What was cut or replaced."""


class Editing:
    """Applies what the audit's detectors found in a corpus to one article at a time."""

    def __init__(self, evidence: Evidence, options: CleanOptions) -> None:
        self.marks: list[tuple[str, Editor]] = []
        self.habits: list[tuple[str, Editor]] = []
        if len(evidence.corpus.classes) > 1:
            # One site's marks are its boilerplate, though they may be too short for that detector.
            for step, of_one_site in (("class_phrases", False), ("boilerplate", True)):
                marks = evidence.marks if getattr(options, step) else []
                if own := [mark for mark in marks if mark.is_house_style == of_one_site]:
                    self.marks.append((step, MarkCutter(own)))
            if options.class_formatting and any(habit.is_mendable for habit in evidence.habits):
                self.habits.append(("class_formatting", habit_mender(evidence.habits)))
        self.cleaners = _site_cleaners(evidence, options)

        keys = evidence.text_keys.query("title > 0 and body > 0")
        repeated = keys.groupby("title").body.transform("nunique") >= LEAST_REPEATS
        self.page_titles = set(keys.index[repeated & options.boilerplate])

    def __bool__(self) -> bool:
        return bool(self.marks or self.habits or self.cleaners or self.page_titles)

    def __call__(self, row: int, site: str | None, texts: dict[str, str]) -> list[Edit]:
        """Edit the title and body in `texts`, and say what was done."""
        edits = []
        if row in self.page_titles:
            edits.append(Edit("boilerplate", "one title over many bodies", "title", texts["title"]))
            texts["title"] = ""
        # Marks go first: a dateline is recognised by the name that the site's cleaner would cut.
        edits += _apply(self.marks, texts)
        if cleaner := self.cleaners.get(site or ""):
            cleaned, cuts = cleaner.edit(texts["title"], texts["body"])
            texts |= cleaned
            edits += [Edit(*_SITE_EDITS[reason], field, text) for field, text, reason in cuts]
        return edits + _apply(self.habits, texts)


def _apply(editors: list[tuple[str, Editor]], texts: dict[str, str]) -> list[Edit]:
    edits = []
    for step, editor in editors:
        for field in texts:
            texts[field], cuts = editor(field, texts[field])
            edits += [Edit(step, reason, field, text) for reason, text in cuts]
    return edits


def _site_cleaners(evidence: Evidence, options: CleanOptions) -> dict[str, Cleaner]:
    corpus, cleaners = evidence.corpus, {}
    named = {own.site: own for own in evidence.self_naming} if options.self_naming else {}
    repeated = {own.site: own.repeated for own in evidence.boilerplate} if options.boilerplate else {}
    titles = corpus.table.select(["title"])
    for site, rows in site_samples(corpus.table, SITE_SAMPLE, evidence.originals(corpus)).items():
        style = NO_STYLE
        if options.boilerplate:
            style = house_style(site, take_rows(titles, rows)["title"].to_pylist(), repeated.get(site, []))
            # A piece of a name is often a plain word. Training can spare it, but a reader cannot.
            style["short_names"] = []
        if style["passages"] or style["tags"] or site in named:
            remove = ["title tag", "boilerplate"] + ["site name"] * (site in named)
            any_case = site in named and not named[site].may_be_word
            cleaners[site] = Cleaner(site, corpus.domains.get(site), style, remove=remove, any_case=any_case)
    return cleaners
