"""Time training and scoring beside the Hugging Face way of doing each, and print a Markdown table.

python -m benchmarks.models PATH [WORK ...] [--precision float32 --rounds 3 --articles N --onnx DIR --compile]

The contenders take turns, each in a new process and on the same articles. A round is one pass over them. The first
round is shown apart, since it builds kernels. Training runs through the real `fit`.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from datasets import disable_progress_bars
from pytorch_lightning import Callback

from benchmarks import peers
from lightning_unreliable import read_corpus, runs
from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.datamodules.tokenizer import ArticleTokenizer
from lightning_unreliable.models.encoder import Encoder, moved
from lightning_unreliable.models.frozen_encoder import FrozenEncoder
from lightning_unreliable.models.kernels import native_bf16
from lightning_unreliable.models.stepping import keep_freed_memory
from lightning_unreliable.runs.commands import quieten_libraries

# The usual number of articles of each work.
WORK = {"train-titles": 128, "train-pairs": 8, "score-titles": 320, "embed-pairs": 16, "fit": None}
PRECISIONS = {"bf16": "bf16-mixed", "float32": "32-true"}
HEADER = (
    "| work | contender | precision | first round | later rounds | times ours | peak memory |\n"
    "|---|---|---|---:|---:|---:|---:|"
)


@dataclass
class Job:
    articles: pa.Table
    held_out: pa.Table
    """Two more articles of each class, since a given split has a val and a test part."""
    encoder: str
    pair: bool
    precision: str
    rounds: int

    def sorted_batches(self):
        """Every contender scores these same tokens, with articles of like length together."""
        tokenizer = ArticleTokenizer.from_pretrained(self.encoder, 256 if self.pair else 128, self.pair)
        encoded = tokenizer.encode(self.articles["title"].to_pylist(), self.articles["body"].to_pylist())
        ids = sorted(map(np.array, encoded["input_ids"].to_pylist()), key=len, reverse=True)
        size = 8 if self.pair else 32
        batches = [ids[start : start + size] for start in range(0, len(ids), size)]
        return [Tokens.pack(batch, [each * 0 for each in batch], tokenizer.pad_id) for batch in batches]


class Timed(Exception):
    """Carries the epochs' seconds out of `fit`, before it goes on to score."""


class EpochClock(Callback):
    def on_train_start(self, trainer, model):
        self.seconds = []

    def on_train_epoch_start(self, trainer, model):
        self.start = peers.now()

    def on_train_batch_end(self, trainer, model, outputs, batch, batch_idx):
        if trainer.is_last_batch:
            self.seconds.append(peers.now() - self.start)
            if len(self.seconds) == trainer.max_epochs:
                raise Timed(self.seconds)


def train(job):
    parts = ["train"] * len(job.articles) + ["val", "test"] * (len(job.held_out) // 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "articles.parquet")
        pq.write_table(pa.concat_tables([job.articles, job.held_out]).append_column("part", [parts]), path)
        options = {
            "data": "GivenSplitDataModule",
            "data.path": path,
            "data.batch_size": 8 if job.pair else 32,
            "model.encoder": job.encoder,
            "trainer.precision": PRECISIONS[job.precision],
            "trainer.max_epochs": job.rounds,
            "trainer.limit_val_batches": 0,
            "trainer.enable_checkpointing": "false",
            "trainer.enable_progress_bar": "false",
            "trainer.callbacks+": "benchmarks.models.EpochClock",
            "run_dir": Path(folder, "run"),
        }
        configs = ["site_split.yaml", "pair.yaml"][: 1 + job.pair]
        flags = [*(("config", name) for name in configs), *options.items()]
        try:
            runs.run("fit", [word for name, value in flags for word in (f"--{name}", str(value))])
        except Timed as timed:
            return timed.args[0]


def score(job):
    device = peers.device()
    keep_freed_memory(device.type == "cpu")  # as the LightningModules do
    if job.pair:
        model = partial(FrozenEncoder(job.encoder, ["mean"], -1), cached=False)
    else:
        model = Encoder.from_pretrained(job.encoder).to(device).eval()
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, job.precision == "bf16"):
        return peers.timed_rounds(lambda batch: model(moved(batch, device)), job.sorted_batches(), job.rounds)


