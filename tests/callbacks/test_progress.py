import logging
from types import SimpleNamespace

import pytorch_lightning as pl
from pytorch_lightning.demos.boring_classes import BoringModel

from lightning_unreliable.callbacks import progress


def test_a_line_a_minute_gives_the_time_left(monkeypatch, caplog):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))

    class TakesTenSeconds(BoringModel):
        def step(self, batch):
            clock.now += 10
            return super().step(batch)

    trainer = pl.Trainer(
        accelerator="cpu",
        max_epochs=2,
        limit_train_batches=8,
        limit_val_batches=0,
        limit_test_batches=8,
        logger=False,
        enable_checkpointing=False,
        callbacks=[progress.ProgressLines()],
    )
    with caplog.at_level(logging.INFO, progress.log.name):
        trainer.fit(TakesTenSeconds())
        trainer.test(TakesTenSeconds(), verbose=False)
    lines = [record.message for record in caplog.records if record.name == progress.log.name]
    assert [(line.split(", loss")[0].split(";")[0], line.split("; ")[1]) for line in lines] == [
        ("Epoch 1 of 2, step 1 of 16", "about 0:02:30 left"),
        ("Epoch 1 of 2, step 7 of 16", "about 0:01:30 left"),
        ("Epoch 2 of 2, step 13 of 16", "about 0:00:30 left"),
        ("Scoring, batch 3 of 8", "about 0:00:50 left"),
    ]
