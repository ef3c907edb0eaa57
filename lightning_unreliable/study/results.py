"""What a study's folder holds, read back and compared."""

from dataclasses import asdict
from functools import cache, cached_property
from itertools import combinations, product
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.analysis import article_metrics, read_predictions, site_metrics, site_votes
from lightning_unreliable.analysis.predictions import labelled
from lightning_unreliable.analysis.seeds import (
    Estimate,
    mean_accuracy,
    mean_site_accuracy,
    paired_difference,
    paired_site_difference,
    tally,
)
from lightning_unreliable.analysis.training_sites import in_training
from lightning_unreliable.errors import InputError
from lightning_unreliable.results import read_metrics
from lightning_unreliable.splits import read_manifest
from lightning_unreliable.storage import VERSION_KEY, write_parquet
from lightning_unreliable.study.plan import FORMAT_VERSION, PREDICTIONS, Cell, Plan, Record

Level = Literal["article", "site"]
LEVELS: tuple[Level, Level] = ("article", "site")
RESULTS, DIFFERENCES = "results.parquet", "differences.parquet"


class Results:
    """The finished runs of a study.

    A `part` is val, test or seen; or transfer/NAME for another corpus, and transfer/NAME/unseen for that
    corpus without the sites that the run is known to have trained on.
    """

    def __init__(self, plan: Plan | Path | str) -> None:
        self.plan = plan if isinstance(plan, Plan) else Plan.read(Path(plan))
        self.status = {cell: self.plan.status(cell) for cell in self.plan.cells}
        self.fitted = [cell for cell in self.plan.cells if self.plan.fitted(cell)]
        self._tally = cache(self._read_tally)

    @property
    def waiting(self) -> int:
        """How many cells have neither finished nor failed."""
        return sum(status in ("started", "to do") for status in self.status.values())

    @cached_property
    def titles(self) -> pa.Table:
        """The id, site and title of every article of the corpus."""
        path = self.plan.folder / self.plan.corpus["file"]
        try:
            return pq.read_table(path)
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{path} is missing or damaged. Run the study again, which restores it."
            ) from error

    def metric(self, strategy: str, name: str) -> pd.Series:
        """For each seed, a metric that is the same for all models, such as a baseline."""
        runs = self.runs[self.runs["strategy"] == strategy]
        return runs.reindex(columns=["seed", name]).groupby("seed")[name].first().dropna()

    def cells(self, model: str, strategy: str) -> list[Cell]:
        return [cell for cell in self.fitted if (cell.model, cell.strategy) == (model, strategy)]

    def predictions(self, model: str, strategy: str, part: str) -> dict[int, pa.Table]:
        """The labelled predictions of each seed that has some."""
        tables = {cell.seed: self._predictions(cell, part) for cell in self.cells(model, strategy)}
        return {seed: table for seed, table in tables.items() if table is not None and len(table)}

    def tally(self, model: str, strategy: str, part: str, level: Level = "article") -> pd.DataFrame | None:
        return self._tally(model, strategy, part, level)

    def accuracy(self, model: str, strategy: str, part: str, level: Level = "article") -> Estimate | None:
        if (scores := self.tally(model, strategy, part, level)) is None:
            return None
        return mean_accuracy(scores) if level == "article" else mean_site_accuracy(scores)

    def difference(
        self, first: tuple[str, str, str], second: tuple[str, str, str], level: Level = "article"
    ) -> Estimate | None:
        """The accuracy of one (model, strategy, part) less that of another, paired by seed."""
        ours, theirs = self.tally(*first, level), self.tally(*second, level)
        if ours is None or theirs is None:
            return None
        return paired_difference(ours, theirs) if level == "article" else paired_site_difference(ours, theirs)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each cell, finished or not, with its metrics."""
        rows = []
        for cell, status in self.status.items():
            folder = self.plan.run_folder(cell)
            row = {"model": cell.model, "strategy": cell.strategy, "seed": cell.seed, "status": status}
            row |= {"error": self.plan.error(cell) if status == "failed" else None, "folder": cell.path}
            row |= {"seconds": Record.read(folder).seconds, "corpus": self.plan.corpus["name"]}
            rows.append(
                row | (read_metrics(folder) | self._transfer_metrics(cell) if cell in self.fitted else {})
            )
        return pd.DataFrame(rows).astype({"error": "string"})

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each model less the reference under every strategy, and all other pairs under the focus."""
        plan, rows = self.plan, []
        others = [model for model in plan.models if model != plan.reference]
        pairs = [(model, plan.reference, strategy) for model in others for strategy in plan.strategies]
        rivals = [model for model in others if model in plan.learners]
        pairs += [(later, earlier, plan.focus) for earlier, later in combinations(rivals, 2)]
        for (model, reference, strategy), level in product(pairs, LEVELS):
            if found := self.difference(
                (model, strategy, plan.part), (reference, strategy, plan.part), level
            ):
                rows.append((model, reference, strategy, plan.part, level, *asdict(found).values()))
        names = ["model", "reference", "strategy", "part", "level", *Estimate.__annotations__]
        return pd.DataFrame(rows, columns=names)

    def save(self, folder: Path) -> None:
        for name, frame in ((RESULTS, self.runs), (DIFFERENCES, self.differences)):
            table = pa.Table.from_pandas(frame, preserve_index=False)
            write_parquet(folder / name, table.replace_schema_metadata({VERSION_KEY: str(FORMAT_VERSION)}))

    def transfer_marks(self, name: str) -> dict[str, list[bool | None]]:
        """For each site of another corpus, whether each seed trained on it."""
        sites = self.plan.transfer[name]["site_names"]
        seeds = {cell.seed: cell for cell in self.fitted if cell.strategy == self.plan.focus}
        marks = [self.training_sites(cell, name, sites) for cell in seeds.values()]
        return {site: own for site, *own in zip(sites, *marks, strict=True)} if marks else {}

    def training_sites(self, cell: Cell, name: str, sites: list[str]) -> list[bool | None]:
        """Whether the cell trained on each site of another corpus, or None where that cannot be known."""
        manifest = read_manifest(self.plan.run_folder(cell))
        domains = manifest["corpus"]["domains"]
        training = {site: domains.get(site) for site in manifest["parts"]["train"]["sites"]}
        return in_training(sites, self.plan.transfer[name]["domains"], training)

    def _predictions(self, cell: Cell, part: str) -> pa.Table | None:
        kind, name, unseen = [*part.split("/"), "", ""][:3]
        folder = (
            self.plan.transfer_folders(cell).get(name) if kind == "transfer" else self.plan.run_folder(cell)
        )
        if not folder or not (path := folder / ("predict" if name else part) / PREDICTIONS).exists():
            return None
        table = labelled(read_predictions(path))
        if unseen:
            sites = table["site"].unique().drop_null()
            trained = pa.array(self.training_sites(cell, name, sites.to_pylist()), pa.bool_())
            table = table.filter(pc.invert(pc.is_in(table["site"], sites.filter(trained))))
        return table

    def _read_tally(self, model: str, strategy: str, part: str, level: Level) -> pd.DataFrame | None:
        tables = self.predictions(model, strategy, part)
        if level == "site":
            tables = {seed: votes for seed, table in tables.items() if len(votes := site_votes(table))}
        return tally(tables) if tables else None

    def _transfer_metrics(self, cell: Cell) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name, rest in product(self.plan.transfer, ("", "/unseen")):
            if (table := self._predictions(cell, part := f"transfer/{name}{rest}")) is not None:
                own = article_metrics(table) | site_metrics(site_votes(table))
                metrics |= {f"{part}/{key}": value for key, value in own.items()}
        return metrics
