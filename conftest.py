"""Fixtures for the tests, and for the examples in the package's docstrings."""

import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

# Tiny models gain nothing from threads, and test processes would fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"
# The tolerances are those of float32, on any hardware. The tests of the default precision unset this.
os.environ["PL_TRAINER_PRECISION"] = "32-true"

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Tests use neither the developer's cache nor their W&B account."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        home = tmp_path_factory.mktemp("wandb")
        for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora; see docs/development.md."""
    if not os.environ.get("LIGHTNING_UNRELIABLE_DATA"):
        pytest.skip("LIGHTNING_UNRELIABLE_DATA is not set")
    return Path(os.environ["LIGHTNING_UNRELIABLE_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A function from roberta, bert or distilbert to the folder of a tiny encoder of that layout."""
    from tests.tiny import save_encoder

    return cache(lambda kind: save_encoder(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def tiny_roberta(tiny_encoder):
    return tiny_encoder("roberta")


@pytest.fixture
def example_folder(tiny_roberta, tmp_path, monkeypatch):
    """An empty working folder, in which a tiny local encoder stands in for the download of roberta-base."""
    (tmp_path / "FacebookAI").mkdir()
    (tmp_path / "FacebookAI/roberta-base").symlink_to(tiny_roberta)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _docstring_examples(request):
    if isinstance(request.node, pytest.DoctestItem) and "FacebookAI" in request.node.dtest.docstring:
        request.getfixturevalue("example_folder")


@pytest.fixture(scope="session")
def small_corpus(tmp_path_factory):
    from tests.running import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpus") / "news.parquet")


@pytest.fixture(scope="session")
def recipe(tiny_roberta, small_corpus):
    """The options of a short run in which the tiny model learns something."""
    model = ["--model.encoder", tiny_roberta, "--model.learning_rate", "5e-3"]
    return ["--config", "site_split.yaml", "--data.path", small_corpus, *model, "--data.batch_size", "16"]


@pytest.fixture(scope="session")
def trained(recipe, tmp_path_factory):
    """The folder of a finished run of `recipe`. Tests leave it unchanged."""
    from tests.running import NO_WANDB, run

    return run("fit", tmp_path_factory.mktemp("trained") / "run", *recipe, *NO_WANDB)
