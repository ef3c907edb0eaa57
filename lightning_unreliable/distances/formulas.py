"""Distances between samples of vectors (section 4.2), for every pair of sites at once.

All but EMD are differentiable, and allow samples of different sizes on the two sides.

>>> x = torch.tensor([[[0.0, 0.0], [2.0, 0.0]]])  # one site, two articles, two dimensions
>>> pairs = Pairs(Samples(x, width=1.0), Samples(x + torch.tensor([3.0, 4.0]), width=1.0))
>>> l2(pairs).item(), coral(pairs).item(), emd(pairs).item()
(5.0, 0.0, 5.0)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import normalize

_KERNELS = 5


def kernel_width(vectors: Tensor) -> float:
    """The mean squared distance between two of the vectors.

    The usual median is unstable here: a classifier's vectors form a cluster for each class, and with two
    equal classes the median lies on the edge between the distances within them and those across.
    """
    return 2 * vectors.detach().var(dim=0).sum().item() or 1.0


def _kernel(squared: Tensor, width: float) -> Tensor:
    """The mean of exp(-squared / (c * width)) for c in 4, 2, 1, 1/2, 1/4, summed over the last two axes."""
    gaussian = (squared * (-1 / (4 * width))).exp()
    total = gaussian.sum(dim=-1)
    for _ in range(_KERNELS - 1):
        gaussian = gaussian * gaussian  # squaring a Gaussian halves its width
        total = total + gaussian.sum(dim=-1)
    return total.sum(dim=-1) / _KERNELS


class Samples:
    """Vectors of the shape (sites, articles, dimensions), and the terms that need only one site.

    `width` is that of the MMD's middle kernel, and must be the same for all samples that are compared.
    """

    def __init__(self, vectors: Tensor, width: float) -> None:
        self.sites, self.size, self.dimensions = vectors.shape
        self.width = width
        self.mean = vectors.mean(dim=1)
        self.centred = vectors - self.mean[:, None]
        self.gram = self.centred @ self.centred.mT
        self.norms = self.gram.diagonal(dim1=1, dim2=2)
        """The squared length of each centred vector."""

    @cached_property
    def own_kernel(self) -> Tensor:
        """The mean kernel between two different articles of a site."""
        squared = self.norms[:, :, None] + self.norms[:, None] - 2 * self.gram
        return (_kernel(squared, self.width) - self.size) / (self.size * (self.size - 1))

    @cached_property
    def covariance_norm(self) -> Tensor:
        """‖C‖², which equals ‖X Xᵀ‖² / (n - 1)² for the centred vectors X."""
        return self.gram.square().sum(dim=(1, 2)) / (self.size - 1) ** 2


@dataclass
class Pairs:
    """Each site of `x` with each site of `y`, and the one large product that the distances share."""

    x: Samples
    y: Samples

    @cached_property
    def shift(self) -> Tensor:
        """The differences of the means: (x sites, y sites, dimensions)."""
        return self.x.mean[:, None] - self.y.mean

    @cached_property
    def gram(self) -> Tensor:
        """The products of the centred vectors: (x sites, y sites, x articles, y articles)."""
        x, y = self.x, self.y
        flat = x.centred.flatten(end_dim=1) @ y.centred.flatten(end_dim=1).T
        return flat.view(x.sites, x.size, y.sites, y.size).transpose(1, 2)

    @cached_property
    def squared(self) -> Tensor:
        """The squared distances between articles, in the shape of `gram`.

        Expanding ‖(x - y) + shift‖² on centred vectors loses no digits to a large common offset.
        """
        x, y = self.x, self.y
        of_x = x.norms[:, None] + 2 * torch.einsum("snd,std->stn", x.centred, self.shift)
        of_y = y.norms - 2 * torch.einsum("tmd,std->stm", y.centred, self.shift)
        of_x = of_x + self.shift.square().sum(dim=2, keepdim=True)
        return torch.add(of_x[..., None], self.gram, alpha=-2).add_(of_y[:, :, None])


def l2(pairs: Pairs) -> Tensor:
    """The Euclidean distance between the means."""
    return torch.linalg.vector_norm(pairs.shift, dim=2)


def cosine(pairs: Pairs) -> Tensor:
    """One less the cosine between the means, as half the squared distance between their directions."""
    return (normalize(pairs.x.mean)[:, None] - normalize(pairs.y.mean)).square().sum(dim=2) / 2


def mmd(pairs: Pairs) -> Tensor:
    """The unbiased estimate of MMD² (Gretton et al. 2012, equation 3), which can be negative."""
    x, y = pairs.x, pairs.y
    return x.own_kernel[:, None] + y.own_kernel - 2 * _kernel(pairs.squared, x.width) / (x.size * y.size)


def coral(pairs: Pairs) -> Tensor:
    """‖Cx - Cy‖² / (4d²) on sample covariances. Since ⟨Cx, Cy⟩ ∝ ‖X Yᵀ‖², no d by d matrix is formed."""
    x, y = pairs.x, pairs.y
    inner = pairs.gram.square().sum(dim=3).sum(dim=2) / ((x.size - 1) * (y.size - 1))
    return (x.covariance_norm[:, None] + y.covariance_norm - 2 * inner).clamp(min=0) / (4 * x.dimensions**2)


def emd(pairs: Pairs) -> Tensor:
    """The exact earth mover's distance, which between samples of one size is the cheapest matching."""
    if pairs.x.size != pairs.y.size:
        raise ValueError("EMD needs samples of one size.")
    costs = pairs.squared.detach().clamp(min=0).sqrt().flatten(end_dim=1).cpu().numpy()
    matches = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    means = np.take_along_axis(costs, matches[..., None], axis=2).mean(axis=(1, 2))
    return pairs.shift.new_tensor(means).view(pairs.x.sites, pairs.y.sites)


DISTANCES: dict[str, Callable[[Pairs], Tensor]] = {
    "l2": l2,
    "cosine": cosine,
    "mmd": mmd,
    "coral": coral,
    "emd": emd,
}
