"""Can a model score by recognising the site, in place of judging the article (section 4.2)?"""

import math

from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import MOST_EXAMPLES, Finding, counted, graded
from lightning_unreliable.probes.identity import identify_sites

# A difference counts if it is this large, and this many standard errors.
LEAST_POINTS = 0.05
LEAST_ERRORS = 2.5
CRITICAL_POINTS = 0.10
IDENTIFIABLE = 0.15


def is_real(difference: float, error: float) -> bool:
    return difference >= max(LEAST_POINTS, LEAST_ERRORS * error)


def site_gap(evidence: Evidence) -> Finding:
    random, site = evidence.logistic("random"), evidence.logistic("site")
    (leaky, leaky_error), (honest, honest_error) = random.above_chance(), site.above_chance()
    gap, error = leaky - honest, math.hypot(leaky_error, honest_error)
    seen = site.mean("seen/accuracy")
    numbers = {"random": random.accuracy, "site": site.accuracy, "seen": seen, "gap": gap, "gap_error": error}
    summary = (
        f"The probe scores {random.accuracy:.0%} on a random split and {site.accuracy:.0%} on unseen sites."
    )
    summary += f" Over val and test together, the gap is {counted(round(100 * gap), 'point')}."
    if seen is not None:
        summary += f" The model of the site split scores {seen:.0%} on new articles of its own sites."
    if gap < LEAST_POINTS:
        return Finding("passed", summary, numbers=numbers)
    if not is_real(gap, error):
        summary += " The difference is within the noise of so few sites and articles."
    return Finding(
        graded(gap, LEAST_POINTS, CRITICAL_POINTS) if is_real(gap, error) else "info",
        summary,
        "Report accuracy on sites that training never saw, over several seeds.",
        evidence.split_command("site"),
        numbers,
    )


def random_label(evidence: Evidence) -> Finding:
    result = evidence.logistic("random_label")
    excess, error = result.above_chance()
    numbers = {"accuracy": result.accuracy, "chance": result.chance}
    summary = (
        f"With the labels shuffled between sites, the probe scores {result.accuracy:.0%}; "
        f"chance is {result.chance:.0%}."
    )
    if not is_real(excess, error):
        return Finding("passed", summary, numbers=numbers)
    return Finding(
        graded(excess, CRITICAL_POINTS) if evidence.labels_follow_sites else "info",
        f"{summary} It can only have learned which site wrote what.",
        "Treat a random split's accuracy as a measure of memory, and hold sites out.",
        evidence.split_command("site"),
        numbers,
    )


def site_identity(evidence: Evidence) -> Finding:
    counts, probes = evidence.site_labels, evidence.probes
    rows = evidence.originals(probes.corpus)
    found = identify_sites(probes, evidence.inputs[-1], evidence.options.seeds, rows)
    by_seed, by_site = found.recalls.mean(axis=1), found.recalls.mean(axis=0)
    labels = counts.loc[found.sites].idxmax(axis=1)
    # Whatever tells the classes apart also narrows down the site, and is no fault.
    from_label = labels.nunique() / len(found.sites)
    accuracy, spread = float(by_seed.mean()), float(by_seed.std(ddof=1)) if len(by_seed) > 1 else 0.0
    numbers = {
        "accuracy": accuracy,
        "accuracy_sd": spread,
        "chance": 1 / len(found.sites),
        "from_label": from_label,
        "sites": len(found.sites),
        "articles": found.articles,
    }
    summary = (
        f"Words alone trace {accuracy:.0%} of articles to the right one of the {len(found.sites)} largest "
        f"sites (sd {100 * spread:.1f} points). Knowing the label would give {from_label:.0%}."
    )
    if accuracy - from_label < IDENTIFIABLE:
        return Finding("passed", summary, numbers=numbers)
    examples = [
        {"site": site, "label": labels[site], "recognised": recall}
        for site, recall in sorted(zip(found.sites, by_site.tolist(), strict=True), key=lambda x: -x[1])
    ]
    return Finding(
        "warning" if evidence.labels_follow_sites else "info",
        summary,
        "Remove boilerplate and the sites' names. Some style always remains, so hold sites out as well.",
        evidence.split_command("site"),
        numbers,
        examples[:MOST_EXAMPLES],
    )
