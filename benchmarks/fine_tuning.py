"""Ways to fine-tune, compared under cross-validation. It needs a GPU to finish in minutes.

python -m benchmarks.fine_tuning CORPUS WAY [WAY ...] [--seeds 0 1 2 --encoder NAME --out FILE]

A way is the paper's recipe for `titles` or `pairs`, with any of +float32 and +head. With +head, training starts
from a linear head that was fitted on the frozen encoder. Each model is scored with its last weights, with those
in the other precision, and with the mean of its weights after the first epoch. The first way is the reference.
On a device without bf16, its products are emulated.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from scipy.special import softmax
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_swa_multi_avg_fn
from transformers.optimization import get_linear_schedule_with_warmup

from benchmarks.debiasing import folds
from benchmarks.peers import device
from benchmarks.precision import products_in_bf16
from lightning_unreliable import read_corpus
from lightning_unreliable.analysis import difference_over_seeds, over_seeds, predictions_table, score
from lightning_unreliable.analysis.predictions import site_codes
from lightning_unreliable.datamodules import ArticleTokenizer
from lightning_unreliable.datamodules.batches import training_steps
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.debias import DebiasOptions, training_weights
from lightning_unreliable.models import PairClassifier, TitleClassifier
from lightning_unreliable.models.encoder import Encoder, moved
from lightning_unreliable.models.linear_head import fit_head
from lightning_unreliable.models.stepping import clip_gradient_norm, keep_freed_memory
from lightning_unreliable.report.tables import value
from lightning_unreliable.runs.commands import quieten_libraries
from lightning_unreliable.storage import write_parquet
from lightning_unreliable.terminal import aligned

EPOCHS = 3


class Model(torch.nn.Module):
    def __init__(self, encoder, tokens):
        super().__init__()
        self.encoder, self.take, self.head = encoder, lambda rows: moved(tokens.take(rows), device()), None

    def forward(self, rows, bf16):
        with torch.autocast(device().type, torch.bfloat16, enabled=bf16):
            logits, vectors = self.encoder(self.take(rows))
        return self.head(vectors) if self.head else logits.float(), vectors

    @torch.no_grad()
    def outputs(self, rows, bf16):
        batches = [self.eval()(batch, bf16) for batch in np.split(rows, range(32, len(rows), 32))]
        return [torch.cat(pieces).cpu().numpy() for pieces in zip(*batches, strict=True)]


def fold_logits(corpus, split, way, name, seed):
    """Train on one fold. Returns the test articles' logits for each way of scoring."""
    pair, bf16, train = "pairs" in way, "float32" not in way, split.parts["train"]
    recipe = PairClassifier if pair else TitleClassifier
    torch.manual_seed(seed)
    tokens = CorpusTokens(corpus, ArticleTokenizer.from_pretrained(name, recipe.max_length, pair))
    model = Model(Encoder.from_pretrained(name, corpus.classes, pair), tokens).to(device())
    labels, weights = np.searchsorted(corpus.classes, split.labels.astype(str)), np.zeros(len(corpus))
    weights[train] = training_weights(corpus, split, DebiasOptions())
    if "head" in way:
        vectors, sites = model.outputs(train, bf16)[1], site_codes(corpus.table["site"])[1]
        head = fit_head(vectors, labels[train], sites[train], weights[train], None, None)
        model.head = torch.nn.Linear(*head.weight.shape, device=device())
        model.head.load_state_dict({"weight": torch.tensor(head.weight.T), "bias": torch.tensor(head.bias)})

    epochs = [training_steps(train, 8 if pair else 32, 1, [seed, epoch]) for epoch in range(EPOCHS)]
    steps = [step for epoch in epochs for step in epoch]
    groups = [
        {"params": [each for each in model.parameters() if (each.ndim > 1) == decays], "weight_decay": rate}
        for decays, rate in ((True, recipe.weight_decay), (False, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, round(recipe.warmup * len(steps)), len(steps))
    targets, factors = (torch.tensor(values, device=device()) for values in (labels, weights))
    averaged = AveragedModel(model.train(), multi_avg_fn=get_swa_multi_avg_fn())
    for number, rows in enumerate(steps):
        losses = functional.cross_entropy(model(rows, bf16)[0], targets[rows], reduction="none")
        (losses * factors[rows]).mean().backward()
        if not pair:
            clip_gradient_norm(optimizer, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if number >= len(epochs[0]) and number % 10 == 0:
            averaged.update_parameters(model)
    scorers = {
        "": (model, bf16),
        ", other precision": (model, not bf16),
        ", averaged": (averaged.module, bf16),
    }
    return {way + how: own.outputs(split.parts["test"], mixed)[0] for how, (own, mixed) in scorers.items()}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus")
    parser.add_argument("ways", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    parser.add_argument("--out", type=Path, help="a Parquet file for the predictions")
    options = parser.parse_args()
    quieten_libraries()
    keep_freed_memory(device().type == "cpu")
    corpus, tables = read_corpus(options.corpus), defaultdict(lambda: defaultdict(list))
    for seed in options.seeds:
        for split in folds(corpus, seed):
            articles = split.table(corpus, "test", ["id", "site", "label"])
            for way in options.ways:
                with products_in_bf16(device()):
                    found = fold_logits(corpus, split, way, options.encoder, seed)
                for name, logits in found.items():
                    table = predictions_table(articles, softmax(logits, 1), corpus.classes, corpus.outlets)
                    tables[name][seed].append(table)
    pooled = {name: {seed: pa.concat_tables(own) for seed, own in tables[name].items()} for name in tables}
    if options.out:
        rows = [
            table.append_column("way", pa.repeat(name, len(table))).append_column(
                "seed", pa.repeat(seed, len(table))
            )
            for name, own in pooled.items()
            for seed, table in own.items()
        ]
        write_parquet(options.out, pa.concat_tables(rows))
    print(summary(pooled))


def summary(pooled):
    tallies = {
        name: {seed: score(table, intervals=False).tally for seed, table in own.items()}
        for name, own in pooled.items()
    }
    first = next(iter(tallies))
    rows = [["way", "balanced accuracy", "site vote", f"minus {first}", "agrees with the way's last weights"]]
    for name, own in tallies.items():
        scores = [str(value(over_seeds(own, metric))) for metric in ("balanced_accuracy", "site_accuracy")]
        gain = value(difference_over_seeds(own, tallies[first], "balanced_accuracy"), difference=True)
        left, right = (
            pa.concat_tables(pooled[each].values())["prediction"] for each in (name, name.split(",")[0])
        )
        rows.append([name, *scores, str(gain), f"{np.mean(left.to_numpy() == right.to_numpy()):.2%}"])
    return aligned(rows)


if __name__ == "__main__":
    main()
