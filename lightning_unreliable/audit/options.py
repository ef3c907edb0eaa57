"""The options of an audit."""

from dataclasses import dataclass

from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import STRATEGIES, SplitOptions, options_for, resolve_options
from lightning_unreliable.text.copies import DEFAULT_THRESHOLD


@dataclass(kw_only=True, eq=False)
class AuditOptions(SplitOptions):
    """How much an audit measures. A split option applies to the strategies that have it."""

    copy_threshold: float = DEFAULT_THRESHOLD
    """The similarity from which two articles are copies. Near copies count unless this is 1.0."""

    seeds: int = 3
    """How many seeds each probe is run with, counting from 0. The folds of site_fold are dealt once."""

    probe_articles: int = 50_000
    """The probes of a larger corpus run on a random sample of this many articles."""

    top_words: int = 15
    """How many salient words are listed for each class."""

    def check(self) -> None:
        """Raise `InputError` for an option that no corpus could satisfy."""
        for name, least, most in (("seeds", 1, 100), ("probe_articles", 100, None), ("top_words", 1, 200)):
            value = getattr(self, name)
            if value < least or value > (most or value):
                bounds = f"from {least} to {most}" if most else f"{least} or more"
                raise InputError(f"{name} (--{name}) must be {bounds}, not {value}.")
        if self.val_share is not None:
            raise InputError(
                "An audit tunes nothing, so it draws no val part. Remove val_share (--val_share)."
            )
        if self.fold is not None:
            raise InputError("An audit tests every fold. Remove fold (--fold).")
        for strategy in STRATEGIES:
            resolve_options(strategy, options=options_for(strategy, self))
