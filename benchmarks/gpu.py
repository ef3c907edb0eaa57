"""Time training through the real `fit` beside the Hugging Face Trainer, with nothing to download.

python -m benchmarks.gpu [--steps 50 --layers 12] [any option of benchmarks.models]

The weights are random, in roberta-base's shape, and the texts' lengths follow those of real headlines and articles.
Both sides take the GPU if there is one.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from tokenizers import Tokenizer, pre_tokenizers, processors
from tokenizers.models import WordLevel
from transformers import PreTrainedTokenizerFast, RobertaConfig, RobertaModel

from benchmarks import models

SPECIAL = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
WORDS = [f"w{number}" for number in range(50_265 - len(SPECIAL))]


def write_tokenizer(folder):
    """Returns the size of its vocabulary."""
    vocabulary = {word: index for index, word in enumerate([*SPECIAL.values(), *WORDS])}
    tokenizer = Tokenizer(WordLevel(vocabulary, SPECIAL["unk_token"]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL).save_pretrained(folder)
    return len(vocabulary)


def write_encoder(folder, layers):
    config = RobertaConfig(
        vocab_size=write_tokenizer(folder),
        max_position_embeddings=514,
        type_vocab_size=1,
        num_hidden_layers=layers,
    )
    RobertaModel(config).save_pretrained(folder)


def write_corpus(path, count):
    rng, words = np.random.default_rng(0), np.array(WORDS)

    def texts(median, spread):
        lengths = (median * rng.lognormal(0, spread, count)).astype(int).clip(2, 2000)
        return [" ".join(rng.choice(words, length)) for length in lengths]

    sites = np.arange(count) % 20
    columns = {
        "site": [f"site{site}.example" for site in sites],
        "label": np.where(sites % 2, "fake", "real"),
    }
    pd.DataFrame({"title": texts(14, 0.3), "body": texts(900, 0.7), **columns}).to_parquet(path)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=50, help="in each round")
    parser.add_argument("--layers", type=int, default=12)
    options, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        encoder, corpus = str(Path(folder, "encoder")), str(Path(folder, "generated.parquet"))
        write_encoder(encoder, options.layers)
        write_corpus(corpus, 32 * options.steps + 4)
        for work, batch_size in (("train-titles", 32), ("train-pairs", 8)):
            articles = str(batch_size * options.steps)
            models.main([corpus, work, "--articles", articles, "--encoder", encoder, *others])


if __name__ == "__main__":
    main()
