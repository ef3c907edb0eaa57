"""A W&B run that outlasts an outage, and the death of W&B's helper process (wandb-core)."""

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from lightning_unreliable.tracking.options import Mode, WandbOptions, wandb_mode
from lightning_unreliable.tracking.sync import (
    mark_synced,
    mend_logs,
    upload_earlier_stretches,
    upload_hint,
)

log = logging.getLogger(__name__)


CONNECT_SECONDS = 30.0
FINISH_SECONDS = 60.0
HELPER_SECONDS = 30.0
"""For the helper process to do what needs no network."""


class Run:
    """Stands in for a `wandb.Run`, also as the `experiment` of a WandbLogger. `start_run` makes it."""

    def __init__(self, options: WandbOptions, folder: Path, step_metric: str | None, init: dict[str, Any]):
        self.folder = folder
        self.offline = False
        """Whether any of the run has to wait for a sync."""
        self._options, self._step_metric, self._init = options, step_metric, init
        self._stretch: Any = None
        self._open = True

    def __getattr__(self, name: str) -> Any:
        """The rest of `wandb.Run`, such as `id`, `entity`, `project` and `url`."""
        return getattr(object.__getattribute__(self, "_stretch"), name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        self.finish(exit_code=int(kind is not None))

    def log(self, data: Mapping[str, Any], *args: Any, **options: Any) -> None:
        """Add a row of numbers, tables or pictures to the history."""
        self._call(lambda: self._stretch.log(as_run_files(data, self._stretch), *args, **options))

    def summarize(self, values: Mapping[str, Any]) -> None:
        """Set values of the summary, which W&B's tables and sweeps read, without adding to any curve."""
        self._call(lambda: self._stretch.summary.update(dict(values)))

    def finish(self, exit_code: int = 0) -> None:
        """End the run. What the server has not taken within the time limit stays for a sync."""
        if not self._open:
            return
        self._open, stretch = False, self._stretch
        try:
            bounded(partial(stretch.finish, exit_code), stretch.settings.finish_timeout + HELPER_SECONDS)
            if not stretch.offline:
                mark_synced(Path(stretch.settings.sync_file))
        except Exception as error:
            self.offline = True
            if error.args != ("Timed out finishing run.",):  # the helper's own word that the server is away
                _drop_helper()

    def _start(self) -> bool:
        """Start online if that is wanted and works, and otherwise offline. False if W&B is disabled."""
        try:
            mode = bounded(wandb_mode, HELPER_SECONDS)
        except Exception:  # an earlier run's helper process has died
            _drop_helper()
            mode = bounded(wandb_mode, HELPER_SECONDS)
        if mode == "disabled":
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        mend_logs(self.folder)
        if mode == "online" and self._options.mode != "offline":
            earlier = set(self.folder.glob("wandb/run-*/*.wandb"))
            try:
                run_id = self._init.get("id")
                if run_id and not upload_earlier_stretches(self.folder, run_id, _finish_seconds()):
                    raise ConnectionError("its earlier stretches could not be uploaded")
                self._begin("online")
                return True
            except Exception as error:
                log.warning("W&B did not accept the run, so it is logged offline: %s", error)
                for attempt in set(self.folder.glob("wandb/run-*/*.wandb")) - earlier:
                    mark_synced(attempt)
        try:
            self._begin("offline")
        except Exception:  # the helper has died, or still holds the id of the failed attempt
            _drop_helper()
            self._begin("offline")
        return True

    def _begin(self, mode: Mode) -> None:
        import wandb

        settings = wandb.Settings(
            console="off",  # the terminal can show article text
            silent=True,
            symlink=False,  # a copy of the folder would hold the latest stretch twice
            init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", CONNECT_SECONDS)),
            finish_timeout=_finish_seconds(),
            finish_timeout_raises=True,
        )
        start = partial(
            wandb.init,
            mode=mode,
            dir=self.folder.absolute(),  # the helper process keeps the working directory that it started in
            project=self._options.project_name,
            entity=self._options.entity,
            settings=settings,
            reinit="create_new",
            resume="allow",  # offline too: a sync then appends this stretch to the earlier ones
            **self._init,
        )
        self._stretch = bounded(start, settings.init_timeout + HELPER_SECONDS)
        self._init["id"], self.offline = self._stretch.id, mode == "offline"
        atexit.unregister(_end_helper)
        atexit.register(_end_helper)  # the last to be registered runs first
        if self._step_metric:
            bounded(partial(self._stretch.define_metric, "*", self._step_metric), HELPER_SECONDS)

    def _call(self, action: Callable[[], object]) -> None:
        if not self._open:
            return
        try:
            # Asked first, since a dead helper would swallow the row, and a picture can be logged only once.
            try:
                bounded(self._stretch.status, HELPER_SECONDS)
            except Exception:
                log.warning("W&B's helper process has ended, so the rest of this run is logged offline.")
                self._open, self.offline = False, True
                _drop_helper()
                mend_logs(self.folder)
                self._begin("offline")
                self._open = True
            bounded(action, HELPER_SECONDS)
        except Exception as error:
            log.warning("W&B could not log this. The run's own files are not affected: %r", error)


def start_run(options: WandbOptions, folder: Path, step_metric: str | None = None, **init: Any) -> Run | None:
    """Start a run whose files go under `folder`. Return None if W&B is disabled, or cannot even log offline.

    `step_metric` is the x-axis of its curves. `init` goes to `wandb.init`, where an `id` resumes that run.
    """
    if options.mode == "disabled":
        return None
    init |= {name: value for name in ("group", "name") if (value := getattr(options, name))}
    init["config"] = init.get("config", {}) | (options.config or {})
    run = Run(options, folder, step_metric, init)
    try:
        return run if run._start() else None
    except Exception as error:
        log.warning("W&B could not be started, so this run is not logged there: %r", error)
        return None


def whereabouts(run: Run) -> str:
    """One line on where to find a run, or on how to upload it. Ask after the run has finished."""
    return (run.offline and upload_hint(run.folder)) or f"W&B: {run.url}"


def as_run_files(data: Mapping[str, Any], run: Any) -> dict[str, Any]:
    """Store the tables of `data` among the files of a `wandb.Run`, and return it for logging.

    Otherwise W&B makes an artifact of each table. Online, that waits for the server and can raise. Offline, it is
    kept outside the run's folder.
    """
    import wandb

    for name, value in data.items():
        table = getattr(value, "table", None) if isinstance(value, wandb.plot.CustomChart) else value
        if isinstance(table, wandb.Table) and not table.is_bound():
            table.bind_to_run(run, name, "table")
    return dict(data)


def bounded[T](call: Callable[[], T], seconds: float) -> T:
    """The result of `call`, or a TimeoutError after `seconds`, when the call is left to itself."""
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(call())
        except BaseException as error:  # W&B answers a dead helper with SystemExit, among others
            result.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    threading.Thread(target=work, daemon=True).start()
    return result.result(seconds)


def _finish_seconds() -> float:
    return float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_SECONDS))


def _drop_helper() -> None:
    """Forget the helper process, so that the next run starts another and Python does not wait for it at exit."""
    import wandb

    with suppress(Exception):
        bounded(wandb.teardown, 5)
    os.environ.pop("WANDB_SERVICE", None)  # the address of a parent process's helper


def _end_helper() -> None:
    """W&B's own exit handler prints a traceback if the helper is dead. It is left to finish a user's own run."""
    import wandb

    if wandb.run is None:
        with suppress(Exception, SystemExit):
            wandb.teardown()
        # Python runs W&B's handler although W&B has just withdrawn it, and it then fails for having nothing to do.
        report = sys.unraisablehook
        sys.unraisablehook = lambda error: None if "torn down" in str(error.exc_value) else report(error)
