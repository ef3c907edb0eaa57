from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.probes import Probes, count_words
from lightning_unreliable.probes.salience import pmi, salient_words
from lightning_unreliable.splits import SplitOptions, split_corpus


def test_site_lookup_gives_a_sites_usual_training_label_and_otherwise_the_majority():
    rng = np.random.default_rng(0)
    sites = [None if n % 10 == 0 else f"site{rng.integers(150)}" for n in range(400)]
    labels = rng.choice(["a", "b", "c"], 400, p=[0.25, 0.5, 0.25])
    corpus = read_corpus(pa.table({"title": [f"t{n}" for n in range(400)], "site": sites, "label": labels}))
    split, probes = split_corpus(corpus, "random", options=SplitOptions(balance=False)), Probes(corpus)
    train = split.table(corpus, "train").to_pylist()

    for row in probes.predict(probes.site_lookup(split), split, "test").to_pylist():
        known = Counter(own["label"] for own in train if row["site"] and own["site"] == row["site"])
        assert row["prediction"] == (max(sorted(known), key=known.get) if known else "b")
    assert set(probes.predict(probes.majority(split), split, "test")["prediction"].to_pylist()) == {"b"}


def test_pmi_follows_its_formula_on_articles_not_occurrences():
    table = pa.table({"title": ["hoax hoax rain", "hoax", "rain", "rain"], "body": [""] * 4})
    scores = pmi(count_words(table, "title"), np.array(["a", "b", "b", "b"]), smoothing=0)
    np.testing.assert_allclose(
        scores, np.log([[(1 / 2) / 0.25, (1 / 2) / 0.75], [(1 / 3) / 0.25, (2 / 3) / 0.75]])
    )


@pytest.mark.parametrize("measure", ["weight", "pmi"])
def test_salient_words_tell_a_signal_from_a_house_style(measure):
    rows = [
        {"title": f"news {'hoax' if site < 5 else 'study'} {'zorg' * (site == 0)}", "body": ""}
        | {"site": f"site{site}", "label": "fake" if site < 5 else "true"}
        for site in range(10)
        for _ in range(10)
    ]
    table = pa.Table.from_pylist(rows)
    signal, style = salient_words(count_words(table, "title"), table, top=2)[measure]["fake"]
    assert (signal.word, signal.articles, signal.sites, signal.house_style) == ("hoax", 50, 5, False)
    assert (style.word, style.sites, style.top_site, style.house_style) == ("zorg", 1, "site0", True)
