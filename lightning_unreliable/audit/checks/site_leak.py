"""Can a model score by recognising the site, in place of judging the article (section 4.2)?"""

from lightning_unreliable.analysis import difference_over_seeds
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import MOST_EXAMPLES, Finding, graded
from lightning_unreliable.audit.scores import BALANCED, PROBE_NAMES, WITHIN_NOISE
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.probes.identity import identify_sites
from lightning_unreliable.terminal import counted

# A difference counts if it is this large, and its interval leaves out zero.
LEAST_POINTS = 0.05
CRITICAL_POINTS = 0.10
IDENTIFIABLE = 0.15


def site_gap(evidence: Evidence) -> Finding:
    random = evidence.result("random")
    if lack := evidence.lack(FOLDED):
        raise InputError(lack)
    unseen = evidence.result(FOLDED)
    gap = difference_over_seeds(random.held_out, dict.fromkeys(random.held_out, unseen.held_out[0]), BALANCED)
    assert gap
    numbers = {
        "random": random.accuracy.mean,
        "site": unseen.accuracy.mean,
        "seen": unseen.mean(f"seen/{BALANCED}"),
    }
    numbers |= gap.named("gap")
    summary = (
        f"{PROBE_NAMES[random.model]} scores {random} on a random split, and {unseen} on unseen sites. "
        f"With the random split's val articles counted too, the gap is {counted(round(100 * gap.mean), 'point')}."
    )
    if gap.mean < LEAST_POINTS:
        return Finding("passed", summary, numbers=numbers)
    if not gap.clear:
        summary += f" {WITHIN_NOISE}"
    return Finding(
        graded(gap.mean, LEAST_POINTS, CRITICAL_POINTS) if gap.clear else "info",
        summary,
        "Report accuracy on sites that training never saw. The crossval command measures it for any model.",
        evidence.site_split_command,
        numbers,
    )


def random_label(evidence: Evidence) -> Finding:
    by_site, result = evidence.labels_follow_sites, evidence.result("random_label")
    numbers = {"accuracy": result.accuracy.mean, "chance": result.chance}
    summary = (
        f"With the labels shuffled between sites, TF-IDF scores {result}; chance is {result.chance:.0%}."
    )
    if result.is_doubtful:
        return Finding(
            "info",
            f"{summary} {WITHIN_NOISE}",
            "Hold sites out to be safe.",
            evidence.site_split_command,
            numbers,
        )
    if (excess := result.above_chance) < LEAST_POINTS:
        return Finding("passed", summary, numbers=numbers)
    return Finding(
        graded(excess, CRITICAL_POINTS) if by_site else "info",
        f"{summary} It can only have learned which site wrote what.",
        "Treat a random split's accuracy as a measure of memory, and hold sites out.",
        evidence.site_split_command,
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
        f"sites ({found.articles // 4:,} test articles). Knowing the label would give {from_label:.0%}."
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
        evidence.clean_command(),
        numbers,
        examples[:MOST_EXAMPLES],
    )
