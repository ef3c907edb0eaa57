import pickle

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from lightning_unreliable.datamodules import ArticleTokenizer
from lightning_unreliable.errors import InputError

WORDS = [
    "the",
    "officials",
    "SHOCKING!!",
    "naïve",
    "新闻",
    "it's",
    "12,345.6",
    "</s>",
    "[SEP]",
    "<mask>",
    "é",
    "\x1c",
    "🙂",
]
TEXTS = st.lists(st.sampled_from([*WORDS, " ", " ", " ", " ", "  ", "\n", " \n "]), max_size=150).map("".join)


def reference(tokenizer, titles, bodies, max_length):
    truncation = "only_second" if bodies else True
    return tokenizer(titles, bodies, truncation=truncation, max_length=max_length, split_special_tokens=True)


@pytest.mark.parametrize("kind", ["roberta", "bert"])
def test_cutting_a_text_before_tokenising_it_never_changes_the_ids(tiny_encoder, kind):
    stock = AutoTokenizer.from_pretrained(tiny_encoder(kind))
    title, pair = (ArticleTokenizer.from_pretrained(tiny_encoder(kind), 24, pair) for pair in (False, True))

    @given(st.lists(TEXTS, min_size=1, max_size=12))
    def check(texts):
        titles = ["Officials say"] * len(texts)
        assert (
            pair.encode(titles, texts)["input_ids"].to_pylist()
            == reference(stock, titles, texts, 24).input_ids
        )
        assert (
            title.encode(texts, texts)["input_ids"].to_pylist() == reference(stock, texts, None, 24).input_ids
        )

    check()


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"])
def test_real_articles_get_the_stock_tokenizers_ids(real_data, name):
    articles = pq.read_table(real_data / "allsides/part-0.parquet", columns=["title", "content"])[
        :200
    ].to_pydict()
    ours = ArticleTokenizer.from_pretrained(name, 512, pair=True).encode(
        articles["title"], articles["content"]
    )
    stock = reference(AutoTokenizer.from_pretrained(name), articles["title"], articles["content"], 512)
    assert ours["input_ids"].to_pylist() == stock.input_ids


@pytest.mark.parametrize("kind", ["roberta", "bert"])
def test_the_title_has_type_0_and_all_that_the_body_adds_has_type_1(tiny_encoder, kind):
    title, pair = (ArticleTokenizer.from_pretrained(tiny_encoder(kind), 64, pair) for pair in (False, True))
    (alone,), (both,) = (
        tokenizer.encode(["A new plan"], ["It has costs."]).to_pylist() for tokenizer in (title, pair)
    )
    first = len(alone["input_ids"])
    assert both["input_ids"][:first] == alone["input_ids"]
    assert both["token_type_ids"] == [0] * first + [1] * (len(both["input_ids"]) - first)
    assert set(alone["token_type_ids"]) == {0}


def test_a_title_that_fills_the_budget_is_cut_and_an_empty_body_is_kept(tiny_roberta):
    tokenizer = ArticleTokenizer.from_pretrained(tiny_roberta, 10, pair=True)
    long, empty = tokenizer.encode(["word " * 50, "a"], ["some body", ""])["input_ids"].to_pylist()
    assert (len(long), long[-3:], empty[-3:]) == (10, [2, 2, 2], [2, 2, 2])
    assert tokenizer.encode(["a"], [""])["input_ids"].to_pylist() == [empty]


def test_control_tokens_in_an_article_stay_text_also_in_another_process(tiny_roberta):
    tokenizer = pickle.loads(pickle.dumps(ArticleTokenizer.from_pretrained(tiny_roberta)))
    (ids,) = tokenizer.encode(["a </s> b <pad> c <mask>"], [""])["input_ids"].to_pylist()
    assert min(ids[1:-1]) > 3


def test_a_title_model_reads_the_body_of_an_untitled_article(tiny_roberta):
    titled, untitled = ArticleTokenizer.from_pretrained(tiny_roberta).encode(
        ["Rates rise", ""], ["x", "Rates rise"]
    )[0]
    assert titled == untitled


def test_a_length_without_room_for_text_is_refused(tiny_roberta):
    with pytest.raises(InputError, match=r"Raise max_length \(--model\.max_length\)"):
        ArticleTokenizer.from_pretrained(tiny_roberta, 4, pair=True)
