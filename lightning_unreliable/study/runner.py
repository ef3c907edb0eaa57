"""Runs the cells that are not done. Any number of processes can share a study's folder."""

import logging
import shutil
import statistics
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from lightning_unreliable.errors import InputError
from lightning_unreliable.probes import Probes
from lightning_unreliable.results import read_metrics
from lightning_unreliable.splits import read_manifest
from lightning_unreliable.storage import writing
from lightning_unreliable.study.fits import Commands, fit_args, predict_args, starts_processes
from lightning_unreliable.study.plan import Cell, Plan, Record
from lightning_unreliable.study.planning import Study
from lightning_unreliable.study.probe import fit_probe, score_corpus, score_split
from lightning_unreliable.tracking import WandbOptions, start_run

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

    def cells(self, plan: Plan) -> list[Cell]:
        """This shard's cells. They are dealt model by model, so the slow ones are spread evenly."""
        order = list(plan.models)
        own = set(sorted(plan.cells, key=lambda cell: order.index(cell.model))[self._share])
        return [cell for cell in plan.cells if cell in own]


def lock(plan: Plan, name: str, timeout: float = -1) -> FileLock:
    """The system frees it when its process ends, however that happens."""
    with writing(path := plan.folder / ".locks" / name):
        return FileLock(path, timeout=timeout)


class Runner:
    def __init__(self, study: Study, options: RunOptions, commands: Commands) -> None:
        self.study, self.plan, self.options, self.commands = study, study.plan, options, commands
        self.probes = Probes(study.corpus)
        self.other_probes = {name: Probes(corpus) for name, corpus in study.others.items()}

    def run(self) -> list[Cell]:
        """Run this shard's unfinished cells, and return those that failed."""
        plan, cells = self.plan, self.options.cells(self.plan)
        finished = {cell for cell in plan.cells if plan.status(cell) == "done"}
        waiting = [cell for cell in cells if cell not in finished and not cell.refusal]
        failed = [cell for cell in cells if cell.refusal]
        clock = Clock()
        for cell in finished:
            clock.add(cell, Record.read(plan.run_folder(cell)).seconds)
        log.info(
            "%d cells, of which %d are done and %d are to run.",
            len(cells),
            len(finished & {*cells}),
            len(waiting),
        )

        for index, cell in enumerate(waiting):
            counter = f"[{index + 1}/{len(waiting)}] {cell}"
            try:
                with lock(plan, cell.path.replace("/", "."), timeout=0):
                    if cell.model in self.study.fits:
                        log.info("%s: started", counter)
                    record = self._attempt(cell)
            except Timeout:
                log.info("%s: left to the process that is running it", counter)
                continue
            except (KeyboardInterrupt, SystemExit):
                log.warning("%s: stopped. The same command goes on from here.", counter)
                raise
            if record.error:
                failed.append(cell)
                log.warning("%s: FAILED. %s", counter, record.error)
                continue
            clock.add(cell, record.seconds)
            accuracy = read_metrics(plan.run_folder(cell)).get(f"{plan.part}/accuracy")
            score = "done" if accuracy is None else f"{accuracy:.1%} on {plan.part}"
            log.info(
                "%s: %s in %s%s", counter, score, duration(record.seconds), clock.left(waiting[index + 1 :])
            )
        return failed

    def _attempt(self, cell: Cell) -> Record:
        folder, start = self.plan.run_folder(cell), time.monotonic()
        record = Record.read(folder)
        record.fitted, record.error = self.plan.fitted(cell), None
        if self.plan.status(cell) == "done":  # by another process, since this one looked
            return record
        try:
            (self._neural if cell.model in self.study.fits else self._probe)(cell, folder, record)
        except InputError as error:
            record.error = str(error)
        except Exception as error:
            record.error = (
                f"{type(error).__name__}: {' '.join(str(error).split())[:300]} See {cell.path}.log."
            )
            with writing(folder), folder.with_suffix(".log").open("a", encoding="utf-8") as file:
                traceback.print_exc(file=file)
        record.seconds += time.monotonic() - start
        record.write(folder)
        return record

    def _probe(self, cell: Cell, folder: Path, record: Record) -> None:
        split = self.study.split(cell.strategy, cell.seed)
        with threadpool_limits(1):  # threads slow the short vector operations down
            model = fit_probe(self.study.options.chosen[cell.model], self.probes, split)
        if not record.fitted:
            _clear(folder)
            metrics = score_split(model, self.probes, split, folder)
            corpus = self.plan.corpus
            config = {"corpus": corpus["name"], "synthetic": corpus["synthetic"], "strategy": cell.strategy}
            config |= {"seed": cell.seed, "options": self.plan.models[cell.model]["options"]}
            if run := start_run(self._wandb(cell), folder, job_type="fit", config=config):
                with run:
                    run.log(metrics)
            record.fitted = True
        for name, target in self.plan.missing_transfers(cell).items():
            score_corpus(model, self.other_probes[name], split.manifest["classes"], target)

    def _neural(self, cell: Cell, folder: Path, record: Record) -> None:
        from lightning_unreliable.checkpoints import BEST, FOLDER, LAST

        study, config = self.study, self.study.fits[cell.model]
        best, last = folder / FOLDER / BEST, folder / FOLDER / LAST
        output = folder.with_suffix(".log")
        apart = self.options.isolate or starts_processes(config)
        if not record.fitted or (self.plan.missing_transfers(cell) and not _readable(best)):
            record.fitted = False
            if not (_readable(last) and (not best.exists() or _readable(best))):
                _clear(folder)
            record.write(folder)
            args = fit_args(config, study.options.data, cell.strategy, cell.seed, asdict(self._wandb(cell)))
            self.commands.run("fit", [*args, f"--run_dir={folder}"], output, apart)
            if read_manifest(folder)["digest"] != study.split(cell.strategy, cell.seed).digest:
                _clear(folder)
                raise InputError("The corpus changed while the study ran. Start the study again.")
            record.fitted = True
            record.write(folder)
        last.unlink(missing_ok=True)
        for name, target in self.plan.missing_transfers(cell).items():
            _clear(target)
            args = predict_args(config, study.options.transfer[name])
            self.commands.run("predict", [*args, f"--ckpt_path={best}", f"--run_dir={target}"], output, apart)
        if not self.options.keep_checkpoints:
            best.unlink(missing_ok=True)

    def _wandb(self, cell: Cell) -> WandbOptions:
        name = f"{cell.model}-{cell.strategy}-seed{cell.seed}"
        config: dict[str, str | int] = {"model": cell.model, "cell": cell.digest}
        return replace(WandbOptions(**self.plan.wandb), group=self.plan.group, name=name, config=config)


class Clock:
    """Estimates the time left from the cells of each model that have finished."""

    def __init__(self) -> None:
        self._seconds: dict[str, list[float]] = defaultdict(list)

    def add(self, cell: Cell, seconds: float) -> None:
        self._seconds[cell.model].append(seconds)

    def left(self, cells: Sequence[Cell]) -> str:
        # A model's first cell also fills the caches, which can take a hundred times as long as the others.
        usual = {model: statistics.mean(own[1:]) for model, own in self._seconds.items() if own[1:]}
        rough = "about" if all(cell.model in usual for cell in cells) else "at least"
        return f"; {rough} {duration(sum(usual.get(cell.model, 0) for cell in cells))} left" if cells else ""


def duration(seconds: float) -> str:
    """Hours, minutes and seconds.

    >>> duration(4000.2)
    '1:06:40'
    """
    return str(timedelta(seconds=round(seconds)))


def _clear(folder: Path) -> None:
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
