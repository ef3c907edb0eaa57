"""The paper's extension (section 4.2): a loss that draws the sites of one class together."""

from typing import Literal

import torch
import torch.distributed
from torch import Tensor

from lightning_unreliable.distances.formulas import DISTANCES, Pairs, Samples

Distance = Literal["mmd", "coral"]


def alignment_loss(vectors: Tensor, labels: Tensor, sites: Tensor, distance: Distance) -> Tensor:
    """The mean distance between a site's articles of a class and the other sites' articles of that class.

    Classes stay apart: the site determines the label, so aligning all sites would erase the signal. Both
    distances need two articles on each side, and a site without them adds nothing.
    """
    with torch.autocast(vectors.device.type, enabled=False):
        # At unit variance, one weight suits any encoder, and shrinking the vectors gains nothing.
        centred = vectors.float() - vectors.float().mean(dim=0)
        scaled = centred * (centred.square().mean() + 1e-12).rsqrt()
        width = 2.0 * scaled.shape[1]  # what `kernel_width` gives at unit variance
        terms = []
        for label, site in torch.stack([labels, sites])[:, sites >= 0].T.unique(dim=0).tolist():
            of_class = (labels == label) & (sites >= 0)
            own, others = scaled[of_class & (sites == site)], scaled[of_class & (sites != site)]
            if min(len(own), len(others)) >= 2:
                terms.append(
                    DISTANCES[distance](Pairs(Samples(own[None], width), Samples(others[None], width)))
                )
        return torch.stack(terms).mean() if terms else scaled.new_zeros(())


def whole_step(vectors: Tensor, labels: Tensor, sites: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Join the DDP processes' shares of a step, so that a loss over pairs of articles is that of one process.

    Gradients flow into this process's own vectors. They are multiplied by the number of processes, because DDP
    takes the processes' mean and the whole gradient is their sum.
    """
    rank, world = torch.distributed.get_rank(), torch.distributed.get_world_size()
    sizes = torch.cat(_from_all(labels.new_tensor([len(labels)]))).tolist()

    def shares(own: Tensor) -> list[Tensor]:
        padded = own.new_zeros(max(sizes), *own.shape[1:])
        padded[: len(own)] = own
        return [share[:size] for share, size in zip(_from_all(padded), sizes, strict=True)]

    vectors = vectors.float()
    joined = shares(vectors.detach())
    joined[rank] = joined[rank] + world * (vectors - vectors.detach())
    labels, sites = torch.cat(shares(torch.stack([labels, sites], dim=1))).T
    return torch.cat(joined), labels, sites


def _from_all(own: Tensor) -> list[Tensor]:
    found = [torch.empty_like(own) for _ in range(torch.distributed.get_world_size())]
    torch.distributed.all_gather(found, own)
    return found
