"""What a score rests on: an article's sentences, and a site's articles."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from lightning_unreliable.analysis.predictions import classes_of, probabilities_of

MOST_SENTENCES = 40
"""Each sentence costs a pass of the model, and an encoder reads fewer than these."""

Model = Callable[[list[str], list[str]], np.ndarray]
"""From titles and bodies to probabilities, with a row an article and a column a class."""

SENTENCES = pa.schema(
    {"field": pa.string(), "sentence": pa.string(), "probability_without": pa.float64(), "push": pa.float64()}
)
# A stop ends a sentence unless it follows an initial or a short title, as in "Dr. Lee", or lower case follows.
_END = regex.compile(
    r"""(?<!\b\p{Lu}\p{Ll}{0,2}\.)(?<=[.!?…]["'\p{Pf})]?)\s+(?=[^\p{Ll}\s])|(?<=\p{Ideographic}\p{STerm})\s*|\n\s*"""
)


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends, with the space after it.

    >>> text = "Dr. Lee spoke. Was it true? Yes"
    >>> [text[start:end] for start, end in sentences(text)]
    ['Dr. Lee spoke. ', 'Was it true? ', 'Yes']
    """
    start = 0
    for found in _END.finditer(text):
        if text[start : found.end()].strip():
            yield start, found.end()
            start = found.end()
    if text[start:].strip():
        yield start, len(text)


def explain_article(model: Model, title: str, body: str) -> pa.Table:
    """Remove the title, and each sentence of the body, in turn. The row that moved the score most is first.

    `probability_without` is that of the whole article's predicted class. `push` is how much the sentence adds to
    that class's log odds, which still tell sentences apart where every probability is nearly 1.
    """
    removed = [("title", title, "", body)] if title.strip() else []
    for start, end in islice(sentences(body), MOST_SENTENCES):
        removed.append(("body", body[start:end], title, body[:start] + body[end:]))
    probabilities = model([title, *(row[2] for row in removed)], [body, *(row[3] for row in removed)])
    best, tiny = probabilities[0].argmax(), np.finfo(float).tiny
    own, others = probabilities[:, best], np.delete(probabilities, best, axis=1).sum(axis=1)
    odds = np.log(own + tiny) - np.log(others + tiny)
    pushes = odds[0] - odds[1:]
    columns = [[row[0] for row in removed], [row[1].strip() for row in removed], own[1:], pushes]
    return pa.table(columns, schema=SENTENCES).take(np.argsort(-abs(pushes), kind="stable"))


def telling_rows(predictions: pa.Table, site: str, name: str, count: int = 3) -> Sequence[int]:
    """The rows of a site's articles that are likeliest to be of the class `name`."""
    rows = pc.indices_nonzero(pc.equal(predictions["site"], site)).to_numpy()
    chances = probabilities_of(predictions.take(rows))[:, classes_of(predictions).index(name)]
    return rows[np.argsort(-chances, kind="stable")[:count]].tolist()
