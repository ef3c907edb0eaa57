"""Anyone's predictions, scored and compared: the numbers, table and report of `score` and `crossval`."""

from lightning_unreliable.scoring.comparison import Comparison, System
from lightning_unreliable.scoring.options import ScoreOptions
from lightning_unreliable.scoring.page import comparison_report, comparison_text
from lightning_unreliable.scoring.run import score_systems

__all__ = ["Comparison", "ScoreOptions", "System", "comparison_report", "comparison_text", "score_systems"]
