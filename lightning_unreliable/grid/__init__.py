"""Models over strategies, seeds and folds, and what their predictions add up to.

`study`, `crossval` and the audit's probes are all such grids.
"""

from lightning_unreliable.grid.cells import FOLDED, Cell, Draw, draws, group_by_seed
from lightning_unreliable.grid.estimates import Estimates, Size
from lightning_unreliable.grid.in_memory import run_probes

__all__ = ["FOLDED", "Cell", "Draw", "Estimates", "Size", "draws", "group_by_seed", "run_probes"]
