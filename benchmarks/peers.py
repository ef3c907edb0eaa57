"""The same work as one would write it with the Hugging Face Trainer, a stock model or ONNX Runtime.

python -m benchmarks.peers PARTS OUT ENCODER PRECISION      runs a whole fit on a folder that `split` wrote
"""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import pandas as pd
import torch
from datasets import Dataset
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

NO_DOWNLOADS = {"use_kernels": False}  # on a GPU, transformers would fetch kernels from the Hub


def device():
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def now():
    """The time once the device has finished its work."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed_rounds(score, batches, rounds):
    times = [now()]
    for _ in range(rounds):
        for batch in batches:
            score(batch)
        times.append(now())
    return [end - start for start, end in pairwise(times)]


def hf_trainer(parts, folder, encoder, pair, precision, **arguments):
    """A Trainer with the paper's recipe, and the tokenised parts."""
    classes = sorted(set(parts["train"]["label"]))
    tokenizer = AutoTokenizer.from_pretrained(encoder)

    def encode(rows):
        texts = [rows["title"], rows["body"]][: 1 + pair]
        encoded = tokenizer(*texts, truncation=True, max_length=512 if pair else 128)
        return {**encoded, "labels": [classes.index(label) for label in rows["label"]]}

    encoded = {
        name: part.map(encode, batched=True, remove_columns=part.column_names) for name, part in parts.items()
    }
    batch_size = 8 if pair else 32
    trainer = Trainer(
        AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=len(classes), **NO_DOWNLOADS),
        TrainingArguments(
            folder,
            per_device_train_batch_size=batch_size,
            per_device_eval_batch_size=batch_size,
            learning_rate=2e-5 if pair else 5e-5,
            max_grad_norm=0 if pair else 1.0,
            optim="adamw_torch_fused",
            bf16=precision == "bf16",
            use_cpu=device().type == "cpu",
            report_to="none",
            disable_tqdm=True,
            **arguments,
        ),
        train_dataset=encoded["train"],
        eval_dataset=encoded.get("val"),
        processing_class=tokenizer,
        compute_metrics=lambda scores: {
            "accuracy": (scores.predictions.argmax(1) == scores.label_ids).mean()
        },
    )
    trainer.remove_callback(PrinterCallback)
    return trainer, encoded


class EpochClock(TrainerCallback):
    def __init__(self):
        self.seconds = []

    def on_epoch_begin(self, *args, **kwargs):
        self.start = now()

    def on_epoch_end(self, *args, **kwargs):
        self.seconds.append(now() - self.start)


def train(job, **arguments):
    parts, clock = {"train": Dataset(job.articles)}, EpochClock()
    arguments |= {"num_train_epochs": job.rounds, "save_strategy": "no"}
    with tempfile.TemporaryDirectory() as folder:
        trainer, _ = hf_trainer(parts, folder, job.encoder, job.pair, job.precision, **arguments)
        trainer.add_callback(clock)
        trainer.train()
    return clock.seconds


class Scorer(torch.nn.Module):
    """Logits for titles, and the mean of the last layer for pairs."""

    def __init__(self, job):
        super().__init__()
        kind = AutoModel if job.pair else AutoModelForSequenceClassification
        dtype = torch.bfloat16 if job.precision == "bf16" else torch.float32
        self.pair, self.model = job.pair, kind.from_pretrained(job.encoder, dtype=dtype, **NO_DOWNLOADS)
        self.eval()

    def forward(self, input_ids, attention_mask):
        outputs = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        if not self.pair:
            return outputs
        return (outputs * attention_mask[..., None]).sum(dim=1) / attention_mask.sum(dim=1, keepdim=True)


INPUTS = ["input_ids", "attention_mask"]


def _padded_batches(job):
    return [[tokens.padded()[name] for name in INPUTS] for tokens in job.sorted_batches()]


@torch.inference_mode()
def score(job):
    model = Scorer(job).to(device())
    return timed_rounds(
        lambda batch: model(*(each.to(device()) for each in batch)), _padded_batches(job), job.rounds
    )


def score_with_onnx(job, folder):
    """The model is exported to `folder` first, unless it is there."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    stem = f"{Path(job.encoder).name}-{'pairs' if job.pair else 'titles'}"
    files = {precision: Path(folder, f"{stem}-{precision}.onnx") for precision in ("float32", "int8")}
    batches = _padded_batches(job)
    inputs = [{name: each.numpy() for name, each in zip(INPUTS, batch, strict=True)} for batch in batches]
    if not files["int8"].exists():
        Path(folder).mkdir(parents=True, exist_ok=True)
        model, ids = Scorer(job), batches[0][0][:2, :8]
        example = ids, torch.ones_like(ids).tril(5)  # with padding, so that the mask is traced
        axes = {name: {0: "articles", 1: "tokens"} for name in INPUTS}
        torch.onnx.export(
            model, example, files["float32"], input_names=INPUTS, dynamic_axes=axes, dynamo=False
        )
        (exported,) = onnxruntime.InferenceSession(files["float32"]).run(None, inputs[0])
        with torch.no_grad():
            torch.testing.assert_close(torch.tensor(exported), model(*batches[0]), rtol=0, atol=1e-3)
        quantize_dynamic(files["float32"], files["int8"], op_types_to_quantize=["MatMul"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(files[job.precision], options)
    return timed_rounds(lambda batch: session.run(None, batch), inputs, job.rounds)


def fit(parts, out, encoder, precision):
    """Three epochs on titles, a checkpoint after each, and the best one scored on the other parts."""
    datasets = {
        path.stem: Dataset.from_pandas(pd.read_parquet(path)) for path in Path(parts).glob("*.parquet")
    }
    choice = {"load_best_model_at_end": True, "metric_for_best_model": "accuracy", "save_total_limit": 1}
    trainer, encoded = hf_trainer(
        datasets, out, encoder, False, precision, eval_strategy="epoch", save_strategy="epoch", **choice
    )
    trainer.train()
    for part in datasets.keys() - {"train", "val"}:
        print(part, trainer.evaluate(encoded[part]))


if __name__ == "__main__":
    fit(*sys.argv[1:])
