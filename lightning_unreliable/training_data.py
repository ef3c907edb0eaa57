"""What a model was trained on. A checkpoint stores it, so that later scores can tell seen from unseen."""

from dataclasses import asdict, replace
from typing import Any, NamedTuple, Self

from lightning_unreliable.analysis import TrainingSites
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.debias import HouseStyle
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits import Split
from lightning_unreliable.terminal import some


class SplitIdentity(NamedTuple):
    """Enough of a split to know it again, and to name it in an error."""

    digest: str
    strategy: str
    seed: int | None
    corpus: dict[str, Any]
    """The corpus's name and fingerprint, and whether it is synthetic."""

    @classmethod
    def of(cls, split: Split) -> Self:
        manifest = split.manifest
        corpus = {key: manifest["corpus"][key] for key in ("name", "fingerprint", "synthetic")}
        return cls(split.digest, manifest["strategy"], manifest["seed"], corpus)

    def require(self, split: Split) -> None:
        """Refuse to score a model of this split on another."""
        if split.digest != self.digest:
            seed = "" if self.seed is None else f", seed {self.seed}"
            raise InputError(
                f"This model was trained on another split ({self.strategy}{seed}, of {self.corpus['name']}), so "
                f"its training articles could leak into evaluation. Use the run's own corpus, options and "
                f"{option('split_seed')}, load its split with the DataModule's use_split_of(folder), or score "
                "new articles with predict."
            )


class TrainingData:
    """The classes, sites and split that a model learned from. What is not known is None.

    It is no dataclass, so that Lightning leaves it alone in a step's outputs.
    """

    def __init__(
        self,
        classes: list[str] | None = None,
        sites: TrainingSites | None = None,
        split: SplitIdentity | None = None,
    ) -> None:
        self.classes, self.sites, self.split = classes, sites, split
        self.bodies = False
        """Whether the articles had bodies."""
        self.house_styles: dict[str, HouseStyle] = {}
        """What was removed from each site's text."""
        self.site_aliases: dict[str, str] = {}
        """The reading option by which the sites got their names."""

    @classmethod
    def of(cls, corpus: Corpus, split: Split) -> Self:
        found = cls(corpus.classes, TrainingSites.of_split(corpus, split), SplitIdentity.of(split))
        aliases = corpus.read_with["site_aliases"] or {}
        found.site_aliases = {str(alias): str(site) for alias, site in aliases.items()}
        return found

    def is_from(self, corpus: Corpus) -> bool:
        return self.split is not None and self.split.corpus["fingerprint"] == corpus.fingerprint

    def to_dict(self) -> dict[str, Any]:
        stored = {name: getattr(self, name) for name in ("classes", "bodies", "house_styles", "site_aliases")}
        if self.sites:
            sites = asdict(self.sites)
            stored |= {"sites": sites["domains"], "labels": sites["labels"], "outlets": sites["outlets"]}
        return stored | (self.split._asdict() if self.split else {})

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        found = cls(stored.get("classes"))
        if "sites" in stored:
            found.sites = TrainingSites(stored["sites"], stored.get("labels", {}), stored.get("outlets", {}))
        if "digest" in stored:
            found.split = SplitIdentity(*(stored.get(name) for name in SplitIdentity._fields))  # type: ignore[arg-type]
        found.bodies, found.house_styles = stored["bodies"], stored["house_styles"]
        found.site_aliases = stored.get("site_aliases", {})
        return found


def trained_further(
    earlier: TrainingData | None, corpus: Corpus, split: Split, whose: str, remedy: str
) -> TrainingData:
    """What a model will have learned from, once it is fitted on `split`. A leak through `earlier` is refused.

    For that error, `whose` names the weights that `earlier` describes.
    """
    now = TrainingData.of(corpus, split)
    if not (earlier and earlier.sites and now.sites):
        return now
    evaluated = [part for part in split.parts if part != "train"]
    sites = sorted({site for part in evaluated for site in split.manifest["parts"][part]["sites"]})
    before = earlier.sites.contain(sites, None if earlier.is_from(corpus) else corpus.domains)
    leaked = [
        site
        for site, was, is_now in zip(sites, before, now.sites.contain(sites), strict=True)
        if was and not is_now
    ]
    other_split = earlier.is_from(corpus) and earlier.split and earlier.split.digest != split.digest
    if leaked or (evaluated and other_split):
        what = (
            f"sites that this split holds out ({some(leaked, 3)})"
            if leaked
            else "another split of this corpus"
        )
        raise InputError(f"{whose} was trained on {what}, so the scores would be too high. {remedy}")
    now.sites = replace(now.sites, domains=earlier.sites.domains | now.sites.domains)
    return now
