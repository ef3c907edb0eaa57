import pytest

from lightning_unreliable.datamodules import SiteSplitDataModule
from tests.stranger import Articles, collate


@pytest.fixture
def data(small_corpus):
    return SiteSplitDataModule(small_corpus, split_seed=0, collate_fn=collate)


@pytest.fixture(scope="module")
def theirs(small_corpus):
    """A DataModule of somebody's own. Its test part has an odd size, and five articles of training sites."""
    ours = SiteSplitDataModule(small_corpus, split_seed=0)
    train, val, test, seen = (ours.dataset(part).to_list() for part in ("train", "val", "test", "seen"))
    return Articles(train, val, test + seen[:5])
