"""Time training, scoring and tokenising beside the Hugging Face way of doing each, on a real corpus.

python benchmarks/models.py titles|pairs|predict|tokenise|commands PATH [--articles N --rounds 2]

The contenders take turns, each in a new process, on the same articles and in float32.
"""

import argparse
import gc
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytorch_lightning as pl
import transformers
from datasets import Dataset, disable_progress_bars
from peers import ENCODER, hf_trainer

from lightning_unreliable import read_corpus
from lightning_unreliable.datamodules import ArticleTokenizer, GivenSplitDataModule, PredictDataModule
from lightning_unreliable.datamodules.token_cache import CorpusTokens
from lightning_unreliable.models import PairClassifier, TitleClassifier
from lightning_unreliable.runs.commands import quieten_libraries
from lightning_unreliable.terminal import aligned

QUIET = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def _data(articles, batch_size):
    """All the articles as the training part, and a few of them again as val and test."""
    few = pa.concat_tables(
        articles.filter(pa.compute.field("label") == label)[:1] for label in articles["label"].unique()
    )
    parts = {"train": articles, "val": few, "test": few}
    table = pa.concat_tables(rows.append_column("part", [[part] * len(rows)]) for part, rows in parts.items())
    return GivenSplitDataModule(table.drop_columns("id"), batch_size=batch_size)


def _lightning_trainer(**options):
    return pl.Trainer(accelerator="cpu", max_epochs=1, limit_val_batches=0, **QUIET, **options)


class _Epoch(pl.Callback):
    def on_train_start(self, *args):
        self.start = time.perf_counter()

    def on_train_end(self, *args):
        self.seconds = time.perf_counter() - self.start


def train(articles, pair):
    model, data = (PairClassifier if pair else TitleClassifier)(), _data(articles, 8 if pair else 32)
    clip, epoch = None if pair else 1.0, _Epoch()
    _lightning_trainer(max_steps=1, gradient_clip_val=clip).fit(model, datamodule=data)  # warms up
    model.trainer = data.trainer = None
    gc.collect()  # frees that optimizer
    _lightning_trainer(callbacks=[epoch], gradient_clip_val=clip).fit(model, datamodule=data)
    return epoch.seconds


def train_with_trainer(articles, pair, **how):
    with tempfile.TemporaryDirectory() as folder:
        trainer = hf_trainer(
            {"train": Dataset(articles)}, folder, pair, max_steps=1, save_strategy="no", **how
        )
        trainer.train()  # warms up
        trainer.args.max_steps, trainer.args.num_train_epochs = -1, 1
        return trainer.train().metrics["train_runtime"]


def predict(articles):
    model, trainer = TitleClassifier(), _lightning_trainer()
    trainer.test(model, datamodule=_data(articles[:32], 32), verbose=False)  # loads and warms up
    start = time.perf_counter()
    trainer.predict(model, datamodule=PredictDataModule(articles.select(["id", "title", "site"])))
    return time.perf_counter() - start


def predict_with_pipeline(articles):
    pipeline, titles = (
        transformers.pipeline("text-classification", ENCODER, device="cpu"),
        articles["title"].to_pylist(),
    )
    pipeline(titles[:32], batch_size=32)
    start = time.perf_counter()
    pipeline(titles, batch_size=32, truncation=True, max_length=128)
    return time.perf_counter() - start


def tokenise(articles):
    corpus, tokenizer = read_corpus(articles), ArticleTokenizer.from_pretrained(ENCODER, 512, pair=True)
    start = time.perf_counter()
    CorpusTokens(corpus, tokenizer)
    return time.perf_counter() - start


def tokenise_with_map(articles):
    tokenizer, dataset = transformers.AutoTokenizer.from_pretrained(ENCODER), Dataset(articles)
    start = time.perf_counter()
    dataset.map(
        lambda rows: tokenizer(rows["title"], rows["body"], truncation="only_second", max_length=512),
        batched=True,
        remove_columns=dataset.column_names,
    )
    return time.perf_counter() - start


