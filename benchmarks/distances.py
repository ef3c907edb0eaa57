"""Time MMD and CORAL between sites against loops over site pairs with scikit-learn and NumPy.

python benchmarks/distances.py [--sites 100 --train-sites 50 --articles 100 --dimensions 768 --repeats 3]
"""

import argparse
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from lightning_unreliable.distances import DistanceOptions, site_distances
from lightning_unreliable.terminal import aligned


def product(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    size = ours.shape[1]
    arguments = []
    for side in (ours, theirs):
        arguments += [side.reshape(-1, side.shape[2]), np.repeat([f"{i:06}" for i in range(len(side))], size)]
    table = site_distances(*arguments, DistanceOptions(metrics=["mmd", "coral"], sample_size=size))
    return np.column_stack([table["mmd"], table["coral"]])


def _kernel(x: np.ndarray, y: np.ndarray, width: float) -> float:
    squared = euclidean_distances(x, y, squared=True)
    total = sum(np.exp(squared / (-scale * width)).sum(dtype=float) for scale in (0.25, 0.5, 1, 2, 4)) / 5
    return (total - len(x)) / (len(x) * (len(x) - 1)) if x is y else total / (len(x) * len(y))


def _own_terms(x: np.ndarray, width: float) -> tuple[np.ndarray, float, np.ndarray]:
    return x, _kernel(x, x, width), np.cov(x, rowvar=False)


def _pair(ours: tuple, theirs: tuple, width: float) -> tuple[float, float]:
    (x, own_x, covariance_x), (y, own_y, covariance_y) = ours, theirs
    coral = np.linalg.norm(covariance_x - covariance_y) ** 2 / (4 * x.shape[1] ** 2)
    return own_x + own_y - 2 * _kernel(x, y, width), coral


def _width(theirs: np.ndarray) -> float:
    return float(2 * theirs.var(axis=(0, 1), ddof=1, dtype=float).sum())


def loop(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The formulas, applied to each pair."""
    width = _width(theirs)
    return np.array([_pair(_own_terms(x, width), _own_terms(y, width), width) for x in ours for y in theirs])


def hoisted_loop(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The same, with each site's own kernel and covariance computed once."""
    width = _width(theirs)
    train = [_own_terms(y, width) for y in theirs]
    return np.array([_pair(x, y, width) for x in (_own_terms(x, width) for x in ours) for y in train])


def measure(contender, sizes: argparse.Namespace) -> tuple[float, float, np.ndarray]:
    rng = np.random.default_rng(0)
    ours, theirs = (
        rng.standard_normal((sites, sizes.articles, sizes.dimensions), np.float32)
        + rng.standard_normal((sites, 1, sizes.dimensions), np.float32) / 2
        for sites in (sizes.sites, sizes.train_sites)
    )
    start = time.perf_counter()
    result = contender(ours, theirs)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"sites": 100, "train-sites": 50, "articles": 100, "dimensions": 768, "repeats": 3}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = parser.parse_args()

    runs = {product: [], loop: [], hoisted_loop: []}
    # A new process for each run, so that the peak memory is that run's own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for _ in range(sizes.repeats):
            for contender, results in runs.items():
                results.append(pool.submit(measure, contender, sizes).result())

    rows = [["", "seconds (median)", "times the product", "peak GB", "largest relative difference"]]
    medians = {contender: statistics.median(run[0] for run in results) for contender, results in runs.items()}
    for contender, results in runs.items():
        difference = np.abs(results[0][2] / runs[product][0][2] - 1).max()
        figures = medians[contender], medians[contender] / medians[product], max(run[1] for run in results)
        rows.append([contender.__name__, *(f"{figure:.2f}" for figure in figures), f"{difference:.0e}"])
    print(aligned(rows))


if __name__ == "__main__":
    main()
