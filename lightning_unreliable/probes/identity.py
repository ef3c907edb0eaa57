"""How well the text of an article identifies its site."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import recall_score
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.svm import LinearSVC

from lightning_unreliable.errors import InputError
from lightning_unreliable.probes.counts import Input
from lightning_unreliable.probes.models import Probes
from lightning_unreliable.probes.tfidf import Tfidf
from lightning_unreliable.text.sampling import SITE_SAMPLE, site_samples

MOST_SITES = 20
LEAST_ARTICLES = 10


@dataclass(frozen=True)
class SiteIdentity:
    sites: list[str]
    recalls: np.ndarray
    """The share of a site's held-out articles that were traced to it, by seed (rows) and site."""
    articles: int


def identify_sites(probes: Probes, input: Input, seeds: int, rows: np.ndarray | None = None) -> SiteIdentity:
    """Guess which of the largest sites wrote an article, among `rows` if given.

    The classifier is a linear SVM on the probe's features, which fits many classes much faster than softmax.
    """
    samples = site_samples(probes.corpus.table, SITE_SAMPLE, rows)
    sites = [site for site, own in samples.items() if len(own) >= LEAST_ARTICLES][:MOST_SITES]
    if len(sites) < 2:
        raise InputError(f"It takes two sites with {LEAST_ARTICLES} different articles each.")
    counts = probes.counts(input)[np.concatenate([samples[site] for site in sites])]
    owners = np.repeat(np.arange(len(sites)), [len(samples[site]) for site in sites])
    recalls = []
    for train, test in StratifiedShuffleSplit(seeds, test_size=0.25, random_state=0).split(owners, owners):
        tfidf = Tfidf.fit(counts[train])
        model = LinearSVC(class_weight="balanced", dual=True, tol=0.1, random_state=0)
        model.fit(tfidf.transform(counts[train]), owners[train])
        recalls.append(recall_score(owners[test], model.predict(tfidf.transform(counts[test])), average=None))
    return SiteIdentity(sites, np.array(recalls), len(owners))
