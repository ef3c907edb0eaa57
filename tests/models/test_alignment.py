import numpy as np
import pytest
import torch

from lightning_unreliable.models.alignment import alignment_loss, whole_step
from tests.running import in_processes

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


def loss_and_gradient(rows, distance, join=lambda *step: step, wrap=lambda layer: layer):
    torch.manual_seed(0)
    layer = torch.nn.Linear(6, 5)
    network = wrap(layer)
    loss = alignment_loss(*join(network(noise()[rows]), LABELS[rows], SITES[rows]), distance)
    loss.backward()
    return loss.detach(), layer.weight.grad


def compare_with_one_process(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=3)
    rows = torch.arange(8)  # shares of 3, 3 and 2, in which no site has two articles
    for distance in ("mmd", "coral"):
        alone = loss_and_gradient(rows, distance)
        assert alone[1].abs().max() > 1e-3
        shared = loss_and_gradient(
            rows[rank::3], distance, whole_step, torch.nn.parallel.DistributedDataParallel
        )
        torch.testing.assert_close(shared, alone)


def test_under_ddp_the_value_and_gradients_are_those_of_one_process(tmp_path):
    in_processes(compare_with_one_process, 3, tmp_path / "store")
