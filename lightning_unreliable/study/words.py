"""The words of the titles that a model gets right, and of those that it gets wrong (Figure 2)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from lightning_unreliable.analysis.metrics import correct
from lightning_unreliable.analysis.predictions import labelled
from lightning_unreliable.probes import count_words
from lightning_unreliable.probes.salience import LEAST_ARTICLES, pmi
from lightning_unreliable.tables import take_rows

OUTCOMES = ("right", "wrong")
SMOOTHING = 10


def outcome_words(predictions: Mapping[int, pa.Table], titles: pa.Table, top: int = 50) -> pd.DataFrame:
    """For each outcome, the words of highest PMI with it: outcome, word, pmi, articles, accuracy and sites.

    `predictions` has a table for each seed, and `titles` the columns id, site and title. An article that
    several seeds scored counts once, with the outcome that most of them had; a tie leaves it out.
    """
    tables = [labelled(table) for table in predictions.values()]
    share = (
        pd.concat([pd.Series(correct(table), table["id"].to_pandas()) for table in tables])
        .groupby(level=0)
        .mean()
    )
    share = share[share != 0.5]
    rows = pc.index_in(pa.array(share.index, pa.string()), titles["id"])
    wrong = share.to_numpy()[rows.is_valid().to_numpy(zero_copy_only=False)] < 0.5
    found = []
    if wrong.any() and not wrong.all():
        articles = take_rows(titles, rows.drop_null().to_numpy())
        counts = count_words(articles.append_column("body", pa.repeat("", len(articles))), "title")
        by_word, sites = counts.matrix.tocsc(), articles["site"].to_pandas()
        common = np.diff(by_word.indptr) >= LEAST_ARTICLES
        common[np.flatnonzero(pc.is_in(counts.vocabulary, pa.array(ENGLISH_STOP_WORDS)))] = False
        for outcome, score in zip(OUTCOMES, pmi(counts, wrong, SMOOTHING).T, strict=True):
            columns = np.flatnonzero(common & (score > 1e-6))
            for column in columns[np.argsort(-score[columns].round(6), kind="stable")[:top]]:
                holders = by_word.indices[by_word.indptr[column] : by_word.indptr[column + 1]]
                word, accuracy = counts.vocabulary[int(column)].as_py(), 1 - wrong[holders].mean()
                found.append((outcome, word, score[column], len(holders), accuracy, sites[holders].nunique()))
    return pd.DataFrame(found, columns=["outcome", "word", "pmi", "articles", "accuracy", "sites"])
