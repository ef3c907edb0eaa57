"""Somebody's own Lightning project. It imports nothing of lightning_unreliable."""

import pytorch_lightning as pl
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from torch.utils.data import DataLoader
from torchmetrics import SumMetric

WIDTH = 256


def features(titles):
    return torch.tensor(HashingVectorizer(n_features=WIDTH).transform(titles).toarray(), dtype=torch.float32)


def collate(articles):
    return {
        "x": features([article["title"] for article in articles]),
        "label": torch.tensor([article["label"] for article in articles]),
        **{name: [article[name] for article in articles] for name in ("id", "site")},
    }


class BagOfWords(pl.LightningModule):
    """Its evaluation steps return the logits, the embedding, and the keys of the batch that `returns` names."""

    def __init__(self, returns: tuple[str, ...] = ("id", "label", "site")):
        super().__init__()
        self.returns = returns
        self.head, self.validated = torch.nn.Linear(WIDTH, 2), SumMetric()
        self.trained_on_ids = []

    def training_step(self, batch):
        self.trained_on_ids.append(batch["id"])
        return torch.nn.functional.cross_entropy(self.head(batch["x"]), batch["label"])

    def validation_step(self, batch):
        self.validated.update(len(batch["x"]))
        self.log("validated", self.validated, batch_size=1)
        return self.test_step(batch)

    def test_step(self, batch, batch_idx=0, dataloader_idx=0):
        outputs = {"logits": self.head(batch["x"]), "embedding": batch["x"]}
        return outputs | {name: batch[name] for name in self.returns}

    def predict_step(self, batch):
        return self.test_step(batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.1)


class Articles(pl.LightningDataModule):
    """Stock DataLoaders over lists of articles."""

    def __init__(self, train, val, test):
        super().__init__()
        self.train, self.val, self.test = train, val, test

    def train_dataloader(self):
        return DataLoader(self.train, batch_size=16, shuffle=True, collate_fn=collate)

    def val_dataloader(self):
        return DataLoader(self.val, batch_size=16, collate_fn=collate)

    def test_dataloader(self):
        return DataLoader(self.test, batch_size=16, collate_fn=collate)
