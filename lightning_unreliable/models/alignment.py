"""The paper's extension (section 4.2): a loss that draws the sites of one class together."""

from typing import Literal

import torch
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
