"""Giving a model what its verdicts rest on: in its checkpoint, or in a file for a model that has none of ours."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pytorch_lightning import Trainer

from lightning_unreliable.analysis import TrainingSites, read_predictions
from lightning_unreliable.analysis.predictions import labelled
from lightning_unreliable.callbacks import run_folder
from lightning_unreliable.checkpoints import SafeCheckpointIO, find_checkpoint, own_content, read_checkpoint
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.corpus.outlets import outlet_column
from lightning_unreliable.datamodules import SplitDataModule
from lightning_unreliable.models import Classifier
from lightning_unreliable.models.transformers_classifier import TransformersClassifier
from lightning_unreliable.results import PREDICTIONS, SITES
from lightning_unreliable.storage import write_parquet
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.sampling import site_samples
from lightning_unreliable.verdicts import Calibration, Texts, calibrate, judge
from lightning_unreliable.verdicts.familiarity import sample_rows
from lightning_unreliable.verdicts.printing import record_line

# The training sites that --explain compares a site with, and how many embeddings are kept of each.
KEPT_SITES, SITE_SAMPLE = 200, 10
NEEDS_IDS = "No verdicts: they need each article's text, so the evaluation steps must return its id."


def calibrate_run(folder: Path, predictions: pa.Table, corpus: Corpus) -> str:
    """Calibrate a run's best checkpoint on the pooled predictions of a cross-validation. Returns a line on it."""
    if not names_articles(predictions, corpus):
        return NEEDS_IDS
    path = find_checkpoint(folder)
    bodies = own_content(read_checkpoint(path)).get("tokenizer", {}).get("pair", True)
    calibration = calibrate_on(predictions, corpus, rows_of(corpus, predictions), bodies)
    store(path, calibration=calibration)
    return record_line(calibration)


def calibrate_fit(model: Any, trainer: Trainer, data: SplitDataModule, best: str) -> list[str]:
    """Calibrate on the val sites that were not in training, and on a frozen model's folds, but never on test.

    The result goes into the checkpoint `best`, if there is one. Returns a line on it.
    """
    corpus, split, folder = data.corpus, data.split, run_folder(trainer)
    tables = [model.held_out] if isinstance(model, Classifier) and model.held_out else []
    if (path := folder / "val" / PREDICTIONS).exists():
        if not names_articles(val := read_predictions(path), corpus):
            return [NEEDS_IDS]
        tables.append(TrainingSites.of_split(corpus, split).parted(val)[0])
    calibration = None
    if tables:
        rows = np.concatenate([split.parts[part] for part in ("train", "val") if part in split.parts])
        calibration = calibrate_on(pa.concat_tables(tables), corpus, rows, reads_bodies(model))
    add_verdicts(folder, list(split.parts), corpus, calibration)
    if best:
        embeddings = {}
        if isinstance(model, Classifier):
            with running(model, trainer):
                embeddings = embed_sites(model, corpus, split.parts["train"])
        store(Path(best), calibration=calibration, site_embeddings=embeddings)
    return [record_line(calibration)] if calibration else []


def calibrate_on(held_out: pa.Table, corpus: Corpus, rows: np.ndarray, bodies: bool) -> Calibration:
    """`rows` are the articles of `corpus` that a text must be like to get a verdict."""
    articles = corpus.table.select(["id", "title", "body"])
    articles = articles.append_column("outlet", outlet_column(corpus.table["site"], corpus.outlets))
    sample = rows[sample_rows(take_rows(articles.select(["id", "outlet"]), rows))]
    held_out = labelled(held_out).filter(pc.field("site").is_valid())
    return calibrate(held_out, texts_of(corpus, held_out), take_rows(articles, sample), bodies)


def reads_bodies(model: Any) -> bool:
    if isinstance(model, TransformersClassifier):
        return model.input != "title"
    return model.pair if isinstance(model, Classifier) else True


@contextmanager
def running(model: Classifier, trainer: Trainer) -> Iterator[None]:
    """Have a model that the Trainer is done with run as it did there: on that device, in that precision."""
    model.to(trainer.strategy.root_device)
    with trainer.precision_plugin.forward_context():
        yield
    model.cpu()


def embed_sites(model: Classifier, corpus: Corpus, rows: np.ndarray) -> dict[str, torch.Tensor]:
    """The embeddings of a few articles of each of the largest sites among `rows`."""
    table, found = model.inputs.tokens(corpus).corpus.table, {}
    for site, sample in list(site_samples(table, SITE_SAMPLE, rows).items())[:KEPT_SITES]:
        articles = take_rows(table.select(["title", "body"]), sample)
        vectors = model.score_texts(articles["title"].to_pylist(), articles["body"].to_pylist())[1]
        found[site] = torch.from_numpy(vectors).bfloat16()
    return found


def store(path: Path, **content: Any) -> None:
    checkpoint = deepcopy(read_checkpoint(path))  # frees the mapped file, which is about to be replaced
    own_content(checkpoint).update(content)
    SafeCheckpointIO().save_checkpoint(checkpoint, path)


def add_verdicts(folder: Path, parts: Sequence[str], corpus: Corpus, calibration: Calibration | None) -> None:
    """Add verdicts to the site tables of a run's scored parts, and to the articles that predict scored."""
    for part in (part for part in parts if (folder / part / SITES).exists()):
        predictions, sites = (read_predictions(folder / part / name) for name in (PREDICTIONS, SITES))
        if not names_articles(predictions, corpus):
            continue
        predictions, sites = judge(predictions, sites, texts_of(corpus, predictions), calibration)
        write_parquet(folder / part / SITES, sites)
        if part == "predict":
            write_parquet(folder / part / PREDICTIONS, predictions)


def names_articles(predictions: pa.Table, corpus: Corpus) -> bool:
    """Whether the ids are the corpus's. A module whose steps return none gets numbers in their place."""
    rows = pc.index_in(predictions["id"], corpus.table["id"].combine_chunks())
    return not rows.null_count and corpus.table["site"].take(rows).equals(predictions["site"])


def rows_of(corpus: Corpus, predictions: pa.Table) -> np.ndarray:
    return pc.index_in(predictions["id"], corpus.table["id"].combine_chunks()).to_numpy()


def texts_of(corpus: Corpus, predictions: pa.Table) -> Texts:
    return Texts.of_corpus(corpus, rows_of(corpus, predictions))
