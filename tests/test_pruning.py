import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import lightning_unreliable
from lightning_unreliable import pruning
from lightning_unreliable.cli import main


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTNING_UNRELIABLE_CACHE", str(tmp_path))
    return tmp_path


def put(cache, name, days, size=1_000_000):
    path = cache / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    for aged in (path, path.parent):
        os.utime(aged, (time.time() - days * 86_400,) * 2)
    return path


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ([], [True, True, True]),
        (["--keep_days", "30"], [False, True, True]),
        (["--keep_gb", "0.0015"], [False, False, True]),
        (["--clear"], [False, False, False]),
    ],
)
def test_the_longest_unused_go_first_and_a_users_files_never(flags, kept, cache, capsys):
    ours = [
        put(cache, f"corpora/{'a' * 32}/text.arrow", days=40),
        put(cache, f"copies/{'b' * 32}-0.8-v1.arrow", days=20),
        put(cache, f"tokens/{'c' * 32}.arrow", days=90),
    ]
    put(cache, f"tokens/{'c' * 32}.used", days=1, size=0)
    theirs = [put(cache, "corpora/my-news/news.csv", days=99), put(cache, f"runs/{'d' * 32}", days=99)]
    main(["cache", *flags])
    assert [path.exists() for path in ours] == kept
    assert all(path.exists() for path in theirs)
    assert re.search(rf"all +{sum(kept)} +{sum(kept)}\.0", capsys.readouterr().out)


JOB = """
import pickle, sys
from lightning_unreliable import read_corpus
corpus = pickle.dumps(read_corpus("demo"))
print(flush=True)
sys.stdin.readline()
print(len(pickle.loads(corpus)), flush=True)  # as a loader's worker opens it: later, and by its path
sys.stdin.readline()
"""


def test_what_a_running_job_has_opened_is_kept_until_it_dies(cache, capsys):
    unused = put(cache, f"tokens/{'c' * 32}.arrow", days=1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", JOB], **pipes) as job:
        job.stdout.readline()
        for _ in range(2):  # looking at a job's lock must not make the job seem younger
            main(["cache", "--clear"])
        print(file=job.stdin, flush=True)
        assert job.stdout.readline() == "1400\n"
        job.kill()
    assert not unused.exists()
    assert "a running job may need" in capsys.readouterr().out
    main(["cache", "--clear"])
    assert pruning.entries() == []


def test_every_kind_of_cached_file_is_listed():
    sources = Path(lightning_unreliable.__file__).parent.rglob("*.py")
    used = {
        kind for path in sources for kind in re.findall(r'cache_folder\("(\w+)"', path.read_text("utf-8"))
    }
    assert "corpora" in used
    assert used <= pruning.KINDS.keys()
