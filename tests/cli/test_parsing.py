import pytest

from lightning_unreliable.cli import main


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--shares", "0.6,0.2,0.2", "not 0.6,0.2,0.2. Write a list as '[a, b]'"),
        ("--seen_size", "many", "seen_size takes a value of type int, not many."),
    ],
)
def test_a_value_of_the_wrong_type_is_told_in_plain_words(option, value, words, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["split", "demo", "--strategy", "site", "--out", str(tmp_path), option, value])
    assert words in capsys.readouterr().err
