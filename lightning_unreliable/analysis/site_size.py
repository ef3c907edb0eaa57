"""How the site vote depends on the number of articles that vote (Figure 3)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis.metrics import correct
from lightning_unreliable.analysis.predictions import class_codes, labelled, probabilities_of, site_codes
from lightning_unreliable.analysis.votes import site_votes

SIZE_BANDS = {1: "1", 2: "2-4", 5: "5-9", 10: "10-24", 25: "25-99", 100: "100+"}
SAMPLE_SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100)
DRAWS = 200
TOLERANCE = 0.02
"""A sample is enough if its vote is at most this much less accurate than the vote of all articles."""
LEAST_SHARE = 1 / 3
"""The share of the sites that must have as many articles as the largest sample."""


def accuracy_by_site_size(predictions: pa.Table) -> pd.DataFrame:
    """A row for each band of real site sizes that has a site: band, sites, and the accuracy of their votes."""
    votes = site_votes(labelled(predictions))
    band = pd.cut(
        votes["articles"].to_numpy(), [*SIZE_BANDS, np.inf], right=False, labels=[*SIZE_BANDS.values()]
    )
    sites = pd.DataFrame({"band": band, "hit": correct(votes)})
    return sites.groupby("band", observed=True)["hit"].agg(sites="size", accuracy="mean").reset_index()


def subsampled_votes(predictions: pa.Table, sizes: Sequence[int], draws: int = DRAWS) -> pd.DataFrame:
    """How often the vote of a random sample of a site's articles is right, with a column for each size.

    There is a row for each site that has the largest size, so the columns differ in nothing but the size.
    The column "all" is the vote of all of a site's articles.
    """
    predictions = labelled(predictions).filter(pc.field("site").is_valid()).sort_by("id")
    votes, probabilities = site_votes(predictions), probabilities_of(predictions)
    # The probabilities of a sample add up to less than one vote, so they settle ties and nothing else.
    ballots = np.eye(probabilities.shape[1])[class_codes(predictions, "prediction")]
    ballots += probabilities / (max(sizes) + 1)
    members = pd.Series(np.arange(len(predictions))).groupby(site_codes(predictions["site"])[1]).indices
    gold, rng, rows = class_codes(votes, "label"), np.random.default_rng(0), {}
    for site, own in members.items():
        if len(own) >= max(sizes):
            samples = np.array([rng.choice(own, max(sizes), replace=False) for _ in range(draws)])
            winners = ballots[samples].cumsum(axis=1)[:, np.subtract(sizes, 1)].argmax(axis=2)
            rows[site] = (winners == gold[site]).mean(axis=0)
    frame = pd.DataFrame(list(rows.values()), votes["site"].to_numpy()[list(rows)], sizes, float)
    return frame.assign(all=correct(votes)[list(rows)].astype(float))


@dataclass(frozen=True)
class VoteCurve:
    accuracy: dict[int, float]
    """For each sample size, the accuracy of the site vote."""
    whole: float
    """The accuracy of the same sites' votes with all their articles."""
    sites: int

    @property
    def needed(self) -> int | None:
        """The least size from which on samples are enough, or None if even the largest is not.

        >>> VoteCurve({1: 0.7, 3: 0.89, 5: 0.85, 10: 0.9}, whole=0.9, sites=12).needed
        10
        """
        short = max((size for size, own in self.accuracy.items() if own < self.whole - TOLERANCE), default=0)
        return min((size for size in self.accuracy if size > short), default=None)


def vote_curve(predictions: Mapping[int, pa.Table]) -> VoteCurve | None:
    """The curve of one model over its seeds, in which each site counts once. None if the sites are too small."""
    counts = pd.concat([labelled(table)["site"].to_pandas().value_counts() for table in predictions.values()])
    sizes = [size for size in SAMPLE_SIZES if (counts >= size).mean() >= LEAST_SHARE]
    if len(sizes) < 2:
        return None
    sites = (
        pd.concat([subsampled_votes(table, sizes) for table in predictions.values()]).groupby(level=0).mean()
    )
    return VoteCurve(
        {size: float(sites[size].mean()) for size in sizes}, float(sites["all"].mean()), len(sites)
    )
