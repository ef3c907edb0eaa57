"""A comparison in the terminal and as a report."""

import textwrap
from collections.abc import Sequence

from lightning_unreliable.analysis import ROUGH_BELOW_SITES, confusion
from lightning_unreliable.report.sections import Bar, Bars, Block, Report, Section
from lightning_unreliable.report.tables import TERMINAL_WIDTH, Table
from lightning_unreliable.scoring.comparison import Comparison
from lightning_unreliable.scoring.options import flag
from lightning_unreliable.scoring.sites import relabelling_table, site_table
from lightning_unreliable.scoring.tables import WORDS, class_table, score_tables
from lightning_unreliable.terminal import printable, some

INTERVALS = (
    "The articles of one outlet, which is one publisher with all of its sites, tend to be right or wrong together. "
    "So an interval treats the outlets as the sample: it says how far the score could move on other outlets like "
    f"these. Under {ROUGH_BELOW_SITES} outlets it is marked as rough. A difference is paired: both systems are "
    "scored on the same articles, so an outlet that is hard for both cancels. It is in bold if its interval "
    "leaves out zero."
)


def comparison_text(comparison: Comparison) -> str:
    """The tables, and what a reader must know about them."""
    tables = [table for table in score_tables(comparison) if table]
    lines = [*dict.fromkeys(table.caption for table in tables if table.caption), *_notes(comparison)]
    if candidates := [str(row[0]) for row in relabelling_table(comparison).rows]:
        lines.append(f"Sites whose label the predictions contradict (see the report): {some(candidates, 5)}.")
    wrapped = [
        textwrap.fill(
            line, TERMINAL_WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
        )
        for line in lines
    ]
    return printable("\n\n".join([*(table.text() for table in tables), "\n".join(wrapped)]))


def comparison_report(
    comparison: Comparison,
    kind: str,
    name: str,
    facts: Sequence[str] = (),
    notes: Sequence[str] = (),
    method: Sequence[Block] = (),
) -> Report:
    """`facts` follow the counts under the name, `notes` follow the headline, and `method` opens the last section."""
    metric = comparison.shown[0]
    ranked = sorted(comparison.systems, key=lambda own: -comparison.scored[own].metrics.get(metric, -1))
    lead = next((own for own in ranked if own != comparison.reference), ranked[0])
    counts = comparison.scored[lead].metrics
    sizes = [
        f"{counts[noun]:,} {noun[: -1 if counts[noun] == 1 else None]}" for noun in ("articles", "sites")
    ]
    meanings = [[WORDS[own][0], WORDS[own][2]] for own in comparison.shown]
    sections = [
        Section("scores", "Scores", [_bars(comparison), *score_tables(comparison), class_table(comparison)]),
        Section("relabelling", "Candidates for relabelling", [relabelling_table(comparison)]),
        Section("sites", "Sites", [site_table(comparison)]),
        Section(
            "method",
            "Method",
            [
                *method,
                Table("metrics", "What the scores mean.", "", ["score", "meaning"], meanings, 2),
                INTERVALS,
            ],
        ),
    ]
    headline, *details = _headline(comparison, lead)
    return Report(
        kind, name, [*sizes, *facts], headline, [*details, *notes], sections, cautions=_notes(comparison)
    )


def _headline(comparison: Comparison, lead: str) -> list[str]:
    """A sentence on the best system that is not the reference, and some that qualify it."""
    metric = next(own for own in comparison.shown if own in comparison.scored[lead].tally)
    found = comparison.estimate(lead, metric)
    assert found
    where = "On unseen sites, " if comparison.is_unseen(lead) else ""
    seen = comparison.estimate(lead, metric, seen=True)
    beside = f"; on the sites that it was trained on, {seen.mean:.1%}" if seen else ""
    sentences = [f"{where}{lead} scores {found.mean:.1%}{beside}."]
    interval = "" if found.low is None else f", with a 95% interval of {found.low:.1%} to {found.high:.1%}"
    sentences.append(f"That is its {WORDS[metric][0]}{interval}.")
    gains = [
        (
            own.mean if pair.system == lead else -own.mean,
            pair.reference if pair.system == lead else pair.system,
            own,
        )
        for pair in comparison.pairs
        if lead in (pair.system, pair.reference) and (own := pair.estimates.get(metric))
    ]
    if gains:
        gain, other, own = min(gains, key=lambda row: row[0])
        if comparison.scored[lead].metrics["articles"] != comparison.scored[other].metrics["articles"]:
            other += " on the articles that they share"
        doubt = "" if own.clear else ", which could be chance"
        sentences.append(
            f"It is {100 * abs(gain):.1f} points {'above' if gain >= 0 else 'below'} {other}{doubt}."
        )
    return sentences


def _notes(comparison: Comparison) -> list[str]:
    """What could make a score mislead. Systems with the same note share it."""
    holders: dict[str, list[str]] = {}
    for name, system in comparison.systems.items():
        metrics, notes = comparison.scored[name].metrics, list(system.notes)
        if shared := metrics.get("outlets_in_training"):
            notes.append(
                f"{shared:,} of the {metrics['outlets']:,} outlets were in training, so this is not a score on "
                "unseen sites."
            )
        if not metrics["sites"]:
            notes.append(
                "The articles have no sites. Where many share a site, the intervals are too narrow, and a system "
                "can score well by recognising the sites that it was trained on."
            )
        elif shared is None and not comparison.is_unseen(name):
            notes.append(
                "A system that was trained on some of these sites scores too high. "
                f"To score such sites apart, give {flag('training_sites')}."
            )
        if (
            (seen := comparison.seen.get(name))
            and "accuracy" in seen.tally
            and comparison.shown[0] not in seen.tally
        ):
            notes.append(
                "Its seen sites are all of one class, so they have no balanced accuracy. Their accuracy is "
                f"{seen.metrics['accuracy']:.1%}."
            )
        if metrics.get("mcc_high", 0) < 0:
            notes.append("It does clearly worse than guessing. Check that its classes are not swapped.")
        for note in notes:
            holders.setdefault(note, []).append(name)
    alike = len(comparison.systems)
    notes = [note if len(names) == alike else f"{some(names)}: {note}" for note, names in holders.items()]
    for pair in comparison.pairs:
        if pair.articles < max(
            comparison.scored[own].metrics["articles"] for own in (pair.system, pair.reference)
        ):
            outcome = f"Their difference is over the {pair.articles:,} that they share."
            notes.append(
                f"{pair.system} and {pair.reference} were not scored on the same articles. "
                + (outcome if pair.articles else "They share none, so they have no paired difference.")
            )
    return notes


def _bars(comparison: Comparison) -> Bars:
    metric, bars = comparison.shown[0], []
    for name, system in comparison.systems.items():
        classes = int(confusion(system.predictions).any(axis=1).sum())
        chance = 1 / classes if metric == "balanced_accuracy" else None
        if own := comparison.estimate(name, metric):
            unseen = comparison.is_unseen(name)
            note = "unseen sites" if unseen else ""
            bars.append(
                Bar(name, note, own.mean, "honest" if unseen else "neutral", chance, (), own.low, own.high)
            )
        if own := comparison.estimate(name, metric, seen=True):
            bars.append(
                Bar(name, "sites that it was trained on", own.mean, "leaky", chance, (), own.low, own.high)
            )
    caption = "The black line is the 95% interval, and the dashed line is what guessing scores."
    return Bars(f"{WORDS[metric][0].capitalize()}.", caption, bars)
