"""Anyone's predictions, scored and compared: the numbers, table and report of `score` and `crossval`."""

from lightning_unreliable.scoring.comparison import Comparison, System
from lightning_unreliable.scoring.page import comparison_report, comparison_text

__all__ = ["Comparison", "System", "comparison_report", "comparison_text"]
