"""Runs the cells that are not done. Any number of processes can share a study's folder."""

import logging
import shutil
import statistics
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import Timeout
from threadpoolctl import threadpool_limits

from lightning_unreliable.analysis import TrainingSites, predictions_table
from lightning_unreliable.errors import InputError
from lightning_unreliable.grid.estimates import usual_metric
from lightning_unreliable.probes import ProbeOptions, Probes
from lightning_unreliable.results import METRICS, PREDICTIONS, read_metrics, write_parts
from lightning_unreliable.splits import read_manifest, save_split
from lightning_unreliable.storage import write_parquet, writing
from lightning_unreliable.study.plan import Record, StoredCell, StudyPlan
from lightning_unreliable.study.prepare import Study
from lightning_unreliable.study.processes import run_command, stop_on_signals
from lightning_unreliable.study.upload import destination, log_run, run_options
from lightning_unreliable.terminal import short_path

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class RunOptions:
    """How the cells are run. None of this changes a result."""

    shard: str = "1/1"
    """I/N runs the I-th of N equal shares of the cells. Start all N with the same options and --out."""
    isolate: bool = False
    """Give each neural cell a process of its own, so that not even a crash stops the others."""
    keep_checkpoints: bool = True
    """Keep each finished cell's best.ckpt, for predict and for corpora that are later added to --transfer."""

    def __post_init__(self) -> None:
        index, _, shards = self.shard.partition("/")
        if not (index.isdecimal() and shards.isdecimal() and 1 <= int(index) <= int(shards)):
            raise InputError(f"--shard must be I/N with I from 1 to N, such as 2/4, not {self.shard}.")
        self._share = slice(int(index) - 1, None, int(shards))

    def cells(self, plan: StudyPlan) -> list[StoredCell]:
        """This shard's cells. They are dealt model by model, so the slow ones are spread evenly."""
        order = list(plan.models)
        own = set(sorted(plan.cells, key=lambda cell: order.index(cell.model))[self._share])
        return [cell for cell in plan.cells if cell in own]


