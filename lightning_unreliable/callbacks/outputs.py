"""The outputs of evaluation steps: checked, kept within bounds, and brought together from all processes."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pytorch_lightning.utilities import rank_zero_warn
from scipy.special import softmax
from torch import Tensor
from xxhash import xxh3_64_intdigest

from lightning_unreliable.analysis import predictions_table
from lightning_unreliable.datamodules.batches import as_list, site_names
from lightning_unreliable.datamodules.part import Part
from lightning_unreliable.errors import InputError
from lightning_unreliable.terminal import some

_CONTRACT = (
    "The callbacks need each evaluation step to return a dict with logits, label (class indices) and site, as in "
    '{"logits": logits, "label": labels, "site": sites}. With a DataModule of lightning_unreliable, id can stand '
    "in for label and site."
)


def sample_rank(id: str) -> int:
    """A site's sample of n is its n articles of lowest rank, whatever the batches and processes are."""
    return xxh3_64_intdigest(id.encode())


@dataclass
class Outputs:
    """The logits of every article of a part, and the embeddings of a sample of each site."""

    per_site: int = 0
    rank: int = 0
    world: int = 1
    real: int | None = None
    """How many articles this process has before its loader starts to repeat, where that is known."""

    places: list[int] = field(default_factory=list)
    """Where each article stood in a dataset that was dealt to the processes in turn."""
    ids: list[str] = field(default_factory=list)
    columns: dict[str, list[Any]] = field(default_factory=dict)
    logits: list[np.ndarray] = field(default_factory=list)
    by_id: bool = False
    """Whether the ids find the articles in a part of ours, so that no other column is kept."""
    samples: dict[str | None, list[tuple[int, int, str, np.ndarray]]] = field(default_factory=dict)

    def add(self, outputs: Any, source: Part | None = None) -> None:
        """Keep one step's outputs. `source` is the part of ours that they are of, if any."""
        if not isinstance(outputs, Mapping) or "logits" not in outputs:
            raise InputError(_CONTRACT)
        logits = _matrix(outputs["logits"], "logits")
        if logits.shape[1] == 1:  # one logit is that of the second of two classes
            logits = np.hstack([np.zeros_like(logits), logits])
        given = {
            name: as_list(outputs[name])
            for name in ("id", "label", "site", "date")
            if outputs.get(name) is not None
        }
        if wrong := [name for name, values in given.items() if len(values) != len(logits)]:
            raise InputError(
                f"An evaluation step's {wrong[0]} must have an entry for each row of its logits."
            )
        self.by_id = source is not None and "id" in given
        if not (self.by_id or "site" in given):
            raise InputError(_CONTRACT)

        first = len(self.ids)
        size = len(logits) if self.real is None else max(min(len(logits), self.real - first), 0)
        places = [(first + row) * self.world + self.rank for row in range(size)]
        ids = [str(id) for id in given.get("id", places)[:size]]
        if source and self.by_id:
            sites = [source.site_by_id.get(id) for id in ids] if self.per_site else []
        else:
            sites = given["site"] = site_names(given["site"])
            for name in given.keys() - {"id"}:
                self.columns.setdefault(name, []).extend(given[name][:size])
        self.places += places
        self.ids += ids
        self.logits.append(logits[:size])
        if self.per_site and outputs.get("embedding") is not None:
            vectors = _matrix(outputs["embedding"], "embedding")
            if len(vectors) != len(logits):
                raise InputError("An evaluation step's embedding must have a row for each row of its logits.")
            for site, place, id, vector in zip(sites, places, ids, vectors, strict=False):
                sample = self.samples.setdefault(site, [])
                keep = heapq.heappush if len(sample) < self.per_site else heapq.heappushpop
                keep(sample, (-sample_rank(id), place, id, vector.copy()))

    @property
    def embeddings(self) -> dict[str, np.ndarray]:
        return {id: vector for sample in self.samples.values() for *_, id, vector in sample}


