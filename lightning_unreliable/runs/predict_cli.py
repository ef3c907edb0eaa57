"""The options of predict, and the articles and the model that they name."""

import json
from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from pytorch_lightning.cli import LightningArgumentParser

from lightning_unreliable.checkpoints import KEY
from lightning_unreliable.corpus import Columns, ReadOptions, load_corpus
from lightning_unreliable.corpus.layouts.texts import title_and_body
from lightning_unreliable.datamodules import ArticleDataModule, PredictDataModule, SplitDataModule
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models import Classifier
from lightning_unreliable.models.calibration_file import read_calibration
from lightning_unreliable.models.transformers_classifier import TransformersClassifier, is_transformers_model
from lightning_unreliable.runs.lightning_cli import RunCLI
from lightning_unreliable.runs.stored import inherited, require_same_model
from lightning_unreliable.training_data import TrainingData
from lightning_unreliable.verdicts import Calibration


class PredictCLI(RunCLI):
    """Builds a model from a checkpoint or from `transformers`, and a DataModule of new articles."""

    datamodule: PredictDataModule

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument(
            "--text", type=str, help="One article, in place of a file. Its first line is the title."
        )
        parser.add_argument(
            "--explain",
            type=bool,
            default=False,
            help="Show the sentences, articles and training sites that the printed results rest on.",
        )
        parser.add_argument(
            "--calibrate",
            type=bool,
            default=False,
            help="Write calibration.json from these articles: labelled ones, of sites that were not in training.",
        )
        parser.add_argument(
            "--calibration",
            type=str | None,
            help="Give verdicts by this calibration.json, or by the one in this folder.",
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        super().parse_arguments(parser, args)
        self.text = self.config.pop("text")  # the stored options go to W&B, which gets no article text
        if self.text is not None:
            self.config.wandb.mode = "disabled"

    def build_model(self) -> None:
        super().build_model()
        if isinstance(self.model, Classifier):
            self.model.calibration = self.calibration  # a module of the user's gets its weights later
        elif self.config.explain:
            raise InputError(
                "--explain needs a model that reads plain texts, as the shipped ones do. Leave it out."
            )
        if self.config.calibrate:
            articles = self.datamodule.corpus.table
            if len(articles) in (articles["label"].null_count, articles["site"].null_count):
                raise InputError(
                    "--calibrate needs articles with labels and sites. Name their columns with "
                    f"{option('columns.label')} and {option('columns.site')}."
                )

    @cached_property
    def calibration(self) -> Calibration | None:
        given = self.config.calibration
        return read_calibration(given, self.model) if given else super().calibration

    @property
    def trained_on(self) -> TrainingData:
        """The checkpoint has it in the model's state, or for a module of the user's in a callback's."""
        states = [self.checkpoint.get(KEY, {}), *self.checkpoint.get("callbacks", {}).values()]
        stored = next((state["trained_on"] for state in states if state.get("trained_on")), None)
        return TrainingData.from_dict(stored) if stored else TrainingData()

    def _start_from(self, path: str, parser: LightningArgumentParser, args: list[str]) -> None:
        if not is_transformers_model(path):
            super()._start_from(path, parser, args)
            return
        name = f"{TransformersClassifier.__module__}.{TransformersClassifier.__name__}"
        model = {"class_path": name, "init_args": {"encoder": path}}
        first = {"model": model, "data": {"init_args": {"path": []}}}
        self.config = parser.parse_args(["--config", json.dumps(first), *args])
        require_same_model(model, self._dump(self.config)["model"])

    def _data(self, parsed: SplitDataModule) -> PredictDataModule:
        if bool(parsed.path) == (self.text is not None):
            raise InputError(
                "predict needs articles, from one place. Give a file, a folder or - (standard input) with "
                "--data.path, or one article with --text."
            )
        reading = {field.name: getattr(parsed, field.name) for field in fields(ArticleDataModule)}
        reading["classes"] = self.trained_on.classes
        if self.text is not None:
            if not self.text.strip():
                raise InputError("--text is empty. Give it an article, with the title on its first line.")
            if len(self.text.split()) == 1 and ("://" in self.text or Path(self.text).is_file()):
                raise InputError(
                    "--text takes the article itself, not a file's name or a link. Give a file with --data.path. "
                    "Nothing is downloaded, so save a web page's text first."
                )
            article = pa.Table.from_pylist([title_and_body(self.text)])
            corpus = load_corpus(article, ReadOptions(), labelled=False, quiet=True)
            reading |= asdict(ReadOptions())
            reading["path"] = replace(corpus, name="text")
            return PredictDataModule(**reading)
        # The run's names for columns and sites hold here too. Its label_map does not: codes differ between corpora.
        trained = self.checkpoint.get("datamodule_hyper_parameters", {})
        if self.checkpoint:
            trained = inherited(self.checkpoint, "test")[0].get("data", {}).get("init_args", trained)
        for name in ("site_aliases", "outlets"):
            reading[name] = (trained.get(name) or {}) | (reading[name] or {}) or None
        columns = Columns(**trained.get("columns", {}))
        return PredictDataModule(**reading, preferred_columns=columns)
