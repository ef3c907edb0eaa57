"""The measurements of docs/debiasing.md: what each option of the frozen model adds, under cross-validation.

python -m benchmarks.debiasing CORPUS --recipes robust no_tfidf baseline --seeds 5 [--data.per_site 20]

It fits the product's head on the product's folds, so it gives crossval's numbers, without a Trainer for each fold.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
import yaml
from scipy.special import softmax

from benchmarks.precision import products_in_bf16
from lightning_unreliable import read_corpus
from lightning_unreliable.analysis import difference_over_seeds, over_seeds, predictions_table, score
from lightning_unreliable.analysis.predictions import site_codes
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.corpus.outlets import outlet_column
from lightning_unreliable.datamodules import ArticleTokenizer
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.debias import DebiasOptions, training_weights
from lightning_unreliable.models.frozen_encoder import FrozenEncoder
from lightning_unreliable.models.kernels import native_bf16
from lightning_unreliable.models.linear_head import fit_head, hashed_counts
from lightning_unreliable.parsing import CONFIGS
from lightning_unreliable.probes import TUNED, Probes
from lightning_unreliable.probes.tfidf import tfidf
from lightning_unreliable.report.tables import value
from lightning_unreliable.runs.precision import device_type
from lightning_unreliable.splits import Split, SplitOptions, split_corpus
from lightning_unreliable.terminal import aligned
from lightning_unreliable.text.junk import is_junk


def shipped(config: str) -> dict[str, Any]:
    defaults = {"encoder": "FacebookAI/roberta-base", "layer": -1, "tfidf": False, "site_balance": 0}
    return defaults | yaml.safe_load((CONFIGS / config).read_text())["model"]["init_args"]


ROBUST, ACCURATE = shipped("robust.yaml"), shipped("accurate.yaml")
SMALL = ROBUST | {"encoder": "sentence-transformers/all-MiniLM-L6-v2"}
RECIPES: dict[str, Any] = {
    "robust": ROBUST,
    "baseline": None,
    "float32": ROBUST | {"bf16": False},
    "bf16": ROBUST | {"bf16": True},
    "frozen": shipped("frozen.yaml"),
    "no_tfidf": ROBUST | {"tfidf": False},
    "no_site_balance": ROBUST | {"site_balance": 0},
    "fixed_c": ROBUST | {"c": 0.01},
    "last_layer": ROBUST | {"layer": -1},
    "mean_only": ROBUST | {"pooling": "mean"},
    "giveaway_ngrams": ROBUST | {"giveaway_ngrams": 10},
    "no_junk": ROBUST | {"no_junk": True},
    "small": SMALL,
    "small_no_tfidf": SMALL | {"tfidf": False},
    "accurate": ACCURATE,
    **{f"accurate_layer_{layer}": ACCURATE | {"layer": layer} for layer in (8, 12, 16)},
    "accurate_two_layers": ACCURATE | {"layer": [12, 20]},
    "accurate_no_tfidf": ACCURATE | {"tfidf": False},
    "accurate_equal_sites": ACCURATE | {"site_balance": 1},
}
METRICS = "balanced_accuracy", "site_accuracy"


@cache
def folds(corpus: Corpus, seed: int) -> list[Split]:
    return [
        split_corpus(corpus, "site_fold", seed, SplitOptions(fold=fold, val_share=0)) for fold in range(5)
    ]


@cache
def tokens(corpus: Corpus, encoder: str, max_length: int) -> CorpusTokens:
    return CorpusTokens(corpus, ArticleTokenizer.from_pretrained(encoder, max_length, pair=True))


def frozen_predictions(
    corpus: Corpus, recipe: dict[str, Any], seeds: int
) -> Iterator[list[tuple[Split, pa.Table, pa.Table]]]:
    """For each seed and fold: the split, the test predictions, and the held-out ones of the training articles."""
    encoder = FrozenEncoder(recipe["encoder"], np.atleast_1d(recipe["pooling"]).tolist(), recipe["layer"])
    own = tokens(corpus, recipe["encoder"], recipe["max_length"])
    device = torch.device(device_type("auto"))
    bf16 = recipe.get("bf16", native_bf16(device))
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16), products_in_bf16(device):
        (vectors,) = encoder.embed_blocks(own, [np.arange(len(corpus))], 32, device)
    counts = hashed_counts(corpus.table, "pair")
    outlets = site_codes(outlet_column(corpus.table["site"], corpus.outlets))[1]
    options = DebiasOptions(
        site_balance=recipe["site_balance"], giveaway_ngrams=recipe.get("giveaway_ngrams", 0)
    )

    def table(rows: np.ndarray, logits: Any) -> pa.Table:
        articles = corpus.table.select(["id", "site", "label"]).take(rows)
        return predictions_table(articles, softmax(logits, axis=1), corpus.classes, corpus.outlets)

    def fit(split: Split) -> tuple[Split, pa.Table, pa.Table]:
        train, test, weights = (
            split.parts["train"],
            split.parts["test"],
            training_weights(corpus, split, options),
        )
        if recipe.get("no_junk"):
            kept = ~is_junk(corpus)[train]
            train, weights = train[kept], weights[kept]
        labels = np.searchsorted(corpus.classes, split.labels[train].astype(str))
        words = counts[train] if recipe["tfidf"] else None
        head = fit_head(vectors[train], labels, outlets[train], weights, words, recipe["c"])
        logits = vectors[test] @ head.weight + tfidf(counts[test], head.idf) @ head.word_weight + head.bias
        return split, table(test, logits), table(train, head.held_out)

    for seed in range(seeds):
        yield list(map(fit, folds(corpus, seed)))


def pooled_predictions(corpus: Corpus, name: str, seeds: int) -> list[pa.Table]:
    if RECIPES[name]:
        by_seed = frozen_predictions(corpus, RECIPES[name], seeds)
        return [pa.concat_tables(test for _, test, _ in own) for own in by_seed]
    probes = Probes(corpus)
    return [
        pa.concat_tables(
            probes.predict(probes.logistic(split, "pair", **TUNED), split, "test")
            for split in folds(corpus, seed)
        )
        for seed in range(seeds)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument(
        "--recipes", nargs="+", choices=RECIPES, default=list(RECIPES), help="The first is the reference."
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--data.per_site", dest="per_site", type=int)
    options = parser.parse_args()
    corpus, tallies, predicted = read_corpus(options.corpus, per_site=options.per_site), {}, {}
    rows = [["recipe", *METRICS, f"minus {options.recipes[0]}", "same predictions"]]
    for name in options.recipes:
        tables = pooled_predictions(corpus, name, options.seeds)
        tallies[name] = {seed: score(table, intervals=False).tally for seed, table in enumerate(tables)}
        gain = difference_over_seeds(tallies[name], tallies[options.recipes[0]], METRICS[0])
        scores = [value(over_seeds(tallies[name], metric)) for metric in METRICS]
        predicted[name] = pa.concat_tables(tables)["prediction"].to_numpy()
        same = np.mean(predicted[name] == predicted[options.recipes[0]])
        rows.append([name, *map(str, scores), str(value(gain, difference=True)), f"{same:.2%}"])
        if name == options.recipes[0]:
            articles = pa.concat_tables(tables).to_pandas()
            wrong = articles[articles["label"] != articles["prediction"]]
            errors = wrong.assign(
                junk=wrong["id"].isin(corpus.table["id"].filter(is_junk(corpus)).to_pylist())
            )
            print(
                f"Errors of {name} for each seed, of which {errors['junk'].mean():.0%} are on scraper junk:"
            )
            by_site = errors[["site", "label"]].value_counts().to_frame("errors") / options.seeds
            by_site["articles"] = articles[["site", "label"]].value_counts() // options.seeds
            print(by_site.head(10), f"{len(errors) / options.seeds} in all", sep="\n")
            print(pd.crosstab(articles["label"], articles["prediction"], normalize="index").round(2))
    print(aligned(rows))


if __name__ == "__main__":
    main()