def join(
    shares: Sequence[Outputs], classes: Sequence[str] | None, source: Part | None
) -> tuple[pa.Table, dict[str, np.ndarray]]:
    """The processes' outputs as a table of predictions with each article once, and the embeddings by id."""
    shares = [share for share in shares if share.ids]
    if any(len(set(share.ids)) < len(share.ids) for share in shares):
        raise InputError(
            "The evaluation steps returned the same id more than once, so repeats cannot be told from other "
            "articles. Give each article an id of its own, or leave id out."
        )
    ids = pa.array([id for share in shares for id in share.ids], pa.string())
    logits = np.concatenate([logits for share in shares for logits in share.logits])
    if (
        len(logits) >= 20
        and logits.shape[1] == 2
        and not logits[:, 0].any()
        and 0 <= logits.min() < logits.max() <= 1
    ):
        rank_zero_warn(
            "The evaluation steps return one logit, and it is always from 0 to 1, so every article gets the second "
            "class. If these are probabilities, return the values from before the sigmoid."
        )
    classes = list(classes or map(str, range(logits.shape[1])))
    if source and shares[0].by_id:
        articles = source.table()
        found = pc.index_in(articles["id"], ids)
        if len(found) - found.null_count != len(ids.unique()):
            raise InputError(
                f"The evaluation steps returned ids that are not in the {source.name} part. Return the "
                "articles' ids unchanged."
            )
        articles, rows = articles.filter(found.is_valid()), found.drop_null().to_numpy()
    else:
        order = np.argsort([place for share in shares for place in share.places])
        rows = order[~pd.Index(ids.take(order)).duplicated()]
        columns = {name: [x for share in shares for x in share.columns[name]] for name in shares[0].columns}
        articles = _articles(ids, columns, classes).take(rows)
    probabilities = softmax(logits[rows].astype(np.float64), axis=1)
    outlets = source.corpus.outlets if source and has_sites_of(source, articles) else None
    embeddings = {id: vector for share in shares for id, vector in share.embeddings.items()}
    return predictions_table(articles, probabilities, classes, outlets), embeddings


def has_sites_of(source: Part, articles: pa.Table) -> bool:
    """Whether the sites have the corpus's names. A step without ids may have numbered or renamed them."""
    return set(articles["site"].unique().drop_null().to_pylist()) <= source.corpus.outlets.keys()


def _matrix(values: Any, name: str) -> np.ndarray:
    if not isinstance(values, Tensor | np.ndarray) or values.ndim not in (1, 2):
        raise InputError(f"An evaluation step's {name} must be a tensor with a row for each article.")
    # A copy, since a view would keep the whole batch's activations alive.
    matrix = torch.as_tensor(values).detach().to("cpu", torch.float32, copy=True).numpy()
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _articles(ids: pa.Array, columns: dict[str, list[Any]], classes: list[str]) -> pa.Table:
    table = {"id": ids, "site": pa.array(columns["site"], pa.string())}
    if "label" in columns:
        names: dict[Any, str] = dict(enumerate(classes)) | {name: name for name in classes}
        # Negative labels mark articles without one, as torch's ignore_index does.
        given = {label for label in columns["label"] if isinstance(label, str) or (label or 0) >= 0}
        if unknown := given - names.keys() - {None}:
            raise InputError(
                f"The evaluation steps returned the labels {some(sorted(map(str, unknown)))}, which are not "
                f"indices of the {len(classes)} classes ({some(classes)}). Return each label as the index of its "
                "logit."
            )
        table["label"] = pa.array([names.get(label) for label in columns["label"]], pa.string())
    if "date" in columns:
        try:
            days = pd.to_datetime(pd.Series(columns["date"], dtype="string"), format="ISO8601", utc=True)
        except ValueError as error:
            raise InputError(
                "An evaluation step's date must hold dates, or text such as 2020-03-31. Leave it out otherwise."
            ) from error
        table["date"] = pa.array(days.dt.date, pa.date32(), from_pandas=True)
    return pa.table(table)
