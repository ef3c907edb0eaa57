"""The site vote as a torchmetrics metric."""

from collections.abc import Sequence
from typing import Any

import torch
import xxhash
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lightning_unreliable.analysis.votes import majority
from lightning_unreliable.errors import InputError

_ONE = 2**32
"""A probability of 1. The state is all integers, so that its sums are exact and `.half()` leaves it alone."""


class SiteAccuracy(Metric):
    """The share of sites whose label is the class predicted for most of their articles.

    It is `site_accuracy` of the scorer: a tie goes to the higher mean probability, and a site's label is the most
    common one among its articles. The state has one row for each site. Under DDP, a stock sampler repeats a few
    articles to fill its last batches, and these then vote twice. `callbacks.SiteVote` drops them.

    >>> metric = SiteAccuracy(num_classes=2)
    >>> metric.update(torch.tensor([1, 1, 0, 1]), torch.tensor([1, 1, 1, 0]), ["a.com", "a.com", "a.com", "b.org"])
    >>> metric.compute()
    tensor(0.5000)

    Args:
        num_classes: How many classes there are.
        **kwargs: Those of `torchmetrics.Metric`.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = True
    rows: list[Tensor]
    """One tensor with a row for each site: a hash of its name, and by class its votes, labels and probabilities.
    It is in a list, since torchmetrics gathers only lists whose sizes differ between processes."""

    def __init__(self, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if num_classes < 2:
            raise InputError(f"num_classes must be at least 2, not {num_classes}.")
        self.num_classes = num_classes
        self.add_state("rows", default=[], dist_reduce_fx="cat")
        self.reset()

    def reset(self) -> None:
        super().reset()
        # A process that gets no batch must still send a tensor of this type and width.
        self.rows.append(torch.zeros(0, 1 + 3 * self.num_classes, dtype=torch.long, device=self.device))

    def update(self, preds: Tensor, target: Tensor, sites: Sequence[str | int | None] | Tensor) -> None:
        """Add a batch.

        Args:
            preds: Class indices; or logits or probabilities, with a column for each class; or, for two classes,
                the probability of class 1.
            target: Class indices. A negative one is an article without a label, which still votes.
            sites: Names or integers. An article whose site is None does not vote.
        """
        names = sites.tolist() if isinstance(sites, Tensor) else list(sites)
        probabilities = self._probabilities(
            preds.detach().cpu().double() if preds.is_floating_point() else preds.cpu()
        )
        if (
            not len(probabilities) == len(target) == len(names)
            or target.ndim != 1
            or (target >= self.num_classes).any()
        ):
            raise InputError(
                f"preds, target and sites must have one entry for each article, and target a class index below "
                f"{self.num_classes}. Their shapes are {tuple(preds.shape)}, {tuple(target.shape)} and ({len(names)},)."
            )
        classes = torch.arange(self.num_classes)
        keys = [0 if name is None else xxhash.xxh3_64_intdigest(str(name).encode()) >> 1 for name in names]
        columns = [
            torch.tensor(keys, dtype=torch.long)[:, None],
            probabilities.argmax(dim=1, keepdim=True) == classes,
            target.cpu()[:, None] == classes,
            (probabilities * _ONE).round(),
        ]
        batch = torch.cat([column.long() for column in columns], dim=1)
        self.rows = [_by_site(torch.cat([*self.rows, batch[batch[:, 0] != 0].to(self.device)]))]

    def compute(self) -> Tensor:
        """NaN if no site has a label."""
        rows = _by_site(dim_zero_cat(self.rows))
        votes, labels, probabilities = (own.cpu().numpy() for own in rows[:, 1:].chunk(3, dim=1))
        right = (majority(votes, probabilities) == labels.argmax(axis=1))[labels.any(axis=1)]
        return torch.tensor(right, dtype=torch.float32, device=self.device).mean()

    def _probabilities(self, preds: Tensor) -> Tensor:
        if preds.ndim == 2 and preds.shape[1] == self.num_classes and not preds.isnan().any():
            # The tolerance is for probabilities in half precision.
            already = (preds >= 0).all() and ((preds.sum(dim=1) - 1).abs() < 0.01).all()
            return preds if already else preds.double().softmax(dim=1)
        if preds.ndim == 1 and ((preds >= 0) & (preds <= self.num_classes - 1)).all():
            if not preds.is_floating_point():
                return torch.eye(self.num_classes, dtype=torch.float64)[preds.long()]
            if self.num_classes == 2:
                return torch.stack([1 - preds, preds], dim=1)
        raise InputError(
            f"preds of shape {tuple(preds.shape)} cannot be read for {self.num_classes} classes. Give class indices, "
            "or a column of logits or probabilities for each class, without NaN. For one logit, give its sigmoid."
        )


def _by_site(rows: Tensor) -> Tensor:
    """Add up the rows that have the same first column."""
    keys, site = rows[:, 0].unique(return_inverse=True)
    sums = rows.new_zeros(len(keys), rows.shape[1] - 1).index_add_(0, site, rows[:, 1:])
    return torch.cat([keys[:, None], sums], dim=1)
