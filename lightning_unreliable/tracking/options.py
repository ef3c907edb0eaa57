"""Where runs are logged: online for a user who is logged in, and otherwise offline."""

import logging
import os
from dataclasses import dataclass
from typing import Literal

log = logging.getLogger(__name__)

Mode = Literal["online", "offline", "disabled"]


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

    @property
    def project_name(self) -> str:
        return self.project or os.environ.get("WANDB_PROJECT", "lightning-unreliable")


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


def in_sweep() -> bool:
    """Whether `wandb agent` started this process. Every run that it then starts is the sweep's one run."""
    return "WANDB_SWEEP_ID" in os.environ