def contenders(work, options):
    """The name, precision and function of each, ours first."""
    precision = options.precision
    if work.startswith("train"):
        yield "ours", precision, train
        yield "Trainer", precision, peers.train
        if work == "train-titles":
            yield (
                "Trainer, grouped by length",
                precision,
                partial(peers.train, train_sampling_strategy="group_by_length"),
            )
        if options.compile:
            yield "Trainer, `torch.compile`", precision, partial(peers.train, torch_compile=True)
    else:
        yield "ours", precision, score
        yield "stock model", precision, peers.score
        if options.onnx:
            # It has no bf16 on the CPU. Its int8 is other maths, and is shown as the fastest that there is.
            for own in ("float32", "int8"):
                yield "ONNX Runtime", own, partial(peers.score_with_onnx, folder=options.onnx)


def measure(contender, job):
    quieten_libraries()
    disable_progress_bars()
    with tempfile.TemporaryDirectory() as os.environ["LIGHTNING_UNRELIABLE_CACHE"]:
        seconds = contender(job)
    on_gpu = torch.cuda.is_available()
    peak = (
        torch.cuda.max_memory_allocated()
        if on_gpu
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    )
    return seconds, peak / 2**30


def compare(work, corpus, options):
    rows, labels = np.random.default_rng(0).permutation(len(corpus)), corpus.table["label"].to_numpy()
    held_out = [row for label in set(labels) - {None} for row in rows[labels[rows] == label][-2:]]
    rows = rows[~np.isin(rows, held_out) & np.not_equal(labels[rows], None)][: options.articles or WORK[work]]
    articles = corpus.table.select(["title", "body", "site", "label"])
    parts = articles.take(rows), articles.take(held_out)
    context = get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.peers", "lightning_unreliable.runs.commands"])
    ours = None
    for name, precision, contender in contenders(work, options):
        job = Job(*parts, options.encoder, "pairs" in work, precision, options.rounds)
        with ProcessPoolExecutor(1, context) as pool:
            (first, *others), peak = pool.submit(measure, contender, job).result()
        later = statistics.median(others)
        ours = ours or later
        title = f"`{work}`, {len(job.articles):,} of {corpus.name}" if name == "ours" else ""
        figures = f"{first:.2f} s | {later:.2f} s | {later / ours:.2f} | {peak:.1f} GB"
        print(f"| {title} | {name} | {precision} | {figures} |", flush=True)


def whole_fit(corpus, options):
    """Whole processes from an empty cache, with start-up and files. The peer is given the finished split."""
    program = [sys.executable, "-m", "lightning_unreliable"]
    with tempfile.TemporaryDirectory() as folder:

        def seconds(name, *command):
            environment = os.environ | {"LIGHTNING_UNRELIABLE_CACHE": f"{folder}/{name} cache"}
            start = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
            if done.returncode:
                sys.exit(done.stderr)
            return time.perf_counter() - start

        seconds("split", *program, "split", options.path, "--strategy", "site", "--out", f"{folder}/parts")
        data = ["--config", "site_split.yaml", "--data.path", options.path, "--run_dir", f"{folder}/run"]
        model = ["--model.encoder", options.encoder, "--trainer.precision", PRECISIONS[options.precision]]
        ours = seconds("fit", *program, "fit", *data, *model)
        script = [sys.executable, "-m", "benchmarks.peers", f"{folder}/parts", f"{folder}/peer"]
        theirs = seconds("peer", *script, options.encoder, options.precision)
    print(f"| `fit`, {corpus.name} | ours | {options.precision} | {ours:.1f} s | | 1.00 | |")
    print(f"| | Trainer script | {options.precision} | {theirs:.1f} s | | {theirs / ours:.2f} | |")


def main(args=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path")
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; all by default")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="bf16" if native_bf16(peers.device()) else "float32"
    )
    parser.add_argument("--rounds", type=int, default=3, help="2 or more")
    parser.add_argument("--articles", type=int)
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    parser.add_argument("--onnx", metavar="DIR", help="add ONNX Runtime, and keep its models here")
    parser.add_argument("--compile", action="store_true", help="add the Trainer with torch.compile")
    options = parser.parse_args(args)
    if options.rounds < 2 or set(options.work) - set(WORK):
        parser.error(f"give 2 rounds or more, and work from {', '.join(WORK)}")
    os.environ["WANDB_MODE"] = "offline"
    corpus = read_corpus(options.path)
    print(HEADER, flush=True)
    for work in options.work or WORK:
        if work == "fit":
            whole_fit(corpus, options)
        else:
            compare(work, corpus, options)


if __name__ == "__main__":
    from benchmarks import models  # so that there is one `Timed`, the one that `fit` imports with the clock

    models.main()
