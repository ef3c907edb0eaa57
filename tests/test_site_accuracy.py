import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable import analysis
from lightning_unreliable.errors import InputError
from lightning_unreliable.metrics import SiteAccuracy


def articles(seed, classes=3):
    """Small sites with mixed labels, so that votes and labels often tie."""
    rng = np.random.default_rng(seed)
    return (
        torch.tensor(rng.normal(size=(90, classes))),
        torch.tensor(rng.integers(classes, size=90)),
        rng.integers(25, size=90),
    )


def by_scorer(probabilities, target, sites):
    classes = [str(own) for own in range(probabilities.shape[1])]
    table = pa.table({"site": sites, "label": pa.array(target.numpy(), mask=target.numpy() < 0)})
    return analysis.score(analysis.predictions_table(table, probabilities.numpy(), classes)).metrics[
        "site_accuracy"
    ]


@given(st.integers(0, 9999), st.sampled_from(["logits", "probabilities", "indices", "binary"]))
def test_it_equals_the_scorers_site_vote_in_any_batches(seed, form):
    logits, target, sites = articles(seed, classes=2 if form == "binary" else 3)
    target[:5], names = -100, [f"site {own}" if own else None for own in sites]
    probabilities = torch.eye(3)[logits.argmax(1)] if form == "indices" else logits.softmax(1)
    preds = {"logits": logits, "indices": logits.argmax(1), "binary": probabilities[:, 1]}.get(
        form, probabilities
    )
    metric = SiteAccuracy(logits.shape[1])
    for start in range(0, 90, 32):
        metric.update(*(own[start : start + 32] for own in (preds, target, names)))
    assert metric.compute() == pytest.approx(by_scorer(probabilities, target, names))


def test_calling_it_scores_the_batch_and_keeps_one_row_for_each_site():
    metric, batches = SiteAccuracy(3).half(), [articles(seed) for seed in range(20)]
    for logits, target, sites in batches:
        assert metric(logits, target, torch.tensor(sites)) == pytest.approx(
            by_scorer(logits.softmax(1), target, sites)
        )
    logits, target, sites = (np.concatenate(own) for own in zip(*batches, strict=True))
    assert metric.compute() == pytest.approx(
        by_scorer(torch.tensor(logits).softmax(1), torch.tensor(target), sites)
    )
    assert sum(map(len, metric.metric_state["rows"])) == 25
    metric.reset()
    metric.update(torch.tensor([0]), torch.tensor([0]), [7])
    assert metric.compute() == 1


@pytest.mark.parametrize(
    ("preds", "target", "sites"), [([2], [0], "a"), ([-1.5], [0], "a"), ([0], [2], "a"), ([0], [0], "ab")]
)
def test_input_that_does_not_fit_is_refused(preds, target, sites):
    with pytest.raises(InputError, match="preds"):
        SiteAccuracy(2).update(torch.tensor(preds), torch.tensor(target), list(sites))


PROCESSES = """
import sys, torch, torch.distributed as dist
from lightning_unreliable.metrics import SiteAccuracy

def work(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/meeting", rank=rank, world_size=2)
    logits, target, sites = torch.load(f"{folder}/articles.pt")
    metric = SiteAccuracy(3)
    for cut in (20, 0):  # unequal shares, and then a process with nothing
        own = slice(cut, None) if rank else slice(cut)
        if len(target[own]):
            metric.update(logits[own], target[own], sites[own])
        with open(f"{folder}/{rank}-{cut}.txt", "w") as file:
            file.write(str(metric.compute().item()))
        metric.reset()
    dist.destroy_process_group()

torch.multiprocessing.start_processes(work, (sys.argv[1],), nprocs=2, start_method="fork")
"""


def test_processes_that_share_sites_agree_with_one_process(tmp_path):
    logits, target, sites = articles(0)
    torch.save([logits, target, [f"site {own}" for own in sites]], tmp_path / "articles.pt")
    subprocess.run([sys.executable, "-c", PROCESSES, str(tmp_path)], check=True, timeout=300)
    found = [float(path.read_text()) for path in tmp_path.glob("*.txt")]
    assert found == pytest.approx([by_scorer(logits.softmax(1), target, sites)] * 4)
