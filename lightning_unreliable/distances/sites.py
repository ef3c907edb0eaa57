"""The distance from each evaluation site to each training site."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import torch
from tqdm import tqdm
from xxhash import xxh3_64_intdigest

from lightning_unreliable.distances.formulas import DISTANCES, Pairs, Samples, kernel_width
from lightning_unreliable.distances.options import DistanceOptions
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import VERSION_KEY

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_BLOCK_ARTICLES = 700
"""Sites are compared in blocks of about this many articles, whose products stay in the processor's cache."""
_BLOCK_SITES = 32

Vectors = np.ndarray | torch.Tensor


@torch.no_grad()
def site_distances(
    vectors: Vectors,
    sites: Iterable[str | None],
    train_vectors: Vectors,
    train_sites: Iterable[str | None],
    options: DistanceOptions | None = None,
) -> pa.Table:
    """A row for each pair of sites: site, train_site, and a column for each of the options' metrics.

    Every site gives the same number of articles to each draw, since CORAL and EMD otherwise measure its size.
    Articles without a site, and sites with too few, are left out. The order of the rows does not matter.
    """
    options = options or DistanceOptions()
    least = options.min_articles or options.sample_size
    ours, theirs = _by_site(vectors, sites, least), _by_site(train_vectors, train_sites, least)
    totals = {name: np.zeros((len(ours), len(theirs))) for name in options.metrics}
    metadata: dict[str, float] = {VERSION_KEY: FORMAT_VERSION, "sample_size": options.sample_size}

    if ours and theirs:
        # From the training sites alone, so that every evaluation part is measured with the same kernels.
        width = kernel_width(torch.cat(list(theirs.values())))
        whole = all(len(site) == options.sample_size for site in (*ours.values(), *theirs.values()))
        draws = 1 if whole else options.draws
        for draw in tqdm(range(draws), "Site distances", leave=False, disable=None, delay=1):
            train_blocks = list(_blocks(theirs, draw, width, options))
            for rows, samples in _blocks(ours, draw, width, options):
                for columns, train_samples in train_blocks:
                    pairs = Pairs(samples, train_samples)
                    for name, total in totals.items():
                        total[rows, columns] += DISTANCES[name](pairs).numpy() / draws
        metadata |= {"draws": draws, "kernel_width": width}
    else:
        log.warning(
            "No site distances: no %s site has %d articles. Lower their sample_size or min_articles.",
            "training" if ours else "evaluation",
            least,
        )
    names = {
        "site": pa.array([site for site in ours for _ in theirs], pa.string()),
        "train_site": pa.array(list(theirs) * len(ours), pa.string()),
    }
    return pa.table(
        names | {name: total.ravel() for name, total in totals.items()},
        metadata={key: str(value) for key, value in metadata.items()},
    )


def _by_site(vectors: Vectors, sites: Iterable[str | None], least: int) -> dict[str, torch.Tensor]:
    """The vectors of each large enough site, by name, in an order that depends on their values alone."""
    names = sites.to_pylist() if isinstance(sites, pa.Array | pa.ChunkedArray) else list(sites)
    if len(names) != len(vectors):
        raise InputError(
            f"There are {len(vectors):,} embeddings for {len(names):,} sites. Give one an article."
        )
    rows: dict[str, list[int]] = {}
    for row, site in enumerate(names):
        if isinstance(site, str):
            rows.setdefault(site, []).append(row)
    grouped = {}
    for site in sorted(site for site in rows if len(rows[site]) >= least):
        own = torch.as_tensor(vectors[rows[site]]).cpu().double()
        if own.ndim != 2 or not own.isfinite().all():
            raise InputError(
                f"The embeddings of {site} are not one finite vector an article. Check the model."
            )
        # Unlike a hash, a projection keeps its order when another batch size changes the last digits.
        grouped[site] = own[(own @ torch.arange(1, own.shape[1] + 1).double().sin()).argsort()]
    return grouped


def _blocks(
    sites: dict[str, torch.Tensor], draw: int, width: float, options: DistanceOptions
) -> Iterator[tuple[slice, Samples]]:
    """One draw, a few sites at a time. A site's sample does not depend on which other sites there are."""
    names, step = list(sites), np.clip(_BLOCK_ARTICLES // options.sample_size, 1, _BLOCK_SITES)
    for first in range(0, len(names), step):
        samples = []
        for name in names[first : first + step]:
            rng = np.random.default_rng([options.seed, draw, xxh3_64_intdigest(name.encode())])
            rows = rng.choice(len(sites[name]), options.sample_size, replace=False)
            samples.append(sites[name][torch.from_numpy(rows)])
        yield slice(first, first + step), Samples(torch.stack(samples), width)
