"""Time the probe grid beside a scikit-learn script, time whole audits, and check copies against brute force.

    python benchmarks/audit.py grid PATH [--seeds 5]
    python benchmarks/audit.py whole PATH [--times 10] [--command clean]
    python benchmarks/audit.py copies PATH

`whole` runs the command in a fresh process with an empty cache. With --times it first writes that many
versions of the corpus, each with sites and commonest words of its own, so that they are no copies.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pair_confusion_matrix
from sklearn.pipeline import make_pipeline

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.grid import run_probes
from lightning_unreliable.probes import Probes
from lightning_unreliable.splits import split_corpus
from lightning_unreliable.text.copies import DEFAULT_THRESHOLD, SHORT_BODY_BYTES, group_copies
from lightning_unreliable.text.words import joined, normal_words

STRATEGIES = ["random", "site", "time", "site_time", "random_label"]


def grid(path: str, seeds: int) -> None:
    corpus = read_corpus(path)
    # The script is given its splits, and neither side pays for finding copies.
    splits = {name: [split_corpus(corpus, name, seed) for seed in range(seeds)] for name in STRATEGIES}
    start = time.perf_counter()
    probes = Probes(corpus)
    models = {input: partial(probes.logistic, input=input) for input in ("title", "pair")}
    found = run_probes(probes, models, STRATEGIES, range(seeds))
    runs = {
        (input, name): found.by_seed(input, name).to_dict("records")
        for input in models
        for name in STRATEGIES
    }
    ours = time.perf_counter() - start

    start, differences = time.perf_counter(), []
    for input, column in (("title", corpus.table["title"]), ("pair", joined(corpus.table))):
        texts = np.array(column.to_pylist(), object)
        for strategy, own in splits.items():
            for split, run in zip(own, runs[input, strategy], strict=True):
                parts = dict(split.parts)
                train = parts.pop("train")
                pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000))
                pipeline.fit(texts[train], split.labels[train])
                for part, rows in parts.items():
                    differences.append(
                        pipeline.score(texts[rows], split.labels[rows]) - run[f"{part}/accuracy"]
                    )
    theirs = time.perf_counter() - start
    print(f"grid {ours:.1f} s, scikit-learn script {theirs:.1f} s: {theirs / ours:.1f} times as fast")
    print(f"accuracies differ by at most {100 * np.abs(differences).max():.2f} points")


def whole(path: str, times: int, name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if times > 1:
            path = multiplied(read_corpus(path).table, times, Path(scratch) / "corpus")
        command = [sys.executable, "-m", "lightning_unreliable", name, path, "--out", f"{scratch}/out"]
        start = time.perf_counter()
        subprocess.run(
            command, check=True, env=os.environ | {"LIGHTNING_UNRELIABLE_CACHE": f"{scratch}/cache"}
        )
        wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"\n{wall:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB at most"
    )


def multiplied(articles: pa.Table, times: int, folder: Path) -> str:
    folder.mkdir()
    for version in range(times):
        columns = {name: articles[name] for name in ("date", "label", "body")}
        for word in ("the", "to", "of", "and", "a", "in"):
            columns["body"] = pc.replace_substring(columns["body"], f" {word} ", f" {word}{version} ")
        for name, separator in (("id", "-"), ("site", "-"), ("title", " ")):
            columns[name] = pc.binary_join_element_wise(f"v{version}", articles[name], separator)
        pq.write_table(pa.table(columns), folder / f"version-{version}.parquet", row_group_size=5000)
    return str(folder)


def copies(path: str) -> None:
    """Pairs of distinct bodies, so that exact copies, which cannot be missed, do not flatter the recall."""
    bodies = read_corpus(path).table["body"].unique().to_pylist()
    bodies = list(
        {" ".join(normal_words(b)): b for b in bodies if len(b.encode()) >= SHORT_BODY_BYTES}.values()
    )
    trigrams = CountVectorizer(tokenizer=normal_words, token_pattern=None, ngram_range=(3, 3), binary=True)
    sets = trigrams.fit_transform(bodies).astype(np.int32)
    sizes, shared = np.diff(sets.indptr), (sets @ sets.T).tocoo()
    shared.data = shared.data / (sizes[shared.row] + sizes[shared.col] - shared.data) >= DEFAULT_THRESHOLD
    shared.eliminate_zeros()
    found = group_copies(pa.table({"title": [""] * len(bodies), "body": bodies}))
    (_, wrong), (missed, right) = pair_confusion_matrix(connected_components(shared)[1], found) // 2
    print(f"{len(bodies):,} bodies, {right + missed:,} pairs of near copies")
    print(f"recall {right / max(right + missed, 1):.3f}, precision {right / max(right + wrong, 1):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["grid", "whole", "copies"])
    parser.add_argument("path")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--command", choices=["audit", "clean"], default="audit")
    arguments = parser.parse_args()
    if arguments.what == "grid":
        grid(arguments.path, arguments.seeds)
    elif arguments.what == "whole":
        whole(arguments.path, arguments.times, arguments.command)
    else:
        copies(arguments.path)
