import numpy as np
import pytest

from lightning_unreliable.corpus import demo, read_corpus
from lightning_unreliable.splits import STRATEGIES, split_corpus


def test_the_seed_alone_decides_the_articles():
    assert demo.generate(1, articles=60) == demo.generate(1, articles=60) != demo.generate(2, articles=60)


def test_the_planted_truth_is_there():
    rows = demo.generate(articles=4000, style=0.5, signal=0.8, syndicated=0.05).to_pandas().set_index("id")
    copies, originals = rows[rows.copy_of.notna()], rows[rows.copy_of.isna()]
    assert (originals.tone == originals.label).mean() == pytest.approx(0.8, abs=0.03)
    assert originals.styled.drop(copies.copy_of).mean() == pytest.approx(0.5, abs=0.03)
    assert not copies.title.str.contains(":").any()
    assert all(
        row.styled == row.title.startswith(f"{row.site.split()[1]}:") for row in originals.itertuples()
    )
    assert len(copies) / len(rows) == pytest.approx(0.05, abs=0.015)
    assert np.array_equal(
        copies[["title", "body", "label"]], rows.loc[copies.copy_of, ["title", "body", "label"]]
    )
    assert (copies.site.to_numpy() != rows.site[copies.copy_of].to_numpy()).all()
    assert rows.groupby("site").label.nunique().max() == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_leaves_usable_parts(strategy):
    corpus = read_corpus("demo")
    assert corpus.synthetic
    assert min(map(len, split_corpus(corpus, strategy).parts.values())) >= 40
