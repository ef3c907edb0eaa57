"""What a study's folder holds, read back and compared."""

from dataclasses import asdict
from functools import cached_property
from itertools import combinations, product
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lightning_unreliable.analysis import Estimate, TrainingSites, read_predictions, score
from lightning_unreliable.analysis.predictions import labelled
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid import Estimates
from lightning_unreliable.results import PREDICTIONS, read_metrics
from lightning_unreliable.splits import narrow_warning, read_manifest
from lightning_unreliable.storage import VERSION_KEY, write_parquet
from lightning_unreliable.study.plan import FORMAT_VERSION, Record, StoredCell, StudyPlan

LEVELS = {"article": None, "site": "site_accuracy"}
"""The metric of each level. None is the strategy's usual one."""
RESULTS, DIFFERENCES = "results.parquet", "differences.parquet"


class Results(Estimates):
    """The finished runs of a study.

    A `part` is val, test or seen; or transfer/NAME for another corpus, and transfer/NAME/unseen for that
    corpus without the sites that the run is known to have trained on.
    """

    def __init__(self, plan: StudyPlan | Path | str) -> None:
        self.plan = plan = plan if isinstance(plan, StudyPlan) else StudyPlan.read(Path(plan))
        self.status = {cell: plan.status(cell) for cell in plan.cells}
        manifests = {cell: read_manifest(plan.run_folder(cell)) for cell in plan.cells if plan.fitted(cell)}
        refused = {cell.strategy: cell.refusal for cell in plan.cells if cell.refusal}
        super().__init__(plan.cells, manifests, self._predictions, refused)

    @property
    def waiting(self) -> int:
        """How many cells have neither finished nor failed."""
        return sum(status in ("started", "to do") for status in self.status.values())

    @cached_property
    def cautions(self) -> dict[str, str]:
        """Why a strategy's scores say little, as shown by the seed that trains on the fewest articles."""
        largest_first = sorted(self.manifests.values(), key=lambda own: -own["parts"]["train"]["articles"])
        return {own["strategy"]: warning for own in largest_first if (warning := narrow_warning(own))}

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

    @property
    def failures(self) -> dict[StoredCell, str]:
        """The error of each cell that has failed."""
        return {
            cell: self.plan.error(cell) or "" for cell, status in self.status.items() if status == "failed"
        }

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each cell, finished or not, with its metrics."""
        rows, failures = [], self.failures
        for cell, status in self.status.items():
            folder = self.plan.run_folder(cell)
            row = {"model": cell.model, "strategy": cell.strategy, "seed": cell.seed}
            row |= {"fold": None if cell.fold == "all" else cell.fold, "status": status}
            row |= {"error": failures.get(cell), "folder": cell.path}
            row |= {"seconds": Record.read(folder).seconds, "corpus": self.plan.corpus["name"]}
            scored = cell in self.manifests and cell.fold != "all"
            rows.append(row | (read_metrics(folder) | self._transfer_metrics(cell) if scored else {}))
        return pd.DataFrame(rows).astype({"error": "string", "fold": "Int64"})

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each model minus the reference under every strategy, and all other pairs under the focus."""
        plan, rows = self.plan, []
        others = [model for model in plan.models if model != plan.reference]
        pairs = [(model, plan.reference, strategy) for model in others for strategy in plan.strategies]
        rivals = [model for model in others if model in plan.learners]
        pairs += [(later, earlier, plan.focus) for earlier, later in combinations(rivals, 2)]
        for (model, reference, strategy), level in product(pairs, LEVELS):
            if found := self.difference(
                (model, strategy, plan.part), (reference, strategy, plan.part), LEVELS[level]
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
        seeds = {cell.seed: cell for cell in self.manifests if self.plan.transfer_folders(cell)}
        marks = [self._in_training(cell, name, sites) for cell in seeds.values()]
        return {site: own for site, *own in zip(sites, *marks, strict=True)} if marks else {}

    def _in_training(self, cell: StoredCell, name: str, sites: list[str]) -> list[bool | None]:
        corpus, train = self.manifests[cell]["corpus"], self.manifests[cell]["parts"]["train"]
        domains = {site: corpus["domains"].get(site) for site in train["sites"]}
        training = TrainingSites(domains, outlets=corpus.get("outlets", {}))
        return training.contain(sites, self.plan.transfer[name]["domains"])

    def _predictions(self, cell: StoredCell, part: str) -> pa.Table | None:
        kind, name, unseen = [*part.split("/"), "", ""][:3]
        folder = (
            self.plan.transfer_folders(cell).get(name) if kind == "transfer" else self.plan.run_folder(cell)
        )
        if not folder or not (path := folder / ("predict" if name else part) / PREDICTIONS).exists():
            return None
        table = labelled(read_predictions(path))
        if unseen:
            sites = table["site"].unique().drop_null()
            trained = pa.array(self._in_training(cell, name, sites.to_pylist()), pa.bool_())
            table = table.filter(pc.invert(pc.is_in(table["site"], sites.filter(trained))))
        return table

    def _transfer_metrics(self, cell: StoredCell) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name, rest in product(self.plan.transfer, ("", "/unseen")):
            if (table := self._predictions(cell, part := f"transfer/{name}{rest}")) is not None:
                metrics |= {f"{part}/{key}": value for key, value in score(table).metrics.items()}
        return metrics
