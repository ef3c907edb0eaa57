"""Accuracy by month of publication (Figure 1)."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.analysis.metrics import correct
from lightning_unreliable.analysis.predictions import labelled


def accuracy_by_month(predictions: pa.Table) -> pd.DataFrame:
    """A row for each month that has labelled articles: month (its first day), articles and accuracy.

    A balanced part is not balanced within each month, so there is also each month's majority_baseline.
    """
    dated = labelled(predictions).filter(pc.field("date").is_valid())
    month = dated["date"].to_numpy().astype("datetime64[M]")
    articles = pd.DataFrame({"month": month, "label": dated["label"], "hit": correct(dated)})
    months = articles.groupby("month")["hit"].agg(articles="size", accuracy="mean")
    commonest = articles.groupby(["month", "label"]).size().groupby("month").max()
    return months.assign(majority_baseline=commonest / months["articles"]).reset_index()
