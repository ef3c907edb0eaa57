"""Self-contained HTML reports: the page, its style, and its tables and charts."""

from lightning_unreliable.report.page import render

__all__ = ["render"]
