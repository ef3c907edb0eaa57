from itertools import pairwise

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.words import normal_words, split_words


@given(st.lists(st.text(st.one_of(st.sampled_from("ab .\n\xa0é"), st.characters(codec="utf-8")))))
def test_splitting_a_batch_equals_splitting_each_text(texts):
    words = split_words(pa.array(["a sliced array", *texts], pa.string())[1:])
    found = [words.phrase(start, end) for start, end in pairwise(words.offsets)]
    assert found == [" ".join(normal_words(text)) for text in texts]


@given(st.lists(st.integers(0, 9)))
def test_rows_are_taken_as_arrow_takes_them(rows):
    table, rows = pa.table({"n": pa.chunked_array([[0, 1, 2], [], [3], range(4, 10)])}), np.array(rows, int)
    assert take_rows(table, rows).equals(table.take(rows))
