"""Write a sample of each stored format into a new folder: python -m tests.samples.make FOLDER"""

import contextlib
import lzma
import shutil
import sys
from pathlib import Path

from lightning_unreliable.cli import main
from tests.running import NO_WANDB, run, write_corpus
from tests.tiny import save_encoder


def make():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 34}
    encoder = save_encoder("roberta", "encoder", words=300, **sizes)
    corpus = write_corpus("news.parquet", articles=240, sites=12)
    options = ["--data.path", corpus, "--model.encoder", encoder, "--model.max_length", "32", *NO_WANDB]
    options += ["--trainer.precision", "32-true"]  # which every machine has
    options += ["--embeddings.per_site", "2"]
    run("fit", "title", "--config", "site_split.yaml", "--trainer.max_epochs", "1", *options)
    run("fit", "robust", "--config", "robust.yaml", *options)
    Path("robust/checkpoints/last.ckpt").unlink()
    best = Path("robust/checkpoints/best.ckpt")  # most of its hashed words' weights are zero
    best.with_suffix(".ckpt.xz").write_bytes(lzma.compress(best.read_bytes()))
    best.unlink()
    main(["split", corpus, "--strategy", "site", "--out", "split"])
    grid = ["--models", "[probe]", "--strategies", "[site]", "--seeds", "2", "--report", "false"]
    main(["study", "--data.path", corpus, "--out", "study", *grid, *NO_WANDB])
    shutil.rmtree("study/.locks")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        make()
