"""What a scraper leaves behind: error pages, empty fields, masks and markup."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.audit.checks.copies import group_examples
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import Finding, graded
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import counted, percent, some
from lightning_unreliable.text import formatting
from lightning_unreliable.text.junk import ERROR_BODY, ERROR_PAGE, LEAST_REPEATS
from lightning_unreliable.text.words import joined, map_batches

WARNING_SHARE = 0.005
CRITICAL_SHARE = 0.2

DAMAGE = {
    "words masked with @": formatting.MASKS,
    "HTML markup": f"{formatting.HTML_TAG}|{formatting.HTML_ENTITY}",
    "wrongly decoded characters": formatting.WRONG_DECODING,
}


def error_pages(evidence: Evidence) -> Finding:
    frame = evidence.frame.assign(kind=evidence.junk[evidence.frame.index])
    pages = frame[frame.kind.isin([ERROR_PAGE, ERROR_BODY])]
    if pages.empty:
        return Finding(
            "passed", "No article reads like an error page or a block page.", numbers={"articles": 0}
        )
    shares = (pages.label.value_counts() / frame.label.value_counts()).dropna()
    return Finding(
        graded(shares.max(), WARNING_SHARE, CRITICAL_SHARE),
        f"{counted(len(pages), 'article is an error page or a block page', 'articles are error pages or block pages')}"
        f", among them {percent(shares.max())} of the class {shares.idxmax()}.",
        "Scrape them again, or leave them out: the page is not the article that was labelled.",
        evidence.clean_command(),
        {"articles": len(pages), "share": len(pages) / len(frame)},
        group_examples(evidence, pages.assign(group=evidence.text_keys.title[pages.index]), "site", "label"),
        pages.kind,
    )


def repeated_titles(evidence: Evidence) -> Finding:
    return _repeated(evidence, "title", "titles")


def repeated_bodies(evidence: Evidence) -> Finding:
    return _repeated(evidence, "body", "bodies")


def _repeated(evidence: Evidence, column: str, plural: str) -> Finding:
    frame = evidence.frame.assign(group=evidence.text_keys[column]).query("group > 0")
    if frame.empty:
        raise InputError(
            f"No article has a {column}. If there is a column, name it with {option(f'columns.{column}')}."
        )
    repeated = frame[frame.groupby("group").id.transform("size") >= LEAST_REPEATS]
    share = len(repeated) / len(evidence.corpus)
    numbers = {plural: repeated.group.nunique(), "articles": len(repeated), "share": share}
    if repeated.empty:
        return Finding("passed", f"No {column} occurs {LEAST_REPEATS} times or more.", numbers=numbers)
    return Finding(
        graded(share, WARNING_SHARE, CRITICAL_SHARE),
        f"{counted(numbers[plural], f'{column} occurs', f'{plural} occur')} {LEAST_REPEATS} times or more, "
        f"in {len(repeated):,} articles ({percent(share)}).",
        "Read them. An error page, a paywall or a home page is not the article that was labelled: scrape it "
        "again, or leave it out.",
        evidence.clean_command(),
        numbers=numbers,
        examples=group_examples(evidence, repeated, "site", "label", text=column),
        articles=repeated.group,
    )


def empty_text(evidence: Evidence) -> Finding:
    table = evidence.corpus.table
    empty = {
        f"empty {name}": ~pc.match_substring_regex(table[name], r"\S").to_numpy()
        for name in ("title", "body")
    }
    # A corpus of titles alone, or of bodies alone, has lost nothing.
    return _marked(
        evidence,
        {kind: marks for kind, marks in empty.items() if not marks.all()},
        "No title or body is missing from only some of the articles.",
        "Scrape them again, or leave them out. If one class has more of them, being empty predicts it.",
        evidence.clean_command(),
    )


def damaged_text(evidence: Evidence) -> Finding:
    def mark(batch: pa.Table) -> np.ndarray:
        texts = joined(batch)
        return np.array([pc.match_substring_regex(texts, pattern).to_numpy() for pattern in DAMAGE.values()])

    marks = np.hstack(list(map_batches(mark, evidence.corpus.table, "looking for masks")))
    return _marked(
        evidence,
        dict(zip(DAMAGE, marks, strict=True)),
        "No article has masked words, HTML markup or wrongly decoded characters.",
        "Clean the text the same way for every site, or a model will learn whose text is damaged. Masks, "
        "as in NELA-GT, cannot be undone: do not mix masked and whole text in one corpus.",
    )


def _marked(
    evidence: Evidence, kinds: dict[str, np.ndarray], passed: str, remedy: str, command: str | None = None
) -> Finding:
    """A finding on the articles that have each kind of flaw, with its share of each class."""
    frame = evidence.frame
    marks = pd.DataFrame({kind: own[frame.index] for kind, own in kinds.items() if own.any()}, frame.index)
    if marks.columns.empty:
        return Finding("passed", passed)
    by_class = marks.groupby(frame.label).mean()
    examples = [
        {
            "flaw": kind,
            "articles": int(own.sum()),
            **{f"of {label}": share for label, share in by_class[kind].items()},
            "sites": some(frame.site[own].value_counts().index, 3),
            "first_id": frame.id[own].iloc[0],
        }
        for kind, own in marks.items()
    ]
    listed = "; ".join(
        f"{kind}, {counted(own.sum(), 'article')} ({percent(own.mean())})" for kind, own in marks.items()
    )
    return Finding(
        graded(marks.any(axis=1).mean(), warning=0.01),
        f"Found: {listed}.",
        remedy,
        command,
        numbers={kind: int(own.sum()) for kind, own in marks.items()},
        examples=examples,
        articles=pd.concat(pd.Series(kind, frame.index[own]) for kind, own in marks.items()),
    )
