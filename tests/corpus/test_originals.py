import gzip

import pandas as pd
import pytest

from lightning_unreliable import InputError
from lightning_unreliable.corpus import read_corpus, read_table


def test_originals_follow_the_corpus_row_for_row(save, tmp_path):
    path = save("a/news.csv", ",headline,label,views\n0,x,a,7\n1,left out,,8\n2,y,B,9\n")
    pd.DataFrame({"title": ["z"], "label": ["a"], "views": [5], "tags": [["t"]]}).to_parquet(
        tmp_path / "b.parquet"
    )
    corpus = read_corpus(tmp_path)
    assert corpus.table["title"].to_pylist() == ["x", "y", "z"]
    assert corpus.originals(text=False).to_pydict() == {
        "column_1": ["0", "2", None],
        "label": ["a", "B", "a"],
        "views": ["7", "9", "5"],
        "tags": [None, None, ["t"]],
        "source_file": ["a/news.csv", "a/news.csv", "b.parquet"],
        "source_row": [1, 3, 1],
    }
    assert corpus.originals()["headline"].to_pylist() == ["x", "y", None]
    path.write_text("headline,label\nother,a\n")
    with pytest.raises(InputError, match="has changed since it was read"):
        corpus.originals()


def test_originals_span_batches():
    frame = pd.DataFrame({"title": map(str, range(5000)), "label": ["a", None] * 2500, "own": range(5000)})
    corpus = read_corpus(frame)
    assert corpus.originals()["own"].to_pylist() == corpus.table["title"].to_pylist()


@pytest.mark.parametrize(
    "card", ["", "---\nconfigs:\n- {config_name: default, data_files: articles.parquet}\n---\n"]
)
def test_a_cleaned_folder_is_read_by_our_columns_and_keeps_its_origins(card, save, tmp_path):
    save("README.md", card)
    save("changes.csv", "title,label\nremoved,a\n")
    save("manifest.json", '{"format_version": 1, "corpus": {}, "classes": ["Good"], "cleaning": {}}')
    ours = {"id": "1", "title": "x", "body": "", "site": None, "date": None, "label": "Good"}
    theirs = {"url": "quill.example", "split": "test", "source_file": "old.csv", "source_row": 9}
    pd.DataFrame([ours | theirs]).to_parquet(tmp_path / "articles.parquet")
    corpus = read_corpus(tmp_path)
    assert corpus.table.to_pylist() == [ours]
    assert corpus.originals().to_pylist() == [ours | theirs]


TABLE = pd.DataFrame({"key": ["1", "2"], "guess": ["NA", "b"]})
WRITERS = {
    "t.csv": lambda path: TABLE.to_csv(path, index=False, sep=";"),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.to_csv(index=False).encode())),
    "t.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "t.parquet": TABLE.to_parquet,
    "t.xlsx": lambda path: TABLE.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_table_is_read_in_its_own_columns(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert read_table(tmp_path / name).to_pydict() == read_table(TABLE).to_pydict() == TABLE.to_dict("list")


def test_a_table_is_found_under_a_title_and_needs_rows(save):
    path = save("t.csv", "My results\n\nkey, guess\n1, a\n")
    assert read_table(path, ["key", "guess"]).to_pydict() == {"key": ["1"], "guess": ["a"]}
    with pytest.raises(InputError, match="has no rows"):
        read_table(save("empty.csv", "key,guess\n"))
