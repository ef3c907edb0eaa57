"""One LightningDataModule for each split strategy, and the batches that they give."""

from typing import TYPE_CHECKING

from lightning_unreliable._lazy import lazy_names

if TYPE_CHECKING:
    from lightning_unreliable.datamodules.articles import ArticleDataModule as ArticleDataModule
    from lightning_unreliable.datamodules.articles import PredictDataModule as PredictDataModule
    from lightning_unreliable.datamodules.batches import Batch as Batch
    from lightning_unreliable.datamodules.batches import Tokens as Tokens
    from lightning_unreliable.datamodules.splits import GivenSplitDataModule as GivenSplitDataModule
    from lightning_unreliable.datamodules.splits import RandomLabelDataModule as RandomLabelDataModule
    from lightning_unreliable.datamodules.splits import RandomSplitDataModule as RandomSplitDataModule
    from lightning_unreliable.datamodules.splits import SiteFoldDataModule as SiteFoldDataModule
    from lightning_unreliable.datamodules.splits import SiteSplitDataModule as SiteSplitDataModule
    from lightning_unreliable.datamodules.splits import SiteTimeSplitDataModule as SiteTimeSplitDataModule
    from lightning_unreliable.datamodules.splits import SplitDataModule as SplitDataModule
    from lightning_unreliable.datamodules.splits import TimeSplitDataModule as TimeSplitDataModule
    from lightning_unreliable.datamodules.tokenizer import ArticleTokenizer as ArticleTokenizer

# Imported on first use, so that the batches and the tokenizer need no Lightning.
__getattr__ = lazy_names(
    __name__,
    {
        "ArticleDataModule": "articles",
        "PredictDataModule": "articles",
        "Batch": "batches",
        "Tokens": "batches",
        "GivenSplitDataModule": "splits",
        "RandomLabelDataModule": "splits",
        "RandomSplitDataModule": "splits",
        "SiteFoldDataModule": "splits",
        "SiteSplitDataModule": "splits",
        "SiteTimeSplitDataModule": "splits",
        "SplitDataModule": "splits",
        "TimeSplitDataModule": "splits",
        "ArticleTokenizer": "tokenizer",
    },
)
