"""Which articles to drop. Each step returns the reason for each row that it drops."""

import pandas as pd

from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.cleaning.options import CleanOptions
from lightning_unreliable.corpus import PARTS
from lightning_unreliable.corpus.identity import shuffled_rows
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.junk import JUNK_BODIES
from lightning_unreliable.text.words import split_words

LEAST_TITLE_WORDS = 3


def under_real_titles(evidence: Evidence) -> pd.Series:
    """The kind of each junk body whose title looks like a headline, by row."""
    kinds = pd.Series(evidence.junk)
    kinds = kinds[kinds.isin(JUNK_BODIES)]
    titles = take_rows(evidence.corpus.table.select(["title"]), kinds.index.to_numpy())["title"]
    return kinds[split_words(titles).lengths >= LEAST_TITLE_WORDS]


def unusable(evidence: Evidence, options: CleanOptions) -> pd.DataFrame:
    """The junk and the empty articles, with `step` and `reason`, indexed by row."""
    kinds, blank = pd.Series(evidence.junk), evidence.text_keys == 0
    kinds = kinds[(kinds != "") & options.junk]
    if options.keep_titles:
        kinds = kinds.drop(under_real_titles(evidence).index, errors="ignore")
    lacks_body = blank.body & (options.empty and not options.keep_titles and blank.body.mean() <= 0.5)
    return _first_reasons(
        pd.DataFrame({"step": "junk", "reason": kinds}),
        # Reading leaves these out in any case.
        _rows(blank.index[blank.title & blank.body], "empty", "no text is left"),
        _rows(blank.index[lacks_body], "empty", "no body"),
    )


def surplus(evidence: Evidence, options: CleanOptions) -> pd.DataFrame:
    """The copies, and the articles over a site's cap. `copy_of` has the id of the copy that stays."""
    frame, found = evidence.frame, []
    if options.conflicting_labels:
        torn = frame.label.groupby(evidence.copy_group).transform("nunique") > 1
        found.append(_rows(frame.index[torn], "conflicting_labels", "a text with more than one label"))
    if options.copies:
        # The copy in train stays, so that no test article has been trained on. Then the earliest.
        part = frame.get("part", pd.Series("", frame.index)).map({name: n for n, name in enumerate(PARTS)})
        ranked = frame.assign(group=evidence.copy_group, rank=part, no_site=frame.site.isna())
        ranked = ranked.sort_values(["rank", "no_site", "date", "id"])
        kept = ranked.groupby(["group", "label"]).id.transform("first")
        copy_of = kept[kept != ranked.id]
        found.append(_rows(copy_of.index, "copies", "a copy of another article").assign(copy_of=copy_of))
    if options.max_per_site:
        outlets = frame.outlet[shuffled_rows(evidence.corpus.table)].dropna()
        outlets = outlets.drop(_first_reasons(*found).index, errors="ignore")
        over = outlets.groupby(outlets).cumcount() >= options.max_per_site
        found.append(_rows(outlets.index[over], "max_per_site", "over its site's cap"))
    return _first_reasons(*found)


def _rows(rows: pd.Index, step: str, reason: str) -> pd.DataFrame:
    return pd.DataFrame({"step": step, "reason": reason}, rows)


def _first_reasons(*found: pd.DataFrame) -> pd.DataFrame:
    rows = pd.concat([_rows(pd.Index([], int), "", ""), *found])
    return rows[~rows.index.duplicated()]
