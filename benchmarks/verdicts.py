"""The measurements of docs/predict.md, with robust.yaml on ReCOVery.

python -m benchmarks.verdicts held_out RECOVERY
python -m benchmarks.verdicts foreign CROSSVAL_FOLDER CORPUS [MBFC_CSV]
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.debiasing import ROBUST, frozen_predictions
from lightning_unreliable import read_corpus
from lightning_unreliable.analysis import predictions_table, site_votes
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.models import load_classifier
from lightning_unreliable.runs.calibrating import calibrate_on
from lightning_unreliable.text.sampling import site_samples
from lightning_unreliable.verdicts import Texts, judge
from lightning_unreliable.verdicts.judging import UNLIKE


def outcomes(judged: pd.DataFrame) -> str:
    given = judged.dropna(subset="verdict")
    right = (given["verdict"] == given["label"]).mean()
    reasons = judged["reason"].value_counts().div(len(judged)).round(3).to_dict()
    return (
        f"{len(judged):,}: {len(given) / len(judged):.1%} get a verdict, {right:.1%} of them right; {reasons}"
    )


def held_out(path: str, seeds: int = 5) -> None:
    """Each fold is judged by a calibration that is made, as fit makes it, from the other folds alone."""
    corpus, articles = read_corpus(path), []
    sites: dict[int | None, list[pd.DataFrame]] = {None: [], 20: [], 10: [], 5: []}
    for folds in frozen_predictions(corpus, ROBUST, seeds):
        for split, test, inner in folds:
            calibration = calibrate_on(inner, corpus, split.parts["train"], bodies=True)
            texts = corpus.table.take(split.parts["test"])
            for size, found in sites.items():
                rows = np.concatenate(list(site_samples(texts, size or len(texts)).values()))
                own = Texts.of_table(texts.take(rows))
                judged = judge(test.take(rows), site_votes(test.take(rows)), own, calibration)
                found.append(judged[1].to_pandas().query(f"articles >= {ENOUGH_ARTICLES}"))
                articles += [judged[0].to_pandas()] * (size is None)
    print("articles", outcomes(pd.concat(articles)))
    for size, found in sites.items():
        frame = pd.concat(found)
        vote = (frame["prediction"] == frame["label"]).mean()
        print(f"sites, from {size or 'all'} articles", outcomes(frame), f"vote {vote:.1%}")
    print(
        "wrong:", Counter(pd.concat(sites[None]).dropna(subset="verdict").query("verdict != label")["site"])
    )


def foreign(folder: str, path: str, ratings: str | None) -> None:
    """Only the sites that could get a verdict are scored: the others get none, whatever the model says."""
    model, corpus = load_classifier(folder), read_corpus(path)
    table = corpus.table.drop_columns("label")
    if ratings:
        rated = pd.read_csv(ratings).query("factual_reporting in ('high', 'very high')")["source"]
        high = [site for site in corpus.outlets if corpus.domains.get(site, site) in set(rated)]
        table = table.filter(pa.compute.field("site").isin(high))
    blank = predictions_table(table, np.full((len(table), 2), 0.5), model.network.classes)
    articles, sites = (
        own.to_pandas() for own in judge(blank, site_votes(blank), Texts.of_table(table), model.calibration)
    )
    large = sites.query(f"articles >= {ENOUGH_ARTICLES}")
    print(f"{(articles['reason'] == UNLIKE).mean():.1%} of {len(articles):,} articles are unlike")
    print(
        f"{len(sites):,} sites; of {len(large)} with enough articles, {(large['reason'] == UNLIKE).sum()} are unlike"
    )
    rest = table.to_pandas().merge(large.query("reason != @UNLIKE")["site"])
    if len(rest):
        judged = model.predict_sites(rest["title"], rest["body"], rest["site"])
        print(judged["verdict"].fillna(judged["reason"]).value_counts())
        print(judged.query("verdict == 'unreliable'")[["site", "articles", "calibrated"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["held_out", "foreign"])
    parser.add_argument("paths", nargs="+")
    options = parser.parse_args()
    if options.action == "held_out":
        held_out(*options.paths)
    else:
        foreign(*[*options.paths, None][:3])
