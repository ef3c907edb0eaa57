"""Verdicts as text for the terminal."""

from collections import Counter

import numpy as np
import pyarrow as pa

from lightning_unreliable.analysis.predictions import classes_of
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.terminal import aligned
from lightning_unreliable.verdicts.calibration import ENOUGH_OUTLETS, Calibration, Rule
from lightning_unreliable.verdicts.judging import MEANINGLESS, NOT_CALIBRATED, TOO_FEW_SITES

MOST_SITES = 20
# With these reasons nothing is known of the score's worth, so it is not shown beside a name.
NO_SCORE = {NOT_CALIBRATED, TOO_FEW_SITES, *MEANINGLESS}


def articles_table(judged: pa.Table, articles: pa.Table) -> str:
    """A line for each article. `articles` has their titles and bodies."""
    rows = [["article", "verdict", "prediction"]]
    for row, text in zip(judged.to_pylist(), articles.to_pylist(), strict=True):
        prediction = (
            "" if row["reason"] in MEANINGLESS else f"{row['prediction']} {max(row['probabilities']):.0%}"
        )
        rows.append([headline(text), _verdict(row), prediction])
    return aligned(rows)


def sites_table(sites: pa.Table) -> str:
    """The verdicts on the largest sites, and how many sites the model was trained on."""
    words, classes = {True: "yes", False: "no", None: "unknown"}, classes_of(sites)
    rows = [["site", "articles", "usable", "verdict", "mean probability [95% interval]", "in training"]]
    for site in largest(sites, MOST_SITES).to_pylist():
        best = int(np.argmax(site["calibrated"]))
        mean, low, high = (100 * site[f"calibrated{end}"][best] for end in ("", "_low", "_high"))
        is_shown = site["reason"] not in NO_SCORE and site["usable_articles"] >= ENOUGH_ARTICLES
        score = f"{classes[best]} {mean:.0f} [{low:.0f}, {high:.0f}]" if is_shown else ""
        sizes = [f"{site[name]:,}" for name in ("articles", "usable_articles")]
        rows.append([site["site"][:40], *sizes, _verdict(site), score, words[site["in_training"]]])
    lines = [aligned(rows)]
    if len(sites) > MOST_SITES:
        lines.append(f"and {len(sites) - MOST_SITES:,} smaller sites")
    trained = Counter(sites["in_training"].to_pylist())
    overlap = f"Sites that were in the training data: {trained[True]:,} of {len(sites):,}."
    if trained[None]:
        overlap += f" For {trained[None]:,} that is unknown, since they or the training sites have no domain."
    usable = "Usable articles are no junk, and are like the training articles. Copies of one count once."
    return "\n".join([*lines, "", usable, overlap])


def counts_line(judged: pa.Table, what: str) -> str:
    """How many rows got each verdict, and how many got none for each reason."""
    counts = Counter(map(_verdict, judged.select(["verdict", "reason"]).to_pylist()))
    return (
        f"Verdicts on {what}: " + "; ".join(f"{count:,} {name}" for name, count in counts.most_common()) + "."
    )


def record_line(calibration: Calibration, kind: str = "sites") -> str:
    """What the verdicts on `kind`, sites or articles, rest on."""
    rule: Rule = calibration["sites"] if kind == "sites" else calibration["articles"]
    cases = f"{rule['cases']:,} held-out {kind}" + f" of {ENOUGH_ARTICLES} usable articles or more" * (
        kind == "sites"
    )
    if rule["outlets"] < ENOUGH_OUTLETS:
        size = f" with {ENOUGH_ARTICLES} usable articles or more" * (kind == "sites")
        return (
            f"No verdicts on {kind}: too few held-out sites to promise anything. That takes {ENOUGH_OUTLETS} "
            f"outlets{size}, and the model had {rule['outlets']}. crossval holds out every site in turn."
        )
    if rule["least_lead"] is None:
        return f"No verdicts on {kind}: on {cases}, the model was too often wrong even where it was surest."
    return (
        f"Calibrated on {cases}: {rule['verdicts']:,} were clear enough for a verdict, "
        f"and {rule['right']:,} of those were right."
    )


def sentences_table(sentences: pa.Table, prediction: str, most: int = 3) -> str:
    """The first rows of `explain_article`. Sentences that the model does not read are left out."""
    rows = [["  sentence", "speaks", f"{prediction} without it"]]
    for row in sentences.slice(0, most).to_pylist():
        if round(row["push"], 2):
            text = _short(row["sentence"], 80) + " (title)" * (row["field"] == "title")
            direction = "for" if row["push"] > 0 else "against"
            rows.append(
                [f"  {text}", f"{direction} {abs(row['push']):.2f}", f"{row['probability_without']:.1%}"]
            )
    return aligned(rows) if rows[1:] else "  No one sentence moves the score."


def largest(sites: pa.Table, count: int) -> pa.Table:
    return sites.sort_by([("articles", "descending")]).slice(0, count)


def headline(article: dict[str, str]) -> str:
    return _short(article["title"] or article["body"], 60)


def _short(text: str, width: int) -> str:
    text = " ".join(text[: 4 * width].split())
    return text if len(text) <= width else text[: width - 3] + "..."


def _verdict(row: dict[str, str]) -> str:
    return row["verdict"] or f"none ({row['reason']})"
