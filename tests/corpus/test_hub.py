"""The Hub, played by a server of our own on loopback."""

import hashlib
import json
import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub.constants
import pytest

from lightning_unreliable import InputError
from lightning_unreliable.corpus import hub, read_corpus

COMMIT = "a" * 40
CARD = """---
configs:
- config_name: old
  data_files: old/*
- config_name: new
  data_files:
  - {split: train, path: new/train-*}
  - {split: test, path: new/test-*}
---
"""
FILES = ["top.csv", "data/a.csv", "data/deep/b.csv", "data/deep/er/test.csv", "other/c.csv"]


def with_card(data_files):
    card = f"---\nconfigs:\n- config_name: default\n  data_files: {data_files}\n---\n"
    return {"README.md": card} | {path: f"title,label\n{path},a\n" for path in FILES}


GLOBS = {
    "lab/deep": ("'data/**/*.csv'", dict.fromkeys(FILES[1:4])),
    "lab/top": ("'*.csv'", {"top.csv": None}),
    "lab/splits": (
        "[{split: train, path: 'data/deep/**'}, {split: validation, path: [top.csv, 'other/*']}]",
        dict.fromkeys(FILES[2:4], "train") | {"top.csv": "val", "other/c.csv": "val"},
    ),
}
REPOSITORIES = {
    **{name: with_card(data_files) for name, (data_files, _) in GLOBS.items()},
    "lab/plain": {"news.csv": "title,label\nNA,a\n", "plain.py": "raise SystemExit"},
    "lab/news": {
        "README.md": CARD,
        "old/all.csv": "title,label\nold,a\n",
        "new/train-0.csv": "title,label\nx,a\n",
        "new/test-0.csv": "title,label\ny,b\n",
    },
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = unquote(urlsplit(self.path).path).removeprefix("/api").split("/")[2:]
        name, kind, path = "/".join(parts[:2]), "".join(parts[2:3]), "/".join(parts[4:])
        files = REPOSITORIES.get(name, {})
        self.server.requests.append(path)
        if kind == "resolve":
            body = files.get(path, "")
        elif kind == "tree":
            body = json.dumps(
                [{"type": "file", "path": p, "size": len(t), "oid": "0"} for p, t in files.items()]
            )
        else:
            body = json.dumps(
                {"id": name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}
            )
        self.send_response(200 if files else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body.encode()).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def loopback_only(resolve, host, *args, **kwargs):
    if host != "127.0.0.1":
        pytest.fail(f"{host} was looked up")
    return resolve(host, *args, **kwargs)


@pytest.fixture
def requests(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        # What HF_ENDPOINT and HF_HUB_CACHE would have set, had they been there at import.
        endpoint, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)  # which the HTTP client cannot wait for
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(socket, "getaddrinfo", partial(loopback_only, socket.getaddrinfo))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server.requests
        server.shutdown()


def test_a_hub_dataset_is_read_without_its_code(requests):
    assert read_corpus("lab/plain").table["title"].to_pylist() == ["NA"]
    assert "plain.py" not in requests


def test_one_configuration_is_read_and_never_guessed(requests):
    with pytest.raises(InputError, match=r"--data\.subset\) one of: old, new"):
        read_corpus("lab/news")
    assert len(read_corpus("lab/news", subset="old")) == 1
    assert read_corpus("hf://datasets/lab/news", subset="new").table["part"].to_pylist() == ["test", "train"]


@pytest.mark.parametrize("name", GLOBS)
def test_a_cards_globs_and_splits_mean_the_same_on_the_hub_offline_and_in_a_folder(
    name, requests, save, monkeypatch
):
    expected = GLOBS[name][1]
    corpus = read_corpus(name)
    assert {row["title"]: row.get("part") for row in corpus.table.to_pylist()} == expected
    assert set(requests) & set(FILES) == expected.keys()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert read_corpus(name).table == corpus.table
    card, *_ = (save(f"clone/{path}", text) for path, text in REPOSITORIES[name].items())
    assert read_corpus(card.parent).table == corpus.table


@pytest.mark.parametrize(
    ("pattern", "message"), [("../*.csv", "outside"), ("absent/*", "no file .* matches")]
)
def test_a_card_that_points_elsewhere_is_refused(pattern, message, save):
    card, *_ = (save(f"clone/{path}", text) for path, text in with_card(repr(pattern)).items())
    with pytest.raises(InputError, match=message):
        read_corpus(card.parent)


def test_an_unknown_name_is_refused(requests):
    with pytest.raises(InputError, match="no local file or folder, and could not be fetched"):
        read_corpus("lab/absent")


@pytest.mark.parametrize(
    "path", ["data/absent", "absent/news.csv", "./absent/news", "/absent/news", "a/b/c", "news"]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(path, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    assert not hub.is_hub_name(path)
