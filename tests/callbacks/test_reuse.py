"""What a module has learned is never passed off as unseen, whichever Trainer taught it."""

import copy

import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader

from lightning_unreliable.callbacks import SiteVote, run_folder
from lightning_unreliable.datamodules import SiteFoldDataModule
from lightning_unreliable.errors import InputError
from tests.running import new_trainer
from tests.stranger import BagOfWords, collate


@pytest.fixture
def fold(small_corpus):
    return lambda number: SiteFoldDataModule(small_corpus, collate_fn=collate, folds=3, fold=number)


@pytest.fixture
def trainer(tmp_path):
    return lambda: new_trainer(tmp_path, SiteVote(), max_epochs=1)


def in_training(trainer, model, data):
    trainer.test(model, data, verbose=False)
    return set(pd.read_parquet(run_folder(trainer) / "test/sites.parquet")["in_training"])


def test_a_trained_module_is_refused_on_another_fold(trainer, fold):
    trainer().fit(model := BagOfWords(), fold(0))
    with pytest.raises(InputError, match="Build a new module"):
        trainer().fit(model, fold(1))
    with pytest.raises(InputError, match="another split"):
        trainer().test(model, fold(1))
    assert in_training(trainer(), model, fold(0)) == {False}


def test_a_module_whose_weights_were_reset_starts_anew(trainer, fold):
    first = copy.deepcopy((model := BagOfWords()).state_dict())
    for number in range(2):
        model.load_state_dict(first)
        (own := trainer()).fit(model, fold(number))
        assert in_training(own, model, fold(number)) == {False}


@pytest.mark.parametrize(("returns", "expected"), [(("id", "label", "site"), True), (("id",), None)])
def test_training_on_a_loader_of_ones_own_is_not_taken_for_the_splits(trainer, fold, returns, expected):
    data, model, own = fold(0), BagOfWords(returns), trainer()
    articles = [*data.dataset("train"), *data.dataset("test")]
    own.fit(model, DataLoader(articles, batch_size=32, collate_fn=collate))
    assert in_training(own, model, data) == {expected}


def test_probabilities_in_place_of_a_logit_are_pointed_out(trainer):
    class Sigmoid(BagOfWords):
        def test_step(self, batch):
            return batch | {"logits": 0.1 + 0.8 * batch["label"]}

    with pytest.warns(UserWarning, match="before the sigmoid"):
        trainer().test(Sigmoid(), iter([{"label": torch.arange(30) % 2, "site": ["a"] * 30}]), verbose=False)
