import pandas as pd
import pyarrow.parquet as pq
import pytest

from lightning_unreliable.cli import main
from lightning_unreliable.corpus import demo


@pytest.fixture(scope="session")
def articles():
    return demo.generate(seed=1, articles=480, sites=16).select(
        ["id", "title", "body", "site", "date", "label"]
    )


@pytest.fixture(scope="session")
def corpus_file(articles, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "news.parquet"
    pq.write_table(articles, path)
    return path


@pytest.fixture(scope="session")
def study_args(corpus_file):
    """The arguments of a small study of the probe, with no report and no W&B. Later ones override them."""

    def args(out, *more):
        grid = ["--models", "[probe]", "--strategies", "[site]", "--seeds", "2"]
        quiet = ["--wandb.mode", "disabled", "--report", "false"]
        return [str(arg) for arg in ["study", "--data.path", corpus_file, "--out", out, *grid, *quiet, *more]]

    return args


@pytest.fixture(scope="session")
def study(study_args):
    """Run that study, and return its results."""

    def run(out, *more, status=0):
        if status:
            with pytest.raises(SystemExit) as stop:
                main(study_args(out, *more))
            assert stop.value.code == status
        else:
            main(study_args(out, *more))
        results = out / "results.parquet"
        return pd.read_parquet(results) if results.exists() else None

    return run
