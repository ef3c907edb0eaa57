"""Text that marks a site: its favourite words, its boilerplate and its name."""

import pyarrow.compute as pc

from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import MOST_EXAMPLES, Finding, excerpt, graded
from lightning_unreliable.errors import InputError
from lightning_unreliable.tables import take_rows
from lightning_unreliable.terminal import counted, some
from lightning_unreliable.text.boilerplate import Boilerplate, passage_pattern
from lightning_unreliable.text.self_naming import SelfNaming
from lightning_unreliable.text.words import joined

WARNING_WORDS = 0.1
WARNING_SHARE = 0.02


def salient_words(evidence: Evidence) -> Finding:
    sizes = evidence.site_labels
    if not evidence.salient:
        raise InputError("It takes two classes, and some text, to find the words that tell them apart.")
    rows = {
        (label, word.word): word
        for measures in evidence.salient.values()
        for label, words in measures["weight"].items()
        for word in words
    }
    house = {key: word for key, word in rows.items() if word.house_style}
    numbers = {"words": len(rows), "house_style": len(house), "sites": len(sizes)}
    if not house:
        return Finding(
            "passed", "None of TF-IDF's strongest words comes mostly from one site.", numbers=numbers
        )
    examples = [
        {
            "word": word.word,
            "label": label,
            "articles": word.articles,
            "sites": word.sites,
            "top_site": word.top_site,
            "from_that_site": word.top_site_share,
        }
        for (label, _), word in sorted(house.items(), key=lambda item: -item[1].score)
    ]
    return Finding(
        graded(len(house) / len(rows), WARNING_WORDS),
        f"{len(house)} of TF-IDF's {len(rows)} strongest words come mostly from a single site, so they "
        f"mark a house style: {some(dict.fromkeys(row['word'] for row in examples), 6)}.",
        "Remove what is a name or a template, and add sites until no one of them defines a class.",
        numbers=numbers,
        examples=examples[:MOST_EXAMPLES],
    )


def boilerplate(evidence: Evidence) -> Finding:
    found = list(evidence.boilerplate)
    share, numbers = _rank(evidence, found)
    if not found:
        return Finding("passed", "No site repeats a passage in a fifth of its articles.", numbers=numbers)
    examples = [
        {"text": _as_written(evidence, own), "site": own.site, "of_its_articles": max(own.passages.values())}
        for own in found[:MOST_EXAMPLES]
    ]
    return Finding(
        graded(share, WARNING_SHARE),
        f"{counted(len(found), 'site repeats', 'sites repeat')} the same passages from article to article, "
        f"in about {share:.0%} of the corpus.",
        "Strip footers, notices and appeals before training: each tells a model the site.",
        evidence.clean_command(),
        numbers=numbers,
        examples=examples,
    )


def _as_written(evidence: Evidence, found: Boilerplate) -> str:
    """A site's commonest passage with its capitals and punctuation, where a few of its articles show them."""
    passage = next(iter(found.passages))
    rows = evidence.frame.index[evidence.frame.site == found.site][:50].to_numpy()
    texts = pc.utf8_normalize(joined(take_rows(evidence.corpus.table, rows)), "NFKC").to_pylist()
    match = next(filter(None, map(passage_pattern(passage).search, texts)), None)
    return excerpt(match.group() if match else passage)


def self_naming(evidence: Evidence) -> Finding:
    found = list(evidence.self_naming)
    share, numbers = _rank(evidence, found)
    if not found:
        return Finding("passed", "No site names itself in a fifth of its articles.", numbers=numbers)
    examples = [
        {"site": own.site, "in_its_articles": own.share, "in_other_sites": own.share_elsewhere}
        for own in found[:MOST_EXAMPLES]
    ]
    return Finding(
        graded(share, WARNING_SHARE),
        f"{counted(len(found), 'site names itself', 'sites name themselves')} in the text, in about "
        f"{share:.0%} of the corpus: {some((own.site for own in found), 4)}.",
        "Mask each site's name in its own articles before training.",
        evidence.clean_command(),
        numbers=numbers,
        examples=examples,
    )


def _rank(evidence: Evidence, found: list[Boilerplate] | list[SelfNaming]) -> tuple[float, dict]:
    """Sort sites by how many articles they affect. Returns the share of the corpus, and all the numbers."""
    sizes = evidence.site_labels.sum(axis=1)
    found.sort(key=lambda own: -own.share * sizes[own.site])
    share = float(sum(own.share * sizes[own.site] for own in found) / len(evidence.corpus))
    return share, {"sites": len(found), "share": share, "by_site": {own.site: own.share for own in found}}
