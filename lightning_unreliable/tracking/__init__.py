"""Weights & Biases runs that cannot stop the work they record: no call raises, prompts or waits for ever."""

from lightning_unreliable.tracking.options import WandbOptions, in_sweep, wandb_mode
from lightning_unreliable.tracking.run import Run, as_run_files, bounded, start_run, whereabouts
from lightning_unreliable.tracking.sync import sync_command, upload_hint

__all__ = [
    "Run",
    "WandbOptions",
    "as_run_files",
    "bounded",
    "in_sweep",
    "start_run",
    "sync_command",
    "upload_hint",
    "wandb_mode",
    "whereabouts",
]
