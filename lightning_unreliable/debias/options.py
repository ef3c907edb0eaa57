"""The debiasing options, which the classifiers and the logistic probe share."""

from dataclasses import dataclass

from lightning_unreliable.errors import InputError


@dataclass(kw_only=True, eq=False)
class DebiasOptions:
    """All are off by default, as in the paper, and they can be combined."""

    site_balance: float = 0.0
    """Weigh a training article by its site's size to the minus this power: at 1, all sites count alike."""
    giveaway_ngrams: int = 0
    """Reweigh training articles against this many title n-grams of each class (Schuster et al. 2019)."""
    remove_house_style: bool = False
    """Remove each site's name, boilerplate and title tags from its articles, and all bylines and links."""

    def check_debiasing(self, flag: str = "") -> None:
        if not (isinstance(self.site_balance, int | float) and 0 <= self.site_balance <= 1):
            raise InputError(f"{flag}site_balance must be from 0 to 1, not {self.site_balance}.")
        if not (type(self.giveaway_ngrams) is int and self.giveaway_ngrams >= 0):
            raise InputError(
                f"{flag}giveaway_ngrams must be a whole number from 0, such as 10, not {self.giveaway_ngrams}."
            )
        if not isinstance(self.remove_house_style, bool):
            raise InputError(
                f"{flag}remove_house_style must be true or false, not {self.remove_house_style}."
            )
