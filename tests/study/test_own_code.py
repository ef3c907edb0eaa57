import sys

import pytest

from lightning_unreliable.study.own_code import own_code

FILES = {
    "mine.py": """
import torch
import my_layers
from my_words import split

SCALE = 2
started = 1

class Base(torch.nn.Module):
    rate = 0.1

class Model(Base):
    def forward(self, x):
        return my_layers.Net()(x) * SCALE * started

def collate(texts):
    return [split(text) for text in texts]

def plot():
    return "chart"
""",
    "my_layers.py": "class Net:\n    width = 8\n",
    "my_words.py": "def split(text):\n    return text.lower()\n\ndef unused():\n    return 'idle'\n",
}


@pytest.fixture
def code(tmp_path, monkeypatch):
    def of_edited(old, new):
        (folder := tmp_path / f"with {new}").mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            found = own_code(
                "mine.Model", ["mine.collate", "torch.optim.Adam", "lightning_unreliable.callbacks.SiteVote"]
            )
        for name in FILES:
            del sys.modules[name.removesuffix(".py")]
        return found

    return of_edited


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("(x) *", "(x) +", True),
        ("0.1", "0.2", True),
        ("width = 8", "width = 9", True),
        ("lower", "upper", True),
        ("SCALE = 2", "SCALE = 3", True),
        ("in texts]", "in texts if text]", True),
        ("chart", "figure", False),
        ("idle", "spare", False),
    ],
)
def test_only_an_edit_to_code_that_a_fit_runs_changes_it(code, old, new, matters):
    assert (code(old, new) != code(old, old)) == matters


def test_the_libraries_are_no_part_of_it(code):
    assert not any("class Adam" in source or "SiteVote" in source for source in code("", ""))
