"""What predict does once the articles are scored: verdicts, explanations, and the text that it prints."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from lightning_unreliable.analysis import TrainingSites, read_predictions
from lightning_unreliable.analysis.votes import ENOUGH_ARTICLES
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.distances import DistanceOptions, site_distances
from lightning_unreliable.models import Classifier
from lightning_unreliable.models.calibration_file import HOW_TO_CALIBRATE, write_calibration
from lightning_unreliable.results import PREDICTIONS, SITES, read_metrics
from lightning_unreliable.runs.calibrating import (
    NEEDS_IDS,
    add_verdicts,
    calibrate_on,
    embed_sites,
    names_articles,
    reads_bodies,
    rows_of,
    running,
)
from lightning_unreliable.runs.predict_cli import PredictCLI
from lightning_unreliable.storage import write_parquet
from lightning_unreliable.tables import take_rows
from lightning_unreliable.terminal import PROGRAM, counted, short_path
from lightning_unreliable.verdicts import Calibration
from lightning_unreliable.verdicts.explaining import explain_article, telling_rows
from lightning_unreliable.verdicts.judging import MEANINGLESS
from lightning_unreliable.verdicts.printing import (
    MOST_SITES,
    articles_table,
    counts_line,
    headline,
    largest,
    record_line,
    sentences_table,
    sites_table,
)

PART = "predict"
FEW_ARTICLES = 10
NEAREST = 3


def finish_predict(cli: PredictCLI, folder: Path) -> list[str]:
    """Add the verdicts, and whatever the options ask for, to the run's files. Returns the lines to print."""
    corpus, model, config = cli.datamodule.corpus, cli.model, cli.config
    if not names_articles(read_predictions(folder / PART / PREDICTIONS), corpus):
        return [NEEDS_IDS]
    add_verdicts(folder, [PART], corpus, cli.calibration)
    if config.calibrate:
        trained_on = model.trained_on if isinstance(model, Classifier) else None
        lines = _calibrate(folder, corpus, model, (trained_on or cli.trained_on).sites)
    else:
        lines = [*_left_out(folder), *_verdicts(folder, corpus, cli.calibration)]
    if isinstance(model, Classifier) and model.needs_bodies and not cli.datamodule.part(PART).has_bodies:
        lines.append("This model reads whole articles. Give the body too, on the lines after the title.")
    if config.explain:
        with running(model, cli.trainer):
            lines += _explanations(folder, corpus, model)
    return lines


def _left_out(folder: Path) -> list[str]:
    if not (outlets := int(read_metrics(folder).get(f"{PART}/outlets_in_training", 0))):
        return []
    return [
        f"Accuracy is not measured on {counted(outlets, 'outlet')} that trained the model, which may have learned "
        "these very articles.",
        f"If the articles are new, score them as seen sites: {PROGRAM} score {shlex.quote(short_path(folder))}",
        "",
    ]


def _verdicts(folder: Path, corpus: Corpus, calibration: Calibration | None) -> list[str]:
    """A few articles, or else the largest sites, with what the verdicts rest on."""
    predictions, sites = _judged(folder)
    lines = []
    if len(predictions) <= FEW_ARTICLES or not len(sites):
        shown = predictions.slice(0, FEW_ARTICLES)
        lines += [articles_table(shown, take_rows(corpus.table, rows_of(corpus, shown))), ""]
    if len(sites):
        lines += [sites_table(sites), *[counts_line(sites, "sites")] * (len(sites) > MOST_SITES)]
    if len(predictions) > FEW_ARTICLES:
        lines.append(counts_line(predictions, "articles"))
    if calibration:
        lines.append(record_line(calibration, "sites" if len(sites) else "articles"))
    else:
        lines.append(f"No verdicts: the model is not calibrated. {HOW_TO_CALIBRATE}")
    return [*lines, "A verdict is a statistical guess learned from weak labels, not a fact check."]


def _calibrate(folder: Path, corpus: Corpus, model: Any, training: TrainingSites | None) -> list[str]:
    """Write calibration.json from the scored articles, less those of `training`, the model's own sites."""
    held_out = _judged(folder)[0]
    held_out = training.parted(held_out, corpus.domains)[0] if training else held_out
    held_out = held_out.filter(held_out["label"].is_valid())
    calibration = calibrate_on(held_out, corpus, rows_of(corpus, held_out), reads_bodies(model))
    write_calibration(folder, calibration, model)
    lines = [record_line(calibration)]
    if not training:
        lines.append(
            "The model's training sites are unknown. If any of these is one, its verdicts promise too much."
        )
    return [
        *lines,
        f"To use this for new articles, give predict --calibration {shlex.quote(short_path(folder))}",
    ]


