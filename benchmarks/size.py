"""The time and memory of fit and crossval with robust.yaml on a generated corpus of the paper's size.

python -m benchmarks.size DIR [fit crossval] [--articles 700000 --words 400] [any option of fit]

The encoder is as wide as roberta-base, and otherwise as cheap as can be: one thin layer that reads 16 tokens. So
the times leave out what a real encoder costs. Memory is the peak of anonymous memory, as Linux reports it.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from transformers import LlamaConfig, LlamaModel

from benchmarks.gpu import write_tokenizer

SITES, VOCABULARY, BLOCK = 200, 500_000, 10_000


def write_corpus(path, count, words):
    """Words follow Zipf's law. A few in a hundred depend on the article's site, or on its label."""
    rng, vocabulary = np.random.default_rng(0), pa.array([f"w{number}" for number in range(VOCABULARY)])
    sizes = 1 / (np.arange(SITES) // 2 + 10)

    def texts(sites, mean):
        lengths = (mean * rng.lognormal(-0.18, 0.6, len(sites))).astype(int) + 2
        ranks = (VOCABULARY ** rng.random(lengths.sum()) ** 1.4).astype(int)
        owners, draws = np.repeat(sites, lengths), rng.random(len(ranks))
        ranks += np.where(draws < 0.03, owners, 0) + np.where(draws > 0.97, 300 + 50 * (owners % 2), 0)
        offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, vocabulary.take(ranks % VOCABULARY)), " ")

    schema = pa.schema(dict.fromkeys(["title", "body", "site", "label"], pa.string()))
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, count, BLOCK):
            sites = rng.choice(SITES, min(BLOCK, count - start), p=sizes / sizes.sum())
            names, labels = [f"site{site}.example" for site in sites], np.where(sites % 2, "fake", "real")
            writer.write_table(
                pa.table([texts(sites, 10), texts(sites, words), names, labels], schema=schema)
            )


def write_encoder(folder):
    thin = {"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 8, "intermediate_size": 8}
    config = LlamaConfig(vocab_size=write_tokenizer(folder), hidden_size=768, pad_token_id=1, **thin)
    LlamaModel(config).save_pretrained(folder)


def measure(command, environment):
    """The seconds and the peak gigabytes of a process."""
    start, peak, process = time.perf_counter(), 0, subprocess.Popen(command, env=environment)
    while process.poll() is None:
        with suppress(OSError, IndexError):  # it has just ended
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - start, peak * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="keeps the corpus, the cache and the runs")
    parser.add_argument("commands", nargs="*", default=["fit", "crossval"])
    parser.add_argument("--articles", type=int, default=700_000)
    parser.add_argument("--words", type=int, default=400, help="the mean length of a body")
    options, others = parser.parse_known_args()
    corpus, encoder = (
        options.folder / f"{options.articles}x{options.words}.parquet",
        options.folder / "encoder",
    )
    if not encoder.exists():
        write_encoder(encoder)
    if not corpus.exists():
        write_corpus(corpus, options.articles, options.words)
    environment = os.environ | {"LIGHTNING_UNRELIABLE_CACHE": str(options.folder / "cache")}
    recipe = ["--config", "robust.yaml", "--data.path", corpus, "--wandb.mode", "disabled"]
    recipe += ["--model.encoder", encoder, "--model.layer", "1", "--model.max_length", "16"]
    recipe += ["--trainer.default_root_dir", options.folder / "runs", *others]
    for name in options.commands:
        seconds, peak = measure([sys.executable, "-m", "lightning_unreliable", name, *recipe], environment)
        print(f"{name}, {options.articles:,} articles: {seconds:,.0f} s, {peak:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
