import numpy as np
import pytest
import torch

from lightning_unreliable.models.alignment import alignment_loss

SITES = torch.arange(80) % 4
LABELS = SITES % 2


def noise():
    return torch.randn(80, 6, generator=torch.Generator().manual_seed(0))


def test_coral_is_the_formula_within_each_class():
    vectors = noise() * (1 + SITES[:, None])
    scaled = vectors.double().numpy() - vectors.double().numpy().mean(axis=0)
    scaled /= np.sqrt(np.square(scaled).mean())
    covariances = [np.cov(scaled[SITES.numpy() == site].T) for site in range(4)]
    expected = np.mean([np.square(covariances[site] - covariances[site + 2]).sum() for site in (0, 1)]) / 144
    assert alignment_loss(vectors, LABELS, SITES, "coral").item() == pytest.approx(expected, rel=1e-4)


def test_a_difference_between_sites_is_penalised_and_one_between_classes_is_not():
    by_class, by_site = (noise() + 3 * groups[:, None] for groups in (LABELS, SITES // 2))
    assert abs(alignment_loss(by_class, LABELS, SITES, "mmd")) < 0.02
    assert alignment_loss(by_site, LABELS, SITES, "mmd") > 0.3


@pytest.mark.parametrize("distance", ["mmd", "coral"])
def test_a_step_against_the_gradient_lowers_the_loss(distance):
    vectors = (noise() * (1 + SITES[:, None])).requires_grad_()
    loss = alignment_loss(vectors, LABELS, SITES, distance)
    assert alignment_loss(vectors - torch.autograd.grad(loss, vectors)[0], LABELS, SITES, distance) < loss


@pytest.mark.parametrize("sites", [torch.arange(80), torch.full((80,), -1), LABELS])
def test_a_batch_with_nothing_to_align_adds_nothing(sites):
    assert alignment_loss(noise(), LABELS, sites, "mmd") == 0