def _explanations(folder: Path, corpus: Corpus, model: Classifier) -> list[str]:
    """Explain the articles or the sites that are printed. Writes sentences.parquet and distances.parquet."""
    predictions, sites = _judged(folder)
    rows, lines = rows_of(corpus, predictions), []
    texts = model.inputs.tokens(corpus).corpus.table.select(["title", "body"])

    def article(place: int) -> dict[str, str]:
        return texts.slice(rows[place], 1).to_pylist()[0]

    usable = np.flatnonzero([reason not in MEANINGLESS for reason in predictions["reason"].to_pylist()])
    predictions, rows = predictions.take(usable), rows[usable]
    if not len(usable):
        return ["", "There is nothing to explain, since the model's scores mean nothing on such text."]
    large = (pc.field("usable_articles") >= ENOUGH_ARTICLES) & pc.field("site").isin(
        predictions["site"].unique()
    )
    sites = largest(sites.filter(large), MOST_SITES)
    is_shown = pc.is_in(predictions["site"], sites["site"].combine_chunks()).to_numpy()
    nearest = _nearest_sites(folder, model, embed_sites(model, corpus, rows[is_shown])) if len(sites) else {}
    explained = []
    for site in sites.to_pylist():
        lines += ["", site["site"] + f" (no verdict: {site['reason']})" * bool(site["reason"])]
        name = model.network.classes[np.argmax(site["calibrated"])]
        telling = telling_rows(predictions, site["site"], name)
        lines.append(f"  Its articles that the model most takes for {name}:")
        lines += [f"    {headline(article(place))}" for place in telling]
        explained.append(telling[0])
        if site["site"] in nearest:
            lines.append(f"  The nearest training sites: {nearest[site['site']]}")
    if len(predictions) <= FEW_ARTICLES or not explained:
        explained = list(range(len(predictions)))

    tables = []
    for place in explained[:FEW_ARTICLES]:
        (row,) = predictions.slice(place, 1).to_pylist()
        sentences = explain_article(lambda *own: model.score_texts(*own)[0], **article(place))
        tables.append(sentences.add_column(0, "id", pa.repeat(row["id"], len(sentences))))
        about = ", ".join(filter(None, [row["site"], f"{row['prediction']} {max(row['probabilities']):.1%}"]))
        withheld = f"; no verdict: {row['reason']}" * bool(row["reason"])
        lines += [
            "",
            f"{headline(article(place))} ({about}{withheld})",
            sentences_table(sentences, row["prediction"]),
        ]
    write_parquet(folder / PART / "sentences.parquet", pa.concat_tables(tables))
    return [
        *lines,
        "",
        "Each sentence was removed in turn. It speaks for or against the prediction, in log odds.",
    ]


def _nearest_sites(folder: Path, model: Classifier, embedded: dict[str, torch.Tensor]) -> dict[str, str]:
    """For each site, the training sites with the best mean rank over the paper's distances."""
    if not any(len(vectors) >= ENOUGH_ARTICLES for vectors in model.site_embeddings.values()):
        return dict.fromkeys(embedded, "unknown, since the model holds no embeddings of them")
    options = DistanceOptions(sample_size=ENOUGH_ARTICLES)
    (vectors, sites), (known, known_sites) = _stacked(embedded), _stacked(model.site_embeddings)
    # Unscaled, a few dimensions of large variance decide every distance.
    spread, centre = torch.std_mean(known, dim=0)
    vectors, known = ((own - centre) / spread.where(spread > 0, 1) for own in (vectors, known))
    table = site_distances(vectors, sites, known, known_sites, options)
    write_parquet(folder / PART / "distances.parquet", table)
    frame = table.to_pandas()
    frame["rank"] = frame.groupby("site")[options.metrics].rank().mean(axis=1)
    labels = model.trained_on.sites.labels if model.trained_on and model.trained_on.sites else {}

    def named(site: str) -> str:
        return f"{site} ({max(labels[site], key=labels[site].__getitem__)})" if site in labels else site

    closest = frame.sort_values("rank", kind="stable").groupby("site").head(NEAREST)
    return {str(site): ", ".join(map(named, own)) for site, own in closest.groupby("site")["train_site"]}


def _stacked(by_site: dict[str, torch.Tensor]) -> tuple[torch.Tensor, list[str]]:
    return torch.cat(list(by_site.values())).float(), [
        site for site, vectors in by_site.items() for _ in vectors
    ]


def _judged(folder: Path) -> tuple[pa.Table, pa.Table]:
    return read_predictions(folder / PART / PREDICTIONS), read_predictions(folder / PART / SITES)
