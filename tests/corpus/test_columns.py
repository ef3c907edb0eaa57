import pytest

from lightning_unreliable import InputError
from lightning_unreliable.corpus import Columns, ReadOptions, load_corpus, read_corpus
from lightning_unreliable.parsing import Parser


def values(corpus, column):
    return corpus.table[column].to_pylist()


def test_usual_names_are_recognised_and_rivals_are_printed(save):
    corpus = read_corpus(
        save("news.csv", "Text,HEADLINE,Content,Link,Verdict\nt,h,c,http://a.quill.example/1,Fake\n")
    )
    assert corpus.table.drop_columns("id").to_pylist() == [
        {"title": "h", "body": "c", "site": "quill.example", "date": None, "label": "fake"}
    ]
    assert "body=Content (not Text), site=Link" in corpus.summary()


def test_a_given_column_serves_no_second_role(save):
    corpus = read_corpus(save("news.csv", "text,label,source\nx,a,s\n"), {"title": "TEXT", "site": ""})
    assert [values(corpus, column) for column in ("title", "body", "site")] == [["x"], [""], [None]]


def test_a_file_without_a_header_takes_positions_and_keeps_its_first_row(save):
    path = save("news.tsv", "a\tfirst\nb\ttitle\nlabel\ttext\n")
    assert values(read_corpus(path, {"title": 2, "label": "1"}), "title") == ["first", "title", "text"]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["Fake.csv", "True.csv"], ["fake", "true"]),
        (["fake/1.csv", "real/1.csv"], ["fake", "real"]),
        (["fake-news/reliable_2020.csv", "fake-news/unreliable_2020.csv"], ["reliable", "unreliable"]),
    ],
)
def test_the_label_may_come_from_a_name(names, labels, save, tmp_path):
    for name in names:
        save(name, f"title,type\nfrom {name},opinion\n")
    assert values(read_corpus(tmp_path), "label") == labels


def test_any_file_or_folder_name_can_be_asked_for(save, tmp_path):
    save("left/Quill.csv", "title\nx, and y\n")
    corpus = read_corpus(tmp_path, {"label": "folder_name", "site": "file_name"})
    assert [values(corpus, column) for column in ("title", "label", "site")] == [
        ["x, and y"],
        ["left"],
        ["quill"],
    ]


@pytest.mark.parametrize("word", ["dev", "valid", "validation"])
def test_parts_come_from_file_names_or_a_column(word, save, tmp_path):
    for name in ("train", word, "test"):
        save(f"files/{name}.csv", f"title,label\n{name},a\n")
    column = save("news.csv", f"title,label,Split\n{word},a,{word}\ntest,a,TEST\ntrain,a,train\n")
    by_name = read_corpus(tmp_path / "files")
    assert dict(zip(values(by_name, "title"), values(by_name, "part"), strict=True))[word] == "val"
    assert by_name.fingerprint == read_corpus(column).fingerprint


def test_without_labels_no_row_is_left_out_for_one(save):
    options = ReadOptions(columns=Columns(label="verdict"), label_map={"b": None})
    corpus = load_corpus(save("a.csv", "title,verdict\nx,a\ny,b\nz,\n"), options, labelled=False)
    assert values(corpus, "label") == ["a", None, None]
    assert values(load_corpus(save("b.csv", "title\nx; y\n"), options, labelled=False), "title") == ["x; y"]


def test_preferred_names_count_only_where_they_exist(save):
    path = save("news.csv", "title,kicker,site\nx,y,s\n")
    corpus = load_corpus(path, ReadOptions(), labelled=False, preferred=Columns(title="kicker", site="paper"))
    assert (values(corpus, "title"), values(corpus, "site")) == (["y"], ["s"])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            "headline,outlet,flag\nx,s,1\n",
            {},
            "no column for the label. The columns are headline, outlet, flag",
        ),
        ("site,label\ns,a\n", {}, "--data.columns.title"),
        ("a,x\nb,y\n", {}, "positions from 1"),
        ("title,label\nx,a\n", {"columns": {"site": "paper"}}, "no column paper.*--data.columns.site"),
        ("title,Title,label\nx,y,a\n", {}, "same name"),
        ("title,label\nx,a\n", {"columns": {"headline": "title"}}, "headline is no role"),
        ("title,label\nx,a\n", {"subset": "politifact"}, "no subsets"),
        ("title,label\nx,a\n", {"label_map": {"a": None}}, "every row was left out"),
        ("title,label\nx,a\n", {"encoding": "klingon"}, "--data.encoding"),
    ],
)
def test_unusable_columns_and_options_are_refused(content, options, message, save):
    with pytest.raises(InputError, match=message):
        read_corpus(save("fake_news.csv", content), **options)


@pytest.mark.parametrize(
    "label_map", ["{1: good, 7: null, false: 2}", '{"1": good, "7": null, "false": "2"}']
)
@pytest.mark.parametrize("from_yaml", [False, True])
def test_options_survive_the_command_line_and_a_saved_config(label_map, from_yaml, save):
    parser = Parser()
    parser.add_class_arguments(ReadOptions, "data")
    if from_yaml:
        config = parser.parse_string(f"data: {{label_map: {label_map}, columns: {{title: 1, label: 2}}}}")
    else:
        config = parser.parse_args(
            [f"--data.label_map={label_map}", "--data.columns.title=1", "--data.columns.label=2"]
        )
    for parsed in (config, parser.parse_string(parser.dump(config))):
        corpus = load_corpus(save("news.csv", "x,1.0\ny,7\nz,FALSE\n"), parser.instantiate(parsed).data)
        assert values(corpus, "label") == ["good", "2"]
        assert sum(sum(counts.values()) for counts in corpus.left_out.values()) == 1
