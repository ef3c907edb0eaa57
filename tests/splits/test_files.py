import errno
import json
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lightning_unreliable.cli import main
from lightning_unreliable.corpus import demo, read_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.splits import Split, load_split, read_manifest, save_split, split_corpus


def split_command(*args):
    main(["split", *map(str, args)])


@pytest.mark.parametrize("strategy", ["site", "random_label"])
def test_a_stored_split_loads_onto_the_same_articles_in_any_order(strategy, tmp_path):
    table = demo.generate()
    corpus, shuffled = read_corpus(table), read_corpus(table.take(np.arange(len(table))[::-1]))
    split = split_corpus(corpus, strategy)
    save_split(split, corpus, tmp_path)
    loaded = load_split(tmp_path, shuffled)
    assert (loaded.manifest, list(loaded.parts)) == (split.manifest, list(split.parts))
    assert all(loaded.table(shuffled, part).equals(split.table(corpus, part)) for part in split.parts)
    assert pq.read_schema(tmp_path / "split.parquet").names == ["id", "part", "label"]


def test_a_stored_split_refuses_another_corpus_and_damaged_files(tmp_path):
    corpus = read_corpus("demo")
    for seed in (0, 1):
        save_split(split_corpus(corpus, "site", seed), corpus, tmp_path / str(seed))
    run = tmp_path / "0"
    with pytest.raises(InputError, match="is not the corpus that was split"):
        load_split(run, read_corpus(demo.generate(seed=1)))
    (tmp_path / "1/split.parquet").replace(run / "split.parquet")
    with pytest.raises(InputError, match="is not the split"):
        load_split(run, corpus)
    (run / "split.parquet").write_text("cut short")
    with pytest.raises(InputError, match="damaged"):
        load_split(run, corpus)
    (run / "manifest.json").write_text(json.dumps(read_manifest(run) | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        load_split(run, corpus)


def test_a_part_is_the_same_in_blocks(monkeypatch):
    corpus = read_corpus("demo")
    split = split_corpus(corpus, "random")
    monkeypatch.setattr("lightning_unreliable.splits.split._BLOCK_BYTES", 20_000)
    blocks = list(split.blocks(corpus, "train", ["id", "body"]))
    assert len(blocks) > 3
    assert pa.concat_tables(blocks).equals(corpus.table.select(["id", "body"]).take(split.parts["train"]))


@pytest.mark.parametrize("strategy", ["random", "site", "time", "site_time", "random_label"])
def test_what_the_command_writes_reads_back_unchanged_under_given(strategy, tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    split_command("demo", "--strategy", strategy, "--seed", 3, "--out", first)
    assert f"{strategy} split of demo (synthetic), seed 3" in capsys.readouterr().out
    split_command(first, "--strategy", "given", "--out", second)
    files = [f"{part}.parquet" for part in ["train", "val", "test", *["seen"] * strategy.startswith("site")]]
    assert {path.name for path in first.iterdir()} == {*files, "manifest.json"}
    for name in files:
        assert pq.read_schema(first / name).names == ["id", "title", "body", "site", "date", "label"]
        assert pq.read_table(first / name).equals(pq.read_table(second / name))
    assert read_manifest(first)["parts"] == read_manifest(second)["parts"]
    assert read_manifest(second)["corpus"]["synthetic"]


def test_the_command_takes_several_files_and_the_reading_and_split_options(tmp_path):
    table = demo.generate().select(["title", "site", "label"]).rename_columns(["title", "who", "label"])
    paths = [tmp_path / "one.parquet", tmp_path / "two.parquet"]
    pq.write_table(table[:500], paths[0])
    pq.write_table(table[500:], paths[1])
    options = ["--data.columns.site", "who", "--balance", "false", "--shares", "[0.6, 0.2, 0.2]"]
    split_command(*paths, *options, "--out", tmp_path / "out")
    manifest = read_manifest(tmp_path / "out")
    assert manifest["corpus"]["articles"] == len(table)
    assert (manifest["options"]["balance"], manifest["options"]["shares"]) == (False, [0.6, 0.2, 0.2])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--out", "earlier"], "never overwritten"),
        (["--out", "earlier/train.parquet"], "never overwritten"),
        (["--out", "earlier/train.parquet/inside"], "could not be written"),
        (["--out", "new/deep", "--cut_date", "2020-01-01"], "applies to site_time"),
        (["--out", "new/deep", "--seed", "-1"], "0 or more"),
        (["--out", "new/deep", "--min_class_articles", "5000"], "to mean anything"),
    ],
)
def test_a_refused_command_writes_and_overwrites_nothing(args, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/train.parquet").write_text("earlier")
    with pytest.raises(SystemExit, match="2"):
        split_command("demo", *args)
    assert message in capsys.readouterr().err
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["earlier", "train.parquet"]
    assert (tmp_path / "earlier/train.parquet").read_text() == "earlier"


def test_another_hash_seed_and_time_zone_write_the_same_bytes_without_torch(tmp_path):
    args = ["split", "demo", "--strategy", "site_time", "--out"]
    main([*args, str(tmp_path / "here")])
    script = "import sys; from lightning_unreliable.cli import main; main(); sys.exit('torch' in sys.modules)"
    elsewhere = {
        "PYTHONHASHSEED": "1",
        "TZ": "Pacific/Kiritimati",
        "LIGHTNING_UNRELIABLE_CACHE": str(tmp_path),
    }
    subprocess.run(
        [sys.executable, "-c", script, *args, tmp_path / "there"], env=os.environ | elsewhere, check=True
    )
    for path in (tmp_path / "here").iterdir():
        assert path.read_bytes() == (tmp_path / "there" / path.name).read_bytes()


@pytest.mark.parametrize("out", [".", "new"])
def test_a_full_disk_leaves_nothing_behind_and_the_next_try_works(out, tmp_path, monkeypatch, capsys):
    def full_after_train(split, corpus, part):
        if part != "train":
            raise OSError(errno.ENOSPC, "No space left on device")
        return blocks(split, corpus, part)

    blocks = Split.blocks
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Split, "blocks", full_after_train)
        with pytest.raises(SystemExit):
            split_command("demo", "--out", out)
    assert "No space left on device" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
    split_command("demo", "--out", out)
    assert read_manifest(out)["strategy"] == "site"
