"""The paper's recipes as one would write them with the Hugging Face Trainer and pipeline.

python benchmarks/peers.py fit PARTS OUT | predict PARTS MODEL      (PARTS is a folder that `split` wrote)
"""

import sys
from pathlib import Path

import pandas as pd
from datasets import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PrinterCallback,
    Trainer,
    TrainingArguments,
    pipeline,
)

ENCODER = "FacebookAI/roberta-base"


def hf_trainer(parts, folder, pair, padding=False, **arguments):
    classes = sorted(set(parts["train"]["label"]))
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)

    def encode(rows):
        texts = [rows["title"], rows["body"]][: 1 + pair]
        encoded = tokenizer(*texts, truncation=True, max_length=512 if pair else 128, padding=padding)
        return {**encoded, "labels": [classes.index(label) for label in rows["label"]]}

    encoded = {
        name: part.map(encode, batched=True, remove_columns=part.column_names) for name, part in parts.items()
    }
    batch_size = 8 if pair else 32
    trainer = Trainer(
        AutoModelForSequenceClassification.from_pretrained(ENCODER, num_labels=len(classes)),
        TrainingArguments(
            folder,
            per_device_train_batch_size=batch_size,
            per_device_eval_batch_size=batch_size,
            learning_rate=2e-5 if pair else 5e-5,
            max_grad_norm=0 if pair else 1.0,
            optim="adamw_torch_fused",
            use_cpu=True,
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
    trainer.parts = encoded
    return trainer


def fit(parts, out):
    """Three epochs, a checkpoint after each, and the best one scored on the other parts."""
    datasets = {
        path.stem: Dataset.from_pandas(pd.read_parquet(path)) for path in Path(parts).glob("*.parquet")
    }
    choice = {"load_best_model_at_end": True, "metric_for_best_model": "accuracy", "save_total_limit": 1}
    trainer = hf_trainer(datasets, out, pair=False, eval_strategy="epoch", save_strategy="epoch", **choice)
    trainer.train()
    for part in datasets.keys() - {"train", "val"}:
        print(part, trainer.evaluate(trainer.parts[part]))


def predict(parts, model):
    titles = [title for path in Path(parts).glob("*.parquet") for title in pd.read_parquet(path).title]
    print(len(pipeline("text-classification", model)(titles, batch_size=32, truncation=True)))


if __name__ == "__main__":
    {"fit": fit, "predict": predict}[sys.argv[1]](*sys.argv[2:])
