"""The words that give a class away (Table 3), and the sites that they come from."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from sklearn.utils.class_weight import compute_sample_weight

from lightning_unreliable.probes.counts import WordCounts
from lightning_unreliable.probes.logistic import LogisticProbe

LEAST_ARTICLES = 5
HOUSE_SHARE = 0.6


@dataclass(frozen=True)
class SalientWord:
    word: str
    score: float
    articles: int
    """How many articles of the class hold the word."""
    sites: int
    top_site: str | None
    top_site_share: float
    house_style: bool
    """Whether most of those articles come from one site, far beyond its share of the class."""


def pmi(counts: WordCounts, labels: np.ndarray, smoothing: float) -> np.ndarray:
    """log p(class | word) / p(class) over articles, with a row a word and a column a class in sorted order.

    Each word is first given `smoothing` articles at the classes' overall shares. Otherwise any word that
    occurs once would come out on top.
    """
    members = np.unique(labels)[None, :] == labels[:, None]
    shares = members.mean(axis=0)
    holders = (counts.matrix > 0).T @ members.astype(np.float32) + smoothing * shares
    return np.log(holders / holders.sum(axis=1, keepdims=True) / shares)


def salient_words(
    counts: WordCounts, articles: pa.Table, top: int
) -> dict[str, dict[str, list[SalientWord]]]:
    """For "weight" and "pmi", each class's strongest words. `counts` are those of all the articles."""
    labels, sites = articles["label"].to_numpy(), articles["site"].to_numpy()
    probe = LogisticProbe.fit(counts, labels, compute_sample_weight("balanced", labels))
    scores = {"weight": probe.coefficients, "pmi": pmi(counts, labels, max(20, len(labels) / 200))}
    by_word = counts.matrix.tocsc()

    def strongest(label: str, score: np.ndarray) -> list[SalientWord]:
        members = labels == label
        sizes = Counter(sites[members])
        words = []
        for column in np.argsort(-score.round(9), kind="stable")[: min(top, (score > 0).sum())]:
            rows = by_word.indices[by_word.indptr[column] : by_word.indptr[column + 1]]
            rows = rows[members[rows]]
            sources = Counter(site for site in sites[rows] if site is not None)
            site = min(sources, key=lambda site: (-sources[site], site), default=None)
            share = sources[site] / max(len(rows), 1)
            usual = sizes[site] / sizes.total()
            house = len(rows) >= LEAST_ARTICLES and share >= max(HOUSE_SHARE, (1 + usual) / 2)
            word = counts.vocabulary[int(column)].as_py()
            words.append(SalientWord(word, float(score[column]), len(rows), len(sources), site, share, house))
        return words

    return {
        measure: {label: strongest(label, own) for label, own in zip(probe.classes, matrix.T, strict=True)}
        for measure, matrix in scores.items()
    }
