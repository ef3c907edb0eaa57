"""Time the site distances, which every validation computes by default.

python -m benchmarks.callbacks PATH         their share of a whole fit on a corpus
python -m benchmarks.callbacks --sites 2000 one validation and the final scoring, on that many sites of 15 titles
"""

import argparse
import tempfile
import time
from pathlib import Path

from lightning_unreliable import runs
from lightning_unreliable.callbacks import SiteDistances
from lightning_unreliable.corpus import demo


def timed(method, spent: list[float]):
    def call(*args, **kwargs):
        start = time.perf_counter()
        try:
            return method(*args, **kwargs)
        finally:
            spent.append(time.perf_counter() - start)

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--sites", type=int, default=2000)
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    options = parser.parse_args()

    spent: list[float] = []
    SiteDistances.prepare = timed(SiteDistances.prepare, spent)
    SiteDistances.report = timed(SiteDistances.report, spent)
    with tempfile.TemporaryDirectory() as folder:
        path, short = options.path, []
        if path is None:
            path = str(Path(folder, "sites.parquet"))
            articles = demo.generate(articles=15 * options.sites).to_pandas().sort_values("label")
            articles["site"] = [f"site{row // 15}" for row in range(len(articles))]
            articles[["title", "site", "label"]].to_parquet(path)
            short = ["--trainer.max_steps", "1"]
        args = [
            "--config",
            "site_split.yaml",
            "--data.path",
            path,
            "--model.encoder",
            options.encoder,
            *short,
        ]
        start = time.perf_counter()
        runs.run("fit", [*args, "--run_dir", f"{folder}/run", "--wandb.mode", "offline"])
        total = time.perf_counter() - start
    print(f"\nThe distances took {sum(spent):.1f} s of {total:.1f} s ({sum(spent) / total:.0%}).")


if __name__ == "__main__":
    main()
