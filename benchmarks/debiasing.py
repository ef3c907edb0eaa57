"""The measurements of docs/debiasing.md.

python benchmarks/debiasing.py DATA OUT run recovery --models '[frozen, robust]' --seeds 10
python benchmarks/debiasing.py DATA OUT table

`run` is `study` with the recipes of debiasing.yaml, and passes further options on to it.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lightning_unreliable.analysis.verdicts import fit_calibration, site_verdicts

from lightning_unreliable import read_corpus
from lightning_unreliable.analysis import (
    Estimate,
    article_metrics,
    classes_of,
    predictions_table,
    probabilities_of,
)
from lightning_unreliable.cli import main as command
from lightning_unreliable.study.results import Results
from lightning_unreliable.tables import take_rows
from lightning_unreliable.terminal import aligned
from lightning_unreliable.text.sampling import shuffled_rows, site_samples

# Each corpus's path, and how many articles are kept of each site or of each class.
CORPORA = {
    "recovery": ("recovery", None, None),
    "allsides": ("allsides", 50, None),
    "fakeddit": ("fakeddit", 200, None),
    "fakenewsnet": ("fakenewsnet/crawl.tar.xz", None, 400),
    "fakes": ("tables/FA-KES-Dataset.csv", None, None),
}
# What is compared with each model.
BASELINES = {
    "probe_pair": ["probe+sites", "probe+ngrams", "probe+style", "robust"],
    "frozen": ["frozen+ngrams", "frozen+sites", "robust"],
    "frozen+sites": ["frozen+penalty"],
    "frozen+penalty": ["frozen+style"],
    "frozen+style": ["robust"],
    "robust": ["robust+length"],
    "small": ["small+sites", "small+mmd", "small+coral"],
}
LARGE_SITE = 40


def corpus_path(name: str, data: Path, out: Path) -> str:
    if name == "demo":
        return name
    path, per_site, per_class = CORPORA[name]
    if not (per_site or per_class):
        return str(data / path)
    if not (sample := out / f"{name}.parquet").exists():
        table = read_corpus(data / path).table.select(["id", "title", "body", "site", "date", "label"])
        if per_site:
            groups = list(site_samples(table, per_site).values())
        else:
            rows = shuffled_rows(table)
            rows = rows[table["site"].is_valid().to_numpy()[rows]]
            labels = table["label"].to_numpy()[rows]
            groups = [rows[labels == label][:per_class] for label in np.unique(labels)]
        out.mkdir(parents=True, exist_ok=True)
        pq.write_table(take_rows(table, np.concatenate(groups)), sample)
    return str(sample)


def shown(estimate: Estimate | None, sign: str = "") -> str:
    if estimate is None:
        return ""
    interval = "" if estimate.low is None else f" [{100 * estimate.low:.1f}, {100 * estimate.high:.1f}]"
    return f"{100 * estimate.mean:{sign}.1f}{interval}"


def print_table(results: Results, part: str) -> None:
    rows = [["model", "seeds", "articles", "site vote", "by mean", "seen"]]
    gains = [["gain of", "articles"]]
    for model in (model for model in results.plan.models if results.cells(model, "site")):
        own, runs = (model, "site", part), results.runs[results.runs["model"] == model]
        accuracies = results.accuracy(*own), results.accuracy(*own, "site_accuracy")
        by_mean, seen = runs[f"{part}/site_accuracy_by_mean"].mean(), results.accuracy(model, "site", "seen")
        seeds = len(results.cells(model, "site"))
        rows.append([model, str(seeds), *map(shown, accuracies), f"{100 * by_mean:.1f}", shown(seen)])
        for baseline in (baseline for baseline, models in BASELINES.items() if model in models):
            if gain := results.difference(own, (baseline, "site", part)):
                gains.append([f"{model} over {baseline}", shown(gain, "+")])
    print(aligned(rows), aligned(gains), sep="\n\n")


def print_verdicts(results: Results, model: str) -> None:
    """Calibrate on val, and judge the test sites. Large ones are also judged from draws of a few articles."""
    rng, val = np.random.default_rng(0), results.predictions(model, "site", "val")
    errors, sites = [], []
    held: dict[int, list[bool]] = {2: [], 5: [], 10: [], 20: []}
    for seed, test in results.predictions(model, "site", "test").items():
        if not (calibration := fit_calibration(val[seed])):
            continue
        powers = probabilities_of(test) ** (1 / calibration["temperature"])
        scaled = predictions_table(test, powers / powers.sum(axis=1, keepdims=True), classes_of(test))
        errors.append(
            [article_metrics(each, intervals=False)["calibration_error"] for each in (test, scaled)]
        )
        sites += (verdicts := site_verdicts(test, calibration).to_pylist())
        for site in (site for site in verdicts if site["articles"] >= LARGE_SITE):
            rows = np.flatnonzero(test["site"].to_numpy() == site["site"])
            for size, record in held.items():  # with replacement, so that the site's own mean is the truth
                draws = test.take(rng.choice(rows, 50 * size))
                names = pa.array(np.arange(50).repeat(size).astype(str))
                for draw in site_verdicts(draws.set_column(1, "site", names), calibration).to_pylist():
                    best = np.argmax(draw["calibrated"])
                    record.append(
                        draw["calibrated_low"][best]
                        <= site["calibrated"][best]
                        <= draw["calibrated_high"][best]
                    )
    if not sites:
        return
    given = [site["verdict"] == site["label"] for site in sites if site["verdict"]]
    withheld = [site["prediction"] == site["label"] for site in sites if not site["verdict"]]
    print(f"{model}: calibration error before and after {(100 * np.mean(errors, axis=0)).round(1)}")
    print(
        f"  right: {sum(given)} of {len(given)} verdicts; {sum(withheld)} of {len(withheld)} votes without one"
    )
    print(
        "  intervals that hold:", {size: f"{np.mean(record):.1%}" for size, record in held.items() if record}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("action", choices=["run", "table", "verdicts"])
    parser.add_argument("corpus", nargs="?", choices=["demo", *CORPORA])
    parser.add_argument("--part", default="val", choices=["val", "test"])
    options, others = parser.parse_known_args()
    if options.action == "run":
        path, config = (
            corpus_path(options.corpus, options.data, options.out),
            Path(__file__).with_suffix(".yaml"),
        )
        fixed = ["--config", config, "--data.path", path, "--out", options.out / options.corpus]
        command(["study", *map(str, fixed), "--part=val", "--report=false", "--wandb.mode=disabled", *others])
        return
    for study in sorted(options.out.glob(f"{options.corpus or '*'}/study.json")):
        print(f"\n{study.parent.name}, {options.part if options.action == 'table' else 'test'}")
        if options.action == "table":
            print_table(Results(study.parent), options.part)
        else:
            print_verdicts(Results(study.parent), "robust")


if __name__ == "__main__":
    main()
