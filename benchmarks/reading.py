"""Time and anonymous memory of reading NELA-GT's JSON layout, beside `json.load` into pandas.

    python benchmarks/reading.py [--compared 1000000] [--articles 200000] [--folder DIR]

Each measurement is a fresh process, and its time includes the imports. The articles are generated, about
4 kB each, and all have a label, so all are written to the cache. It needs Linux, and 9 GB of disk a million.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from lightning_unreliable.corpus import demo
from lightning_unreliable.terminal import aligned

PRODUCT = """
from lightning_unreliable import read_corpus
articles = read_corpus(folder).articles
"""
PANDAS = """
import json, pandas, pathlib
files = sorted(pathlib.Path(folder).glob("newsdata/*.json"))
articles = pandas.concat([pandas.DataFrame(json.load(file.open())) for file in files])
"""
ARTICLES_A_SOURCE = 3500  # NELA-GT-2020 has 1.8 million articles of 519 sources


def generate(folder: Path, articles: int) -> None:
    rng = random.Random(0)
    stories = demo.generate(articles=2000, sentences=6).to_pylist()
    # Real articles have a typographic quote or a line break in most paragraphs, and JSON escapes them.
    paragraphs = [story["body"].replace(" that ", " that \u201c", 1) + "\u201d\n" for story in stories]
    sources = [f"source{number}" for number in range(max(articles // ARTICLES_A_SOURCE, 2))]
    (folder / "newsdata").mkdir(parents=True)
    for at, source in enumerate(sources):
        rows = []
        for number in range(at, articles, len(sources)):
            day, title = (
                date(2020, 1, 1) + timedelta(rng.randrange(366)),
                f"{rng.choice(stories)['title']} {number}",
            )
            rows.append(
                {
                    "id": f"{source}--{day}--{title}",
                    "date": str(day),
                    "source": source,
                    "title": title,
                    "content": "".join(rng.choices(paragraphs, k=rng.randint(2, 9))),
                    "author": "staff",
                    "url": f"https://www.{source}.example/{day}/{number}",
                    "published": f"{day:%a, %d %b %Y} 12:00:00 +0000",
                    "published_utc": 1577836800 + number,
                    "collection_utc": 1577836800 + number,
                }
            )
        (folder / "newsdata" / f"{source}.json").write_text(json.dumps(rows))
    labels = "".join(f"{source},{at % 2}\n" for at, source in enumerate(sources))
    (folder / "labels.csv").write_text(f"source,label\n{labels}")


def measure(code: str, folder: Path, articles: int, cache: Path) -> tuple[float, float]:
    """Seconds, and the peak of anonymous memory in GB."""
    script = f"import os, sys\nfolder = sys.argv[1]\n{code}\nos._exit(len(articles) != {articles})"
    environment = os.environ | {"LIGHTNING_UNRELIABLE_CACHE": str(cache)}
    for file in folder.glob("newsdata/*"):  # no reader waits for the disk
        file.read_bytes()
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-c", script, folder], env=environment) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("RssAnon"))])
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"The read of {folder} failed or lost articles.")
    return time.perf_counter() - start, peak * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--articles", type=int, default=200_000, help="a second size, to show how the cost grows"
    )
    parser.add_argument("--compared", type=int, default=1_000_000, help="pandas needs 5 GB a million")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the generated files for the next time")
    args = parser.parse_args()

    rows = [["reader", "articles", "JSON, GB", "seconds", "memory, GB"]]
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        for articles in (args.compared, args.articles):
            folder = (args.folder or Path(scratch)) / f"nela-{articles}"
            if not (folder / "labels.csv").exists():
                generate(folder, articles)
            readers = {"read_corpus": PRODUCT, "read_corpus, cached": PRODUCT}
            readers |= {"json.load into pandas": PANDAS} if articles == args.compared else {}
            results: dict[str, list[tuple[float, float]]] = {name: [] for name in readers}
            for _ in range(args.repeats):
                shutil.rmtree(cache, ignore_errors=True)
                for name, code in readers.items():
                    results[name].append(measure(code, folder, articles, cache))
            size = sum(file.stat().st_size for file in folder.glob("newsdata/*")) / 1e9
            for name, measured in results.items():
                seconds, memory = zip(*measured, strict=True)
                figures = f"{size:.2f}", f"{statistics.median(seconds):.2f}", f"{max(memory):.2f}"
                rows.append([name, f"{articles:,}", *figures])
    print(aligned(rows))


if __name__ == "__main__":
    main()
