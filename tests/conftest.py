import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora; see docs/development.md."""
    if not os.environ.get("LIGHTNING_UNRELIABLE_DATA"):
        pytest.skip("LIGHTNING_UNRELIABLE_DATA is not set")
    return Path(os.environ["LIGHTNING_UNRELIABLE_DATA"]).resolve()