class Runner:
    def __init__(self, study: Study, options: RunOptions) -> None:
        self.study, self.plan, self.options = study, study.plan, options
        self.probes = Probes(study.corpus)
        self.other_probes = {name: Probes(corpus) for name, corpus in study.others.items()}

    def run(self) -> None:
        """Run this shard's unfinished cells. One that fails is recorded, and the others go on."""
        plan, cells, clock = self.plan, self.options.cells(self.plan), Clock()
        finished = [cell for cell in plan.cells if plan.status(cell) == "done"]
        for cell in finished:
            clock.add(cell, Record.read(plan.run_folder(cell)).seconds)
        done = set(finished) & set(cells)
        waiting = [cell for cell in cells if cell not in done and not cell.refusal]
        log.info("%d runs, of which %d are done and %d are to run.", len(cells), len(done), len(waiting))

        for cell in filter(done.__contains__, cells):
            with plan.lock(cell.path):
                self._log(cell, Record.read(plan.run_folder(cell)))
        for index, cell in enumerate(waiting):
            counter, folder = f"[{index + 1}/{len(waiting)}] {cell}", plan.run_folder(cell)
            try:
                with stop_on_signals() as signals, plan.lock(cell.path, timeout=0):
                    if cell.model in self.study.fits:
                        log.info("%s: started; its messages are in %s.log", counter, short_path(folder))
                    record = self._attempt(cell, signals)
            except Timeout:
                log.info("%s: left to the process that is running it", counter)
                continue
            except SystemExit:
                log.warning("%s: stopped. The same command goes on from here.", counter)
                raise
            if record.error:
                log.warning("%s: FAILED. %s", counter, record.error)
                continue
            clock.add(cell, record.seconds)
            metrics = read_metrics(folder) if (folder / METRICS).exists() else {}
            accuracy = metrics.get(f"{plan.part}/{usual_metric([cell.strategy])}")
            score = "done" if accuracy is None else f"{accuracy:.1%} on {plan.part}"
            log.info(
                "%s: %s in %s%s", counter, score, duration(record.seconds), clock.left(waiting[index + 1 :])
            )

    def _attempt(self, cell: StoredCell, signals: list[int]) -> Record:
        folder, start = self.plan.run_folder(cell), time.monotonic()
        record = Record.read(folder)
        record.fitted, record.error = self.plan.fitted(cell), None
        if self.plan.status(cell) == "done":  # by another process, since this one looked
            return record
        try:
            (self._neural if cell.model in self.study.fits else self._probe)(cell, folder, record)
            self._log(cell, record)
        except InputError as error:
            record.error = str(error)
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            record.error = f"{type(error).__name__}: {reason} See {short_path(folder)}.log."
            with writing(folder), folder.with_suffix(".log").open("a", encoding="utf-8") as file:
                traceback.print_exc(file=file)
        if signals:  # then that is the cause of any error, and the cell has not failed
            raise SystemExit(128 + signals[0])
        record.seconds += time.monotonic() - start
        record.write(folder)
        return record

    def _log(self, cell: StoredCell, record: Record) -> None:
        """Send a cell's scores to W&B, unless that project and group have them. Folds are sent pooled, later."""
        folder, there = self.plan.run_folder(cell), destination(self.plan)
        if cell.fold is not None or there in record.logged:
            return
        if log_run(self.plan, cell, cell.digest, folder, read_metrics(folder)):
            record.logged.append(there)
            record.write(folder)

    def _probe(self, cell: StoredCell, folder: Path, record: Record) -> None:
        """Leaves the same files and metrics as `fit`."""
        split, corpus, model = self.study.split(cell), self.study.corpus, self.plan.models[cell.model]
        with threadpool_limits(1):  # threads slow the short vector operations down
            scorer = (
                self.probes.fit_logistic(split, ProbeOptions(**model["options"]))
                if model["kind"] == "logistic"
                else lambda _, rows: self.probes.majority(split)(rows)
            )
        if not record.fitted:
            clear(folder)
            save_split(split, corpus, folder)
            parts = self.probes.predict_parts(partial(scorer, self.probes), split)
            write_parts(folder, parts, TrainingSites.of_split(corpus, split))
            record.fitted, record.logged = True, []
        for name, target in self.plan.missing_transfers(cell).items():
            other, classes = self.other_probes[name], pa.array(split.manifest["classes"])
            articles = other.corpus.table.select(["id", "site", "date", "label"])
            # As in `predict`, a label that is none of the model's classes is null.
            articles = articles.set_column(3, "label", classes.take(pc.index_in(articles["label"], classes)))
            probabilities = scorer(other, np.arange(len(articles)))
            predictions = predictions_table(
                articles, probabilities, classes.to_pylist(), other.corpus.outlets
            )
            write_parquet(target / "predict" / PREDICTIONS, predictions)

    def _neural(self, cell: StoredCell, folder: Path, record: Record) -> None:
        from lightning_unreliable.checkpoints import BEST, FOLDER, LAST

        study, fit = self.study, self.study.fits[cell.model]
        best, last = folder / FOLDER / BEST, folder / FOLDER / LAST
        run = partial(
            run_command, log=folder.with_suffix(".log"), apart=self.options.isolate or fit.starts_processes
        )
        # The model of all articles is fitted for its weights alone.
        keeps_weights = self.options.keep_checkpoints or cell.fold == "all"
        if not record.fitted or (self.plan.missing_transfers(cell) and not _readable(best)):
            record.fitted = False
            if not (_readable(last) and (not best.exists() or _readable(best))):
                clear(folder)
            record.write(folder)
            wandb = asdict(run_options(self.plan, cell, cell.digest))
            run("fit", fit.for_cell(cell, study.options.data, wandb, folder), calibrate=keeps_weights)
            if read_manifest(folder)["digest"] != study.split(cell).digest:
                clear(folder)
                raise InputError("The corpus changed while it was in use. Run the same command again.")
            if not self.plan.has_results(cell):
                raise InputError(
                    f"{fit.kind} gave no predictions. Its test_step must return a dict with logits and id."
                )
            record.fitted, record.logged = True, [destination(self.plan)] * (folder / "wandb").exists()
            record.write(folder)
        last.unlink(missing_ok=True)
        for name, target in self.plan.missing_transfers(cell).items():
            clear(target)
            run("predict", fit.for_transfer(study.options.transfer[name], best, target))
        if not keeps_weights:
            best.unlink(missing_ok=True)


class Clock:
    """Estimates the time left from the cells of each model that have finished."""

    def __init__(self) -> None:
        self._seconds: dict[str, list[float]] = defaultdict(list)

    def add(self, cell: StoredCell, seconds: float) -> None:
        self._seconds[cell.model].append(seconds)

    def left(self, cells: Sequence[StoredCell]) -> str:
        # A model's first cell also fills the caches, which can take a hundred times as long as the others.
        usual = {model: statistics.mean(own[1:]) for model, own in self._seconds.items() if own[1:]}
        rough = "about" if all(cell.model in usual for cell in cells) else "at least"
        seconds = sum(usual.get(cell.model, 0) for cell in cells)
        return f"; {rough} {duration(seconds)} left" if seconds >= 1 else ""


def duration(seconds: float) -> str:
    """Hours, minutes and seconds.

    >>> duration(4000.2)
    '1:06:40'
    """
    return str(timedelta(seconds=round(seconds)))


def clear(folder: Path) -> None:
    """Remove what is left of an attempt that cannot go on."""
    with writing(folder):
        if folder.exists():
            shutil.rmtree(folder)


def _readable(checkpoint: Path) -> bool:
    from lightning_unreliable.checkpoints import read_checkpoint

    try:
        return bool(read_checkpoint(checkpoint))
    except InputError:
        return False
