"""The sites that a model was trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis.predictions import site_codes
from lightning_unreliable.corpus.outlets import group_outlets, in_training

if TYPE_CHECKING:
    from lightning_unreliable.corpus import Corpus
    from lightning_unreliable.splits import Split

NO_SITE = ""


@dataclass(frozen=True)
class TrainingSites:
    """Plain data. Store `dataclasses.asdict` of it, and restore it with `TrainingSites(**stored)`."""

    domains: dict[str, str | None]
    """Each training site, with its domain where that is known."""
    labels: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each training site's number of articles by label, if known. Articles without a site are under ""."""
    outlets: dict[str, str] = field(default_factory=dict)
    """The outlet of every site of the training corpus, in training or not, if known."""

    @classmethod
    def of_split(cls, corpus: "Corpus", split: "Split") -> Self:
        articles = split.table(corpus, "train", ["site", "label"])
        labels: dict[str, dict[str, int]] = defaultdict(dict)
        for row in articles.group_by(["site", "label"]).aggregate([([], "count_all")]).to_pylist():
            labels[row["site"] or NO_SITE][row["label"]] = row["count_all"]
        domains = {site: corpus.domains.get(site) for site in sorted(labels) if site != NO_SITE}
        return cls(domains, dict(labels), dict(corpus.outlets))

    @classmethod
    def of_manifest(cls, manifest: Mapping[str, Any]) -> Self:
        """From a stored split, without its corpus. A manifest does not count each site's labels."""
        corpus, parts = manifest["corpus"], manifest["parts"]
        domains = corpus.get("domains", {})
        sites = {*domains, *(site for part in parts.values() for site in part["sites"])}
        grouped = corpus["outlets"] if "outlets" in corpus else group_outlets(sites, domains)
        training = parts["train"]["sites"] if "train" in parts else ()
        return cls(
            {site: domains.get(site) for site in training},
            {},
            {site: grouped.get(site, site) for site in sites},
        )

    @classmethod
    def of_names(cls, sites: Iterable[str | int]) -> Self:
        """From the sites alone, written as the predictions write them."""
        return cls(dict.fromkeys(map(str, sites)))

    def contain(self, sites: Sequence[str], domains: Mapping[str, str] | None = None) -> list[bool | None]:
        """Whether the outlet of each site was in training.

        `domains` says that the sites are another corpus's, and gives theirs. One outlet can have two names there,
        so the answer is None for a site that lacks the domain to tell.
        """
        if domains is not None:
            joined = {site: outlet for site, outlet in self.outlets.items() if site != outlet}
            return in_training(sites, domains, self.domains, joined)
        outlets = self._outlets(sites)
        trained_on = {outlets[site] for site in self.domains}
        return [outlets[site] in trained_on for site in sites]

    def parted(
        self, predictions: pa.Table, domains: Mapping[str, str] | None = None
    ) -> tuple[pa.Table, pa.Table]:
        """The other articles, and those whose outlet is known to have been in training."""
        sites = predictions["site"].unique().drop_null()
        trained_on = sites.filter(pa.array(self.contain(sites.to_pylist(), domains), pa.bool_()))
        is_seen = pc.is_in(predictions["site"], trained_on)
        return predictions.filter(pc.invert(is_seen)), predictions.filter(is_seen)

    def lookup_accuracy(self, predictions: pa.Table) -> float:
        """The accuracy of answering with the usual training label of the site, else its outlet, else all."""
        names, site = site_codes(predictions["site"])
        sites = names.to_pylist()
        outlets = self._outlets(sites)
        overall: Counter[str] = Counter()
        by_outlet: dict[str, Counter[str]] = defaultdict(Counter)
        for name, counts in self.labels.items():
            overall.update(counts)
            if name != NO_SITE:
                by_outlet[outlets[name]].update(counts)
        known = [self.labels.get(name) or by_outlet.get(outlets[name]) or overall for name in sites]
        # The last answer is for the articles without a site.
        answers = pa.array([max(sorted(counts), key=counts.__getitem__) for counts in (*known, overall)])
        return pc.mean(pc.equal(answers.take(site % len(answers)), predictions["label"])).as_py()

    def _outlets(self, sites: Sequence[str]) -> Mapping[str, str]:
        names = {*sites, *self.domains}
        if names <= self.outlets.keys():
            return self.outlets
        return group_outlets(sorted(names), {site: own for site, own in self.domains.items() if own})
