"""Weights & Biases runs: online for a user who is logged in, otherwise offline, and never with a prompt."""

import logging
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import wandb

from lightning_unreliable.terminal import short_path

log = logging.getLogger(__name__)

Mode = Literal["online", "offline", "disabled"]

CONNECT_SECONDS = 30.0
FINISH_SECONDS = 300.0


@dataclass(kw_only=True)
class WandbOptions:
    """Where a run is logged."""

    mode: Mode | None = None
    """Unless set here or in WANDB_MODE: online if you are logged in, else offline."""
    project: str | None = None
    """The project. Unless set here or in WANDB_PROJECT: lightning-unreliable."""
    entity: str | None = None
    """The team or user that owns the project."""
    group: str | None = None
    """The group. Unless set, runs that differ only in their seed share one."""
    name: str | None = None
    """The run's name. Unless set, that of its folder."""
    config: dict[str, str | int] | None = None
    """Added to the run's config, as in '{experiment: baseline}'."""
    upload_text: bool = False
    """Put headlines in the logged tables. Without this, no article text leaves the machine."""


def wandb_mode() -> Mode:
    """The mode that the user's W&B settings and stored key call for. It makes no request."""
    # W&B's helper process reports its errors to a server even for an offline run, unless this is set.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    configured = wandb.setup().settings.mode
    if configured in ("offline", "dryrun", "disabled"):
        return "disabled" if configured == "disabled" else "offline"
    try:
        return "online" if wandb.login(prompt=False, verify=False) else "offline"
    except wandb.errors.Error as error:
        log.warning("Your W&B key cannot be used, so this run is logged offline: %s", error)
        return "offline"


def start_run(options: WandbOptions, folder: Path, **init: Any) -> "wandb.Run | None":
    """Start a run whose files go under `folder`, or return None if W&B is disabled.

    `init` goes to `wandb.init`. If the server does not answer or refuses, the run is logged offline.
    """
    if options.mode == "disabled":
        return None
    usual = wandb_mode()
    mode = "offline" if options.mode == "offline" else usual
    if mode == "disabled":
        return None
    import wandb

    init |= {name: value for name in ("group", "name") if (value := getattr(options, name))}
    init["config"] = init.get("config", {}) | (options.config or {})

    def start(mode: Mode) -> wandb.Run:
        settings = wandb.Settings(
            console="off",  # the terminal can show article text
            silent=True,
            init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", CONNECT_SECONDS)),
            finish_timeout=FINISH_SECONDS,
        )
        return wandb.init(
            mode=mode,
            dir=folder.absolute(),  # the helper process keeps the working directory that it started in
            project=options.project or os.environ.get("WANDB_PROJECT", "lightning-unreliable"),
            entity=options.entity,
            settings=settings,
            reinit="create_new",
            resume="allow" if mode == "online" else None,
            **init,
        )

    if mode == "online":
        try:
            return start("online")
        except wandb.errors.Error as error:
            log.warning("W&B did not accept the run, so it is logged offline: %s", error)
    return start("offline")


def sync_hint(run: "wandb.Run") -> str | None:
    """One line on how to upload an offline run."""
    if not run.offline:
        return None
    folder = short_path(Path(run.dir).parent)
    return f"W&B logged offline. To upload: wandb login && wandb sync {shlex.quote(folder)}"


def whereabouts(run: "wandb.Run") -> str:
    """One line on where to find a run."""
    return sync_hint(run) or f"W&B: {run.url}"
