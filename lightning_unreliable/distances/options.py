"""The options of the site distances."""

from dataclasses import dataclass, field

from lightning_unreliable.distances.formulas import DISTANCES
from lightning_unreliable.errors import InputError
from lightning_unreliable.terminal import some


@dataclass(kw_only=True, eq=False)
class DistanceOptions:
    """How sites are compared."""

    metrics: list[str] = field(default_factory=lambda: list(DISTANCES))
    """Which distances: any of l2, cosine, mmd, coral and emd."""

    sample_size: int = 10
    """How many articles each draw takes from every site."""

    draws: int = 10
    """How many draws are averaged."""

    min_articles: int | None = None
    """Smaller sites are left out. The sample size unless set; the paper has 100."""

    group_size: int = 10
    """How many of the most and of the least accurate sites are compared, up to half of the sites each."""

    mmd_floor: float = 0.001
    """In the similarity score, a smaller squared MMD counts as this, since its estimate can be negative."""

    seed: int = 0
    """Seeds the draws."""

    def __post_init__(self) -> None:
        if not self.metrics or not set(self.metrics) <= DISTANCES.keys():
            raise InputError(f"The distances' metrics must be some of {some(DISTANCES)}, not {self.metrics}.")
        least = {"sample_size": 2, "draws": 1, "min_articles": self.sample_size, "group_size": 1, "seed": 0}
        for name, bound in least.items():
            if (value := getattr(self, name)) is not None and value < bound:
                raise InputError(f"The distances' {name} must be at least {bound}, not {value}.")
        if not self.mmd_floor > 0:
            raise InputError(f"The distances' mmd_floor must be above 0, not {self.mmd_floor}.")
