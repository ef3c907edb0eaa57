"""Files to one table of articles."""

from lightning_unreliable.corpus.articles import PARTS, Corpus
from lightning_unreliable.corpus.options import Columns, ReadOptions
from lightning_unreliable.corpus.reading import load_corpus, read_corpus, read_table

__all__ = ["PARTS", "Columns", "Corpus", "ReadOptions", "load_corpus", "read_corpus", "read_table"]
