"""What an exported model was trained on. Its configuration says so, and that travels wherever the model goes."""

from dataclasses import replace
from typing import Any

from lightning_unreliable.corpus import Corpus
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.splits import Split
from lightning_unreliable.terminal import some
from lightning_unreliable.training_data import TrainingData

KEY = "lightning_unreliable_trained_on"


def note_training(config: Any, trained_on: TrainingData | None) -> None:
    if trained_on and trained_on.sites:
        setattr(config, KEY, trained_on.to_dict())


def earlier_training(config: Any) -> TrainingData | None:
    stored = getattr(config, KEY, None)
    return TrainingData.from_dict(stored) if stored else None


def trained_further(earlier: TrainingData | None, corpus: Corpus, split: Split) -> TrainingData:
    """What a model will have learned from, once it is fitted on `split`. A leak through `earlier` is refused."""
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
        raise InputError(
            f"The encoder was exported from a model that was trained on {what}, so the scores would be too high. "
            f"Give {option('encoder', 'model')} the original encoder, or evaluate on other sites."
        )
    now.sites = replace(now.sites, domains=earlier.sites.domains | now.sites.domains)
    return now
