"""PATH and the reading options, for the commands that take a corpus as their first argument."""

from collections.abc import Callable

from jsonargparse import Namespace

from lightning_unreliable.corpus import Corpus, ReadOptions, load_corpus
from lightning_unreliable.parsing import Parser


def add_corpus_arguments(parser: Parser) -> Callable[[Namespace], Corpus]:
    """Add PATH and `--data.*`, and return the function that reads the corpus from the parsed arguments."""
    parser.add_argument(
        "path",
        nargs="+",
        metavar="PATH",
        help="files, folders, archives or globs; demo is a synthetic corpus",
    )
    parser.add_class_arguments(ReadOptions, "data")

    def read(arguments: Namespace) -> Corpus:
        paths = arguments.path
        return load_corpus(paths if len(paths) > 1 else paths[0], parser.instantiate(arguments).data)

    return read
