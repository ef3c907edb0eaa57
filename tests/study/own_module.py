"""A user's model, which imports nothing of this package."""

import pytorch_lightning as pl
import torch
from sklearn.feature_extraction.text import HashingVectorizer


def collate(articles: list[dict]) -> dict:
    words = HashingVectorizer(n_features=512).transform([article["title"] for article in articles])
    return {
        "id": [article["id"] for article in articles],
        "words": torch.tensor(words.toarray(), dtype=torch.float32),
        "label": torch.tensor([article["label"] for article in articles]),
    }


class BagOfWords(pl.LightningModule):
    def __init__(self, rate: float = 0.1):
        super().__init__()
        self.head, self.rate = torch.nn.Linear(512, 2), rate

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.head(batch["words"]), batch["label"])

    def validation_step(self, batch):
        return {"id": batch["id"], "logits": self.head(batch["words"])}

    def test_step(self, batch, batch_idx, dataloader_idx=0):
        return self.validation_step(batch)

    def predict_step(self, batch):
        return self.validation_step(batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.rate)
