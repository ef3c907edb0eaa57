"""Time a training step in bf16 on a GPU, beside the step that the Hugging Face Trainer takes.

python -m benchmarks.gpu [--steps 50 --rounds 3 --device cuda]

It downloads nothing and needs only torch, transformers and NumPy: the weights are random, in roberta-base's
shape, and the lengths follow those of real headlines and articles. Both sides run in the same plain loop,
with SDPA and fused AdamW, so neither pays for its Trainer.
"""

import argparse
import statistics
import time

import numpy as np
import torch
from torch.nn import functional
from transformers import RobertaConfig, RobertaForSequenceClassification

from lightning_unreliable.datamodules.batches import Tokens
from lightning_unreliable.models.encoder import Encoder
from lightning_unreliable.terminal import aligned

# Batch size, and the median, spread and limit of log-normal lengths.
WORK = {"titles": (32, 16, 0.3, 128), "pairs": (8, 900, 0.7, 512)}


def make_batches(work, steps):
    size, median, spread, limit = WORK[work]
    rng = np.random.default_rng(0)
    for _ in range(steps):
        lengths = (median * rng.lognormal(0, spread, size)).astype(int).clip(4, limit)
        ids = [rng.integers(4, 50_000, length) for length in lengths]
        yield Tokens.pack(ids, [np.zeros_like(article) for article in ids], pad_id=1)


def seconds_a_step(model, optimizer, forward, batches, device):
    start = time.perf_counter()
    for batch in batches:
        moved = {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}
        with torch.autocast(device, torch.bfloat16):
            logits = forward(moved)
        functional.cross_entropy(logits.float(), torch.arange(len(logits), device=device) % 2).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    logits.sum().item()  # waits for the device
    return (time.perf_counter() - start) / len(batches)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()

    config = RobertaConfig(vocab_size=50265, max_position_embeddings=514, num_hidden_layers=options.layers)
    model = RobertaForSequenceClassification(config).to(options.device)
    encoder, optimizer = Encoder(model), torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    rows = [["", "ours, ms a step", "stock, ms a step", "times ours"]]
    for work in WORK:
        tokens = list(make_batches(work, options.steps))
        sides = [
            (lambda batch: encoder(Tokens(**batch))[0], [vars(batch) for batch in tokens]),
            (lambda batch: model(**batch).logits, [batch.padded() for batch in tokens]),
        ]
        # The first round warms up.
        rounds = [
            [seconds_a_step(model, optimizer, *side, options.device) for side in sides]
            for _ in range(options.rounds + 1)
        ][1:]
        ours, stock = map(statistics.median, zip(*rounds, strict=True))
        rows.append([work, f"{1000 * ours:.1f}", f"{1000 * stock:.1f}", f"{stock / ours:.2f}"])
    print(aligned(rows))


if __name__ == "__main__":
    main()