WORK = {
    "titles": (
        256,
        {
            "lightning_unreliable": partial(train, pair=False),
            "Trainer, dynamic padding": partial(train_with_trainer, pair=False),
            "Trainer, grouped by length": partial(
                train_with_trainer, pair=False, train_sampling_strategy="group_by_length"
            ),
            "Trainer, padded to 128": partial(train_with_trainer, pair=False, padding="max_length"),
        },
    ),
    "pairs": (
        16,
        {
            "lightning_unreliable": partial(train, pair=True),
            "Trainer": partial(train_with_trainer, pair=True),
        },
    ),
    "predict": (1000, {"lightning_unreliable": predict, "pipeline": predict_with_pipeline}),
    "tokenise": (4000, {"lightning_unreliable": tokenise, "datasets.map": tokenise_with_map}),
}


def measure(contender, articles):
    quieten_libraries()
    disable_progress_bars()
    with tempfile.TemporaryDirectory() as os.environ["LIGHTNING_UNRELIABLE_CACHE"]:
        return contender(articles), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def compare(work, path, size, rounds):
    usual_size, contenders = WORK[work]
    corpus = read_corpus(path)
    rows = np.random.default_rng(0).permutation(len(corpus))[: size or usual_size]
    articles = corpus.table.select(["id", "title", "body", "site", "label"]).take(rows)
    results = {name: [] for name in contenders}
    context = get_context("forkserver")
    context.set_forkserver_preload(["lightning_unreliable.runs.commands", "peers"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for _ in range(rounds):
            for name, contender in contenders.items():
                results[name].append(pool.submit(measure, contender, articles).result())
    ours = statistics.median(seconds for seconds, _ in results["lightning_unreliable"])
    table = [
        [
            f"{work}: {len(articles):,} of {corpus.name}",
            "seconds",
            "articles a second",
            "times ours",
            "peak GB",
        ]
    ]
    for name, runs in results.items():
        seconds, memory = zip(*runs, strict=True)
        median = statistics.median(seconds)
        figures = len(articles) / median, median / ours, max(memory)
        table.append([name, " ".join(f"{s:.2f}" for s in seconds), *(f"{figure:.2f}" for figure in figures)])
    print(aligned(table))


def commands(path, rounds):
    """Whole processes from an empty cache, start-up and files included. The peer is given the finished split."""
    ours, peers = (
        [sys.executable, "-m", "lightning_unreliable"],
        [sys.executable, Path(__file__).with_name("peers.py")],
    )
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            run, parts = folder / "run", folder / "parts"
            for name, command in {
                "--help": [*ours, "--help"],
                "split": [*ours, "split", path, "--strategy", "site", "--out", parts],
                "fit": [*ours, "fit", "--config", "site_split.yaml", "--data.path", path, "--run_dir", run],
                "Trainer script": [*peers, "fit", parts, folder / "peer"],
                "export": [*ours, "export", "--ckpt_path", run, "--out", folder / "model"],
                "predict": [
                    *ours,
                    "predict",
                    "--ckpt_path",
                    run,
                    "--data.path",
                    parts,
                    "--run_dir",
                    folder / "verdicts",
                ],
                "pipeline script": [*peers, "predict", parts, folder / "model"],
            }.items():
                environment = os.environ | {
                    "LIGHTNING_UNRELIABLE_CACHE": str(folder / f"cache {name}"),
                    "WANDB_MODE": "offline",
                }
                start = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True, env=environment)
                print(f"{name:16}{time.perf_counter() - start:8.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=[*WORK, "commands"])
    parser.add_argument("path")
    parser.add_argument("--articles", type=int)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    if options.work == "commands":
        commands(options.path, options.rounds)
    else:
        compare(options.work, options.path, options.articles, options.rounds)
